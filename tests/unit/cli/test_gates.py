import json

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.gates import claims_gate
from harness.edited_sweeps import STEADY, edited_sweep, sweep_of
from harness.kernel_sweeps import command

GATE = "--fail-on-slower"


def codes(capsys, *arguments):
    """Without --strict, and with it."""
    return tuple(command(capsys, *arguments, *flag)[0] for flag in ([], ["--strict"]))


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [
        (STEADY, (0, 0)),
        ([1.1, 1.5, 2.0], (0, 1)),  # half as slow again, but too noisy for a verdict
        ([0.96, 0.97, 0.98], (0, 0)),  # inconclusive, and yet surely not slower
        ([2.0, 2.001, 2.002], (1, 1)),
        ([1.0], (2, 1)),
        (["unsupported"] * 3, (1, 1)),
    ],
)
def test_strict_fails_what_may_be_slower(workdir, capsys, times_s, expected):
    assert codes(capsys, "compare", sweep_of(STEADY).path, sweep_of(times_s).path, GATE) == expected


def test_strict_fails_a_point_without_a_partner(workdir, capsys):
    one, two = sweep_of(STEADY).path, sweep_of(STEADY, "dtype=fp32,bf16").path
    assert (
        codes(capsys, "compare", one, two, GATE)
        == codes(capsys, "compare", two, one, GATE)
        == (0, 1)
    )
    assert "unless you add --strict" in command(capsys, "compare", one, two, GATE)[2]


@pytest.mark.parametrize(("flags", "stream"), [([], 1), (["--markdown"], 1), (["--json"], 2)])
def test_comparison_says_which_side_ran_on_nan(workdir, capsys, flags, stream):
    sound, spoilt = (sweep_of(STEADY, "dtype=fp32,bf16").path for _ in range(2))
    path = next(spoilt.glob("*bf16*/result.json"))
    found = {"findings": [{"code": "non_finite", "message": "The loss is nan."}]}
    path.write_text(json.dumps(json.loads(path.read_bytes()) | found))
    doubt = "Results hold inf or NaN in dtype=bf16"
    assert f"B: {doubt}" in command(capsys, "compare", sound, spoilt, *flags)[stream]
    assert doubt in command(capsys, "compare", spoilt, "--baseline", "dtype=fp32", *flags)[stream]
    assert "NaN" not in command(capsys, "compare", sound, sound, *flags)[stream]


def claimed(workdir, claim, metrics=None, repeats=1, **options):
    workdir.write("s.yaml", json.dumps({"question": "?", "claims": [{"name": "it", **claim}]}))
    overrides = ["experiment=s.yaml", f"repeats={repeats}"]
    return LoadedSweep.of(edited_sweep(overrides, lambda *_: metrics or {}, **options))


def test_runner_that_has_lost_its_gpu_fails_a_strict_gate(workdir, capsys):
    claim = {"metric": "tflops", "above": 300, "hardware": "gpu"}
    lost = claimed(workdir, claim, device={"type": "cpu", "name": "EPYC"})
    assert claims_gate(lost, strict=False) == 0
    code, _, err = command(capsys, "report", lost.path, "--fail-on-claim", "--strict")
    assert (code, "It needs a GPU; this is EPYC." in err) == (1, True)
    assert claims_gate(claimed(workdir, claim), strict=True) == 0


@pytest.mark.parametrize(
    ("metric", "repeats", "verdict"),
    [
        ("power_limit_w", 1, "holds"),
        ("peak_tflops", 1, "holds"),
        ("sm_clock_mhz", 1, "inconclusive"),
        ("sm_clock_mhz", 3, "holds"),  # every process read the same
    ],
)
def test_exact_reading_decides_a_bound_beside_it(workdir, metric, repeats, verdict):
    sweep = claimed(workdir, {"metric": metric, "above": 699}, {metric: 700.0}, repeats)
    assert [judgement.verdict for judgement in sweep.judgements] == [verdict]


def test_no_gate_passes_without_a_damaged_record(workdir, capsys):
    a, b = sweep_of(STEADY), sweep_of([*STEADY, 1.0])
    sweep = claimed(workdir, {"metric": "tflops", "above": 300}, repeats=3)
    for damaged in (b, sweep):
        next(damaged.path.glob("*_r0/result.json")).write_text("")
    assert codes(capsys, "compare", a.path, b.path, GATE) == (1, 1)
    assert codes(capsys, "compare", b.path, a.path, GATE) == (1, 1)
    assert claims_gate(LoadedSweep(sweep.path, sweep.plan), strict=False) == 1
    code, out, err = command(capsys, "compare", a.path, b.path)
    assert (code, "1 same" in out, "_r0/result.json" in err) == (0, True, True)


@pytest.mark.parametrize("arguments", [["compare", "a", "b"], ["report", "a"]])
def test_strict_needs_a_gate(workdir, capsys, arguments):
    code, _, err = command(capsys, *arguments, "--strict")
    assert (code, "--strict needs a gate. Add --fail-on-" in err) == (2, True)
