"""Verdicts on records whose numbers are known."""

import math

import pytest
import yaml
from scipy.stats import pearsonr

from gpuexp.analysis.judging.claims import judge_study
from gpuexp.analysis.pooling import pooled_points, stored_study
from gpuexp.reporting.answer import study_answer, unconfirmed
from harness.edited_sweeps import edited_sweep

SIZES = [100, 200, 300, 400, 500, 600]


def rates(settings, repeat):
    """A rate of a tenth of the size, twice that in bf16, known to 1%."""
    tflops = settings["shape.size"] / 10 * (2 if settings["dtype"] == "bf16" else 1)
    return {"tflops": tflops, "time_ci": 0.01, "power_w": 700 - tflops, "gpu_busy": 1.0}


@pytest.fixture
def judged(workdir):
    def judged(claim, *overrides, metrics_of=rates, answer=()):
        study = {
            "question": "?",
            "answer": list(answer),
            "sweep": {"dtype": ["fp32", "bf16"], "shape.size": SIZES},
            "claims": [{"name": "it", "metric": "tflops", **claim}],
        }
        workdir.write("study.yaml", yaml.safe_dump(study))
        sweep = edited_sweep(["experiment=study.yaml", *overrides], metrics_of)
        judged.study = stored_study(sweep)
        return judge_study(judged.study, pooled_points(sweep))[0]

    return judged


ONE = {"where": {"dtype": "fp32", "shape.size": 100}}
FP32 = {"where": {"dtype": "fp32"}}
RATIO = {"kind": "ratio", "of": {"dtype": "bf16"}, "to": {"dtype": "fp32"}}
TREND = {"kind": "trend", "x": "shape.size", **FP32}
CORRELATION = {"kind": "correlation", "x": "shape.size"}
ORDER = {"kind": "order", "through": ["dtype=fp32", "dtype=bf16"]}
UP_AND_DOWN = ["shape.size=100", "shape.size=300", "shape.size=200"]
PLATEAU, LAST_THREE = {"kind": "plateau", **FP32}, {"dtype": "fp32", "shape.size": SIZES[3:]}
STEP = {"kind": "step", "x": "shape.size", "by": 2.5, **FP32}
POOLED_R = pearsonr(SIZES * 2, SIZES + [2 * size for size in SIZES]).statistic
LOG_R = pearsonr([math.log(size) for size in SIZES], SIZES).statistic


@pytest.mark.parametrize(
    ("claim", "verdict", "measured"),
    [
        (ONE | {"near": 10.3, "within": "5%"}, "holds", 10),
        (ONE | {"near": 11, "within": "5%"}, "fails", 10),
        (ONE | {"near": 11, "within": 2}, "holds", 10),
        (ONE | {"above": 9.95}, "inconclusive", 10),  # the interval reaches 9.9
        (ONE | {"above": 10.05}, "inconclusive", 10),
        (ONE | {"above": 0, "below": 9}, "fails", 10),
        (FP32 | {"above": 5}, "holds", 10),
        (FP32 | {"below": 45}, "fails", 60),
        (FP32 | {"below": 45, "reduce": "median"}, "holds", 35),
        (FP32 | {"above": 55, "reduce": "max"}, "holds", 60),
        (FP32 | {"above": 5, "min_points": 7}, "inconclusive", None),
        (RATIO | {"near": 2, "within": "5%"}, "holds", 2),
        (RATIO | {"near": 2, "within": "1%"}, "inconclusive", 2),
        (RATIO | {"below": 1}, "fails", 2),
        (RATIO | {"to": ONE["where"], "above": 1.5}, "holds", 2),
        (RATIO | {"of": ONE["where"], "to": {"dtype": "bf16"}, "above": 0}, "inconclusive", None),
        (ONE | {"kind": "ratio", "to_metric": "power_w", "below": 0.1}, "holds", 10 / 690),
        (TREND | {"direction": "rises"}, "holds", 6),
        (TREND | {"direction": "falls"}, "fails", 6),
        (TREND | {"metric": "gpu_busy", "direction": "rises"}, "fails", 1),
        (TREND | {"metric": "time_s", "direction": "rises"}, "fails", 1),
        (TREND | {"metric": "energy_j", "direction": "rises"}, "inconclusive", 1),
        (ONE | {"metric": "gpu_busy", "above": 0.995}, "inconclusive", 1),  # it has no interval
        (ONE | {"metric": "samples", "near": 44, "within": 0}, "holds", 44),
        (TREND | {"where": {}, "direction": "rises"}, "inconclusive", None),
        (CORRELATION | FP32 | {"above": 0.9}, "holds", 1),
        (CORRELATION | FP32 | {"metric": "power_w", "above": 0}, "fails", -1),
        (CORRELATION | {"above": 0.5}, "inconclusive", POOLED_R),
        (CORRELATION | FP32 | {"log_x": True, "above": 0.5}, "holds", LOG_R),
        (CORRELATION | FP32 | {"metric": "gpu_busy", "above": 0}, "inconclusive", None),
        (ONE | {"near": "10000 GFLOP/s", "within": "500 GFLOP/s"}, "holds", 10),
        (ONE | {"metric": "power_w", "above": "0.75kW"}, "fails", 690),
        (RATIO | {"above": "1.5x"}, "holds", 2),
        (FP32 | {"above": 25, "reduce": "geomean"}, "holds", 10 * 720 ** (1 / 6)),
        (ORDER | {"direction": "rises"}, "holds", 2),
        (ORDER | {"direction": "falls"}, "fails", 2),
        (ORDER | {"direction": "falls", "within": "110%"}, "holds", 2),
        (ORDER | {"through": UP_AND_DOWN, "direction": "rises"}, "fails", 2 / 3),
        (ORDER | {"metric": "time_s", "direction": "falls"}, "inconclusive", 1),
        (PLATEAU | {"where": LAST_THREE, "within": "25%"}, "holds", 40),
        (PLATEAU | {"within": "25%"}, "fails", 10),
        (PLATEAU | ONE | {"within": "25%"}, "inconclusive", None),
        (STEP | {"above": 200, "below": 300}, "holds", 300),
        (STEP | {"above": 250}, "inconclusive", 300),  # it lies between 200 and 300
        (STEP | {"above": 301}, "fails", 300),
        (STEP | {"by": 7, "above": 0}, "fails", None),
        (STEP | {"metric": "power_w", "by": 0.95, "above": 400}, "holds", 500),
        (ONE | {"above": 1, "hardware": ["A100", "h100"]}, "holds", 10),
        (ONE | {"above": 1, "hardware": "gpu", "min_compute_capability": 8.9}, "holds", 10),
        (ONE | {"above": 1, "hardware": "H100 SXM"}, "holds", 10),
        (ONE | {"above": 1, "hardware": "H10"}, "not_applicable", None),
        (ONE | {"above": 1, "hardware": "cpu"}, "not_applicable", None),
        (ONE | {"above": 1, "min_compute_capability": 10}, "not_applicable", None),
    ],
)
def test_verdict(judged, claim, verdict, measured):
    entry = judged(claim).to_dict()
    assert entry["verdict"] == verdict, entry["reason"]
    assert entry["measured"] == (measured and pytest.approx(measured, rel=1e-3))
    assert entry["reason"]


@pytest.mark.parametrize("lost", [None, "oom", {"tflops": None}])
def test_claim_cannot_hold_without_all_its_points_but_can_fail(judged, lost):
    def metrics_of(settings, repeat):
        return lost if settings["shape.size"] == 600 else rates(settings, repeat)

    undecided = judged(FP32 | {"above": 5}, metrics_of=metrics_of)
    assert undecided.verdict == "inconclusive"
    assert "shape.size=600" in undecided.reason
    assert judged(FP32 | {"above": 15}, metrics_of=metrics_of).verdict == "fails"
    assert judged(FP32 | {"above": 5, "min_points": 5}, metrics_of=metrics_of).verdict == "holds"


def test_ratio_never_pairs_other_shapes_nor_hides_a_lone_point(workdir):
    arms = {"new": {"shape.size": [100, 200]}, "old": {"shape": {"m": 200, "n": 200, "k": 200}}}
    claim = {"kind": "ratio", "metric": "tflops", "of": {"arm": "new"}, "to": {"arm": "old"}}
    claim |= {"near": 1, "within": "5%"}
    claims = [claim | {"name": "all"}, claim | {"name": "any", "min_points": 1}]
    workdir.write("study.yaml", yaml.safe_dump({"question": "?", "arms": arms, "claims": claims}))
    sweep = edited_sweep(["experiment=study.yaml"], lambda s, _: {"tflops": s["shape.m"]})
    every, one = judge_study(stored_study(sweep), pooled_points(sweep))
    assert (every.verdict, one.verdict, one.measured.value) == ("inconclusive", "holds", 1)
    assert "1 of 2 ratios" in one.reason


def test_failed_repeat_keeps_a_claim_from_holding(judged):
    def metrics_of(settings, repeat):
        return "timeout" if repeat else rates(settings, repeat)

    judgement = judged(ONE | {"above": 1}, "repeats=2", metrics_of=metrics_of)
    assert (judgement.verdict, "ended timeout" in judgement.reason) == ("inconclusive", True)


def test_value_near_a_bound_gets_the_digits_that_part_them(judged):
    judgement = judged(
        ONE | {"above": 100}, metrics_of=lambda *_: {"tflops": 99.97, "time_ci": 1e-5}
    )
    assert (judgement.verdict, judgement.measured_text) == ("fails", "99.97 TFLOP/s")


def test_trend_that_turns_back_fails(judged):
    def metrics_of(settings, repeat):
        return {"tflops": 15} if settings["shape.size"] == 400 else rates(settings, repeat)

    assert judged(TREND | {"direction": "rises"}, metrics_of=metrics_of).verdict == "fails"


def test_repeats_give_the_interval_whatever_each_process_claims(judged):
    def metrics_of(_, repeat):
        return {"tflops": (8, 10, 12.5)[repeat], "time_ci": 1e-6}

    judgement = judged(ONE | {"above": 7}, "repeats=3", metrics_of=metrics_of)
    assert judgement.verdict == "inconclusive"
    assert judgement.measured.value == pytest.approx(10)
    assert judgement.measured.interval == pytest.approx([5.745, 17.408], rel=1e-3)


@pytest.mark.parametrize(
    ("claim", "override", "verdict"),
    [
        (ONE, "dtype=bf16", "inconclusive"),
        (FP32, "shape.size=100", "inconclusive"),
        (FP32 | {"reduce": "min"}, "shape.size=100", "inconclusive"),
        (FP32 | {"min_points": 1}, "shape.size=100", "holds"),
        (ONE | {"full_only": True}, "inputs=normal", "holds"),
        (ONE | {"full_only": True}, "dtype=fp32", "holds"),
        (ONE | {"full_only": True}, "quick=true", "inconclusive"),
        (ONE | {"full_only": True}, "inputs=zeros", "inconclusive"),
    ],
)
def test_narrowed_or_changed_study(judged, claim, override, verdict):
    assert judged(claim | {"above": 1}, override).verdict == verdict


def test_answer_says_only_what_held(judged):
    answer = ["It reaches {it}."]
    held = judged(ONE | {"above": 1}, answer=answer)
    assert study_answer(judged.study, [held]) == ["It reaches 10.0 TFLOP/s."]
    failed = judged(ONE | {"above": 100, "says": "It is fast."}, answer=answer)
    assert study_answer(judged.study, [failed]) == []
    assert unconfirmed([failed]) == {
        "Not so on this machine": [
            "“It is fast”: measured 10.0 TFLOP/s, expected at least 100 TFLOP/s."
        ]
    }


@pytest.mark.parametrize(("share", "verdict"), [("80%", "holds"), (0.9, "inconclusive")])
def test_min_share_lets_a_few_points_lack_a_number(judged, share, verdict):
    def one_too_large(settings, repeat):
        return "oom" if settings["shape.size"] == 600 else rates(settings, repeat)

    claim = FP32 | {"above": 5, "min_share": share}
    assert judged(claim, metrics_of=one_too_large).verdict == verdict


def test_one_odd_point_is_no_step(judged):
    by_size = dict(zip(SIZES, [10, 30, 10, 10, 30, 30], strict=True))
    claim = STEP | {"above": 400}
    found = judged(claim, metrics_of=lambda s, _: {"tflops": by_size[s["shape.size"]]})
    assert (found.verdict, found.measured.interval) == ("holds", [400, 500])
