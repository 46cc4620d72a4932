"""A point whose numbers a finding invalidates wins nothing, holds no claim and passes no gate."""

import json

import pytest

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.answer import answer_of
from gpuexp.results.tuning import Tuning
from gpuexp.results.validity import FLAWS
from harness.all_rules import ALL_RULES
from harness.edited_sweeps import STEADY, edited_sweep, give_finding, sweep_of
from harness.kernel_sweeps import command

CODES = [flaw.code for flaw in FLAWS]
TIMES_S = {"fp32": 5.0, "bf16": 1.0}


def spoilt(code, *overrides):
    """Its bf16 point is five times as fast, and one of that point's processes has the finding."""

    def metrics_of(settings, repeat):
        time_s = TIMES_S[settings["dtype"]] * STEADY[repeat]
        return {"time_s": time_s, "tflops": 100 / time_s, "other_processes": 1}

    sweep = edited_sweep(["dtype=fp32,bf16", "repeats=3", *overrides], metrics_of)
    give_finding(sweep.path, code, "*bf16*_r1")
    return LoadedSweep.of(sweep)


def test_each_flaw_is_a_finding():
    assert set(CODES) <= {rule.__name__ for rule in ALL_RULES}


@pytest.mark.parametrize("code", CODES)
def test_invalid_point_does_not_win_and_the_answer_says_why(workdir, code):
    answer = answer_of(spoilt(code))
    assert "bf16" not in " ".join(answer.sentences)
    assert any(f"({code}): dtype=bf16" in caveat for caveat in answer.caveats)


@pytest.mark.parametrize("code", CODES)
def test_invalid_point_is_not_faster_and_fails_the_gate(workdir, capsys, code):
    before = sweep_of([5 * factor for factor in STEADY], "dtype=fp32,bf16").path
    after = spoilt(code).path
    for sweeps in ([before, after], [after, before], [after, "--baseline", "dtype=fp32"]):
        exit_code, out, _ = command(capsys, "compare", *sweeps, "--fail-on-slower", "--json")
        pair = json.loads(out)[-1]
        assert (exit_code, pair["verdict"], code in pair["reason"]) == (1, "inconclusive", True)


def verdict_of(workdir, code, claim, *overrides):
    claims = [{"name": "it", "where": {"dtype": "bf16"}, **claim}]
    study = {"question": "?", "sweep": {"dtype": ["fp32", "bf16"]}, "claims": claims}
    workdir.write("s.yaml", json.dumps(study))
    [judgement] = spoilt(code, "experiment=s.yaml", *overrides).judgements
    return judgement.verdict


@pytest.mark.parametrize(
    "claim",
    [
        {"metric": "time_s", "below": 2},
        {"metric": "time_s", "above": 2},
        {"kind": "ratio", "metric": "time_s", "to": {"dtype": "fp32"}, "below": 0.5},
        {"kind": "runs"},
    ],
)
def test_invalid_point_decides_no_claim(workdir, claim):
    assert verdict_of(workdir, "non_finite", claim) == "inconclusive"
    assert verdict_of(workdir, "power_capped", claim) != "inconclusive"


def test_claim_about_the_condition_itself_is_judged(workdir):
    assert verdict_of(workdir, "gpu_shared", {"metric": "other_processes", "above": 1}) == "holds"


@pytest.mark.parametrize(
    ("code", "cause"),
    [("gpu_shared", "disturbance=gpu_process"), ("constant_inputs", "inputs=zeros")],
)
def test_condition_that_the_config_asks_for_is_no_flaw(workdir, code, cause):
    assert verdict_of(workdir, code, {"metric": "time_s", "below": 2}, cause) == "holds"


def test_invalid_point_wins_no_search(workdir):
    sound, invalid = (point.records for point in spoilt("above_peak").pooled)
    tuning = Tuning("time_s", False, 2, {}, {}, 3, 0, 2)
    assert tuning.loss(sound) < tuning.loss(invalid)
