import json
import shutil

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.gates import claims_gate
from harness.edited_sweeps import STEADY, edited_sweep, give_finding, sweep_of
from harness.kernel_sweeps import command

GATE = "--fail-on-slower"


def codes(capsys, *arguments):
    """Without --strict, and with it."""
    return tuple(command(capsys, *arguments, *flag)[0] for flag in ([], ["--strict"]))


@pytest.mark.parametrize(
    ("times_s", "expected"),
    [
        (STEADY, (0, 0)),
        ([1.0, 2.0, 4.0], (1, 1)),  # twice as slow, but too noisy for a verdict
        ([0.96, 0.97, 0.98], (0, 0)),  # inconclusive, and yet surely not slower
        ([2.0, 2.001, 2.002], (1, 1)),
        ([1.0], (2, 1)),
        (["unsupported"] * 3, (1, 1)),
    ],
)
def test_gate_fails_what_may_be_slower(workdir, capsys, times_s, expected):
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
    give_finding(spoilt, "non_finite", "*bf16*_r0")
    doubt = "Invalid, since its results hold inf or NaN"
    assert f"B: {doubt}" in command(capsys, "compare", sound, spoilt, *flags)[stream]
    assert doubt in command(capsys, "compare", spoilt, "--baseline", "dtype=fp32", *flags)[stream]
    assert "NaN" not in command(capsys, "compare", sound, sound, *flags)[stream]


def claimed(workdir, claim, metrics=None, repeats=1, **options):
    workdir.write("s.yaml", json.dumps({"question": "?", "claims": [{"name": "it", **claim}]}))
    overrides = ["experiment=s.yaml", f"repeats={repeats}"]
    return LoadedSweep.of(edited_sweep(overrides, lambda *_: metrics or {}, **options))


def test_runner_that_has_lost_its_gpu_fails_the_gate(workdir, capsys):
    claim = {"metric": "tflops", "above": 300, "hardware": "gpu"}
    lost = claimed(workdir, claim, device={"type": "cpu", "name": "EPYC"})
    code, _, err = command(capsys, "report", lost.path, "--fail-on-claim")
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


def test_comparison_with_a_runner_that_has_lost_its_gpu_fails(workdir, capsys):
    a, b = sweep_of(STEADY), sweep_of(STEADY, device={"type": "cpu", "name": "EPYC"})
    code, _, err = command(capsys, "compare", a.path, b.path, GATE)
    assert (code, "B found none" in err) == (1, True)


def test_claim_about_another_card_fails_only_a_strict_gate(workdir, capsys):
    sweep = claimed(workdir, {"metric": "tflops", "above": 300, "hardware": "A100"})
    assert codes(capsys, "report", sweep.path, "--fail-on-claim") == (0, 1)


def test_undecided_claim_fails_the_gate(workdir):
    sweep = claimed(workdir, {"metric": "sm_clock_mhz", "above": 699}, {"sm_clock_mhz": 700.0})
    assert claims_gate(sweep, strict=False) == 1


def test_sweep_that_lacks_a_repeat_fails_the_gate(workdir, capsys):
    whole, cut = (sweep_of([*STEADY, 1.0]).path for _ in range(2))
    shutil.rmtree(next(cut.glob("*_r3")))
    assert codes(capsys, "compare", whole, cut, GATE) == (1, 1)
    assert "3 of 4 measurements" in command(capsys, "compare", cut, whole, GATE)[2]


def test_new_point_that_fails_is_no_mere_lack_of_a_partner(workdir, capsys):
    def broken(settings, repeat):
        return "failed" if settings["dtype"] == "bf16" else {"time_s": STEADY[repeat]}

    b = edited_sweep(["dtype=fp32,bf16", "repeats=3"], broken)
    assert codes(capsys, "compare", sweep_of(STEADY).path, b.path, GATE) == (1, 1)


@pytest.mark.parametrize(
    ("sweep", "verdict"),
    [
        ({"workload": "gemm", "shape.size": 8192, "dtype": "fp64"}, "inconclusive"),
        ({"workload": "spin"}, "inconclusive"),
        ({"shape.size": [64, 128]}, "inconclusive"),
        ({"shape.size": 64}, "holds"),
        ({}, "holds"),  # a file of claims alone
    ],
)
def test_study_is_judged_only_by_what_it_would_measure(workdir, capsys, sweep, verdict):
    path = edited_sweep(["shape.size=64"], lambda *_: {"time_s": 1e-5}).path
    claims = [{"name": "quick", "metric": "time_s", "below": "1ms"}]
    workdir.write("other.yaml", json.dumps({"question": "?", "sweep": sweep, "claims": claims}))
    code, _, _ = command(capsys, "report", path, "experiment=other.yaml", "--fail-on-claim")
    [judged] = json.loads((path / "rejudged/other/claims.json").read_text())
    assert (code, judged["verdict"]) == (verdict != "holds", verdict)


def test_answer_without_repeats_calls_nothing_slower(workdir, capsys):
    times_s = {"fp32": 1.0, "bf16": 2.0}
    sweep = edited_sweep(["dtype=fp32,bf16"], lambda s, _: {"time_s": times_s[s["dtype"]]})
    for flags in ([], ["--markdown"]):
        out = command(capsys, "compare", sweep.path, "--baseline", "dtype=fp32", *flags)[1]
        assert ("inconclusive" in out, "slower" in out) == (True, False)


def with_metric(name, values, **description):
    def metrics_of(_, repeat):
        return {"time_s": STEADY[repeat], name: values[repeat]}

    method = {"metrics": {name: description}} if description else None
    return edited_sweep([f"repeats={len(values)}"], metrics_of, method=method).path


@pytest.mark.parametrize(
    ("name", "before", "after", "better", "verdict"),
    [
        ("peak_memory_bytes", [1e9], [1.2e9], None, "worse"),  # exact, so one process decides
        ("peak_memory_bytes", [1e9], [1e9], None, "same"),
        ("peak_memory_bytes", [0], [1e6], None, "worse"),
        ("energy_j", STEADY, [1.1, 1.101, 1.102], None, "worse"),
        ("tflops", STEADY, [1.1, 1.101, 1.102], None, "better"),
        ("accuracy", STEADY, [0.9, 0.901, 0.902], "higher", "worse"),
        ("log_odds", [-2.0, -2.001, -2.002], [-3.0, -3.001, -3.002], "higher", "worse"),
        ("loss", STEADY, [0.5, 1.0, 2.0], "lower", "inconclusive"),
    ],
)
def test_any_metric_can_be_gated(workdir, capsys, name, before, after, better, verdict):
    description = {"better": better} if better else {}
    a, b = (with_metric(name, values, **description) for values in (before, after))
    code, out, _ = command(capsys, "compare", a, b, "--metric", name, GATE, "--json")
    [pair] = json.loads(out)
    assert (code, pair["verdict"]) == (verdict in ("worse", "inconclusive"), verdict)


@pytest.mark.parametrize(
    ("name", "cause"), [("energy", "Did you mean 'energy_j'"), ("count", "whether more is better")]
)
def test_metric_that_cannot_be_judged_is_refused(workdir, capsys, name, cause):
    a, b = (with_metric("count", STEADY, unit="rows") for _ in range(2))
    code, _, err = command(capsys, "compare", a, b, "--metric", name)
    assert (code, cause in err) == (2, True)


@pytest.mark.parametrize(
    ("unit", "factor", "bound", "verdict"),
    [
        ("ms", 1000, "1 ms", "holds"),
        ("ms", 1000, "400us", "fails"),
        ("ms", 1000, 0.6, "holds"),
        ("%", 100_000, "60%", "holds"),
        ("%", 100_000, "40%", "fails"),
    ],
)
def test_bound_on_a_derived_metric_is_read_in_its_own_unit(workdir, unit, factor, bound, verdict):
    derived = [{"name": "mine", "unit": unit, "multiply": ["time_s", factor]}]
    claims = [{"name": "it", "metric": "mine", "below": bound}]
    workdir.write("s.yaml", json.dumps({"question": "?", "derived": derived, "claims": claims}))
    sweep = LoadedSweep.of(edited_sweep(["experiment=s.yaml"], lambda *_: {"time_s": 5e-4}))
    assert [judgement.verdict for judgement in sweep.judgements] == [verdict]
