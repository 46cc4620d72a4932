import pytest

from gpuexp import ConfigError
from gpuexp.analysis.comparing.comparisons import Comparison
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from harness.edited_sweeps import STEADY, edited_sweep, sweep_of


@pytest.mark.parametrize(
    ("times_s", "verdict", "ratio"),
    [
        ([1.02, 1.021, 1.019], "slower", 1.02),
        ([0.5, 0.501], "faster", 0.5005),
        ([1.004, 1.005, 1.003], "same", 1.004),
        ([1.0, 1.3, 1.1], "inconclusive", 1.1266),
        ([2.0], "inconclusive", 2),  # however narrow its own interval is
        (["oom", "oom"], "inconclusive", None),
    ],
)
def test_verdict_rests_on_the_processes(workdir, times_s, verdict, ratio):
    [pair] = compare_sweeps(sweep_of(STEADY), sweep_of(times_s)).pairs
    assert (pair.verdict, pair.ratio) == (verdict, ratio and pytest.approx(ratio, rel=1e-3))
    assert ratio is None or pair.interval[0] < pair.ratio < pair.interval[1]


@pytest.mark.parametrize(
    ("a", "b", "ignore"),
    [
        ([], ["output_dir=elsewhere", "timeout_s=5"], []),
        (["shape.size=8192"], ["shape=list", "shape.shapes=[[8192,8192,8192]]"], []),
        (["dtype=fp32"], ["dtype=tf32"], ["dtype"]),
        (["shape.size=64"], ["shape.size=128"], ["shape.size"]),
        (["policy=burst"], ["policy=fixed"], ["policy"]),
    ],
)
def test_points_match_by_what_they_measure(workdir, a, b, ignore):
    sweeps = sweep_of(STEADY, *a), sweep_of(STEADY, *b)
    assert [pair.verdict for pair in compare_sweeps(*sweeps, ignore).pairs] == ["same"]
    assert len(compare_sweeps(*sweeps).pairs) == (not ignore)


def compare_sweeps(a, b, ignore=(), threshold=DEFAULT_THRESHOLD, metric="time_s"):
    return Comparison(LoadedSweep.of(a), LoadedSweep.of(b), ignore, threshold, metric)


def test_ignoring_may_set_one_point_against_several_but_never_guesses(workdir):
    one, two = sweep_of(STEADY), sweep_of(STEADY, "dtype=fp16,bf16")
    labels = [pair.point for pair in compare_sweeps(one, two, ["dtype"]).pairs]
    assert labels == ["gemm → dtype=fp16", "gemm → dtype=bf16"]
    with pytest.raises(ConfigError, match="Ignore fewer"):
        compare_sweeps(two, two, ["dtype"])
    with pytest.raises(ConfigError, match="Did you mean 'dtype'"):
        compare_sweeps(one, two, ["dtyp"])


def test_point_that_crashed_still_finds_its_partner(workdir):
    b = edited_sweep(["dtype=bf16,fp16"], lambda s, _: "failed" if s["dtype"] == "fp16" else {})
    pairs = compare_sweeps(sweep_of(STEADY), b, ["dtype"]).pairs
    assert [(p.point, p.broke) for p in pairs] == [
        ("gemm → dtype=bf16", False),
        ("gemm → dtype=fp16", True),
    ]


def sweep_with_wait(time_s, wait_s):
    def metrics_of(_, repeat):
        return {"time_s": time_s * STEADY[repeat], "call_time_s": wait_s * STEADY[repeat]}

    return edited_sweep(["policy=burst", "repeats=3"], metrics_of)


@pytest.mark.slow
def test_host_wait_that_time_s_leaves_out_fails_the_gate(workdir):
    plain, waiting = sweep_with_wait(338e-6, 350e-6), sweep_with_wait(339e-6, 2.4e-3)
    result = workdir.cli("compare", str(plain.path), str(waiting.path), "--fail-on-slower")
    assert result.returncode == 1
    assert "a caller waits 2.40 ms where it waited 350 µs" in " ".join(result.stdout.split())
    assert [pair.verdict for pair in compare_sweeps(waiting, plain).pairs] == ["faster"]
    assert [pair.verdict for pair in compare_sweeps(waiting, waiting).pairs] == ["same"]


def test_few_microseconds_more_on_the_host_are_noise(workdir):
    [pair] = compare_sweeps(sweep_with_wait(3e-6, 12e-6), sweep_with_wait(3e-6, 16e-6)).pairs
    assert pair.verdict == "same"


@pytest.mark.parametrize(
    ("ratios", "has_drifted"),
    [((1.04, 1.05, 1.06), True), ((1.0, 1.001, 1.3), False), ((0.95, 1.05, 1.05), False)],
)
def test_ratios_that_all_move_together_may_be_drift(workdir, ratios, has_drifted):
    def sweep(scales):
        def metrics_of(settings, repeat):
            return {"time_s": scales[settings["seed"]] * STEADY[repeat]}

        return edited_sweep(["seed=0,1,2", "repeats=3"], metrics_of)

    result = workdir.cli("compare", str(sweep((1, 1, 1)).path), str(sweep(ratios).path))
    assert ("may have drifted" in " ".join(result.stdout.split())) == has_drifted
