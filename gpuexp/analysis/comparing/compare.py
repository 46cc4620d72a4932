"""Gives each pair of matching points a ratio, an interval and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

from gpuexp.analysis.comparing.environments import differences_of, environment_facts
from gpuexp.analysis.comparing.matching import Matching, match_points
from gpuexp.analysis.comparing.operators import OperatorChange, operator_changes
from gpuexp.analysis.points import PooledPoint, pooled_points, records_of
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.lookup import describe, own_metrics, why_incomparable
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.statistics import ratio_interval
from gpuexp.support.units import format_seconds

DEFAULT_THRESHOLD = 0.01
_NEEDS_REPEATS = "One process cannot show the noise between processes. Run with repeats=3."
# time_s stands for a caller's wait unless that is this many times as long.
_HIDDEN_RATIO = 1.1
# The host's part of a call differs by this much between sweeps of the same code.
_WAIT_THRESHOLD, _WAIT_NOISE_S = 0.1, 10e-6
_MIN_DRIFTING_POINTS = 3
# A drift moves points alike: the one that moves most, at most this many times as far as the least.
_DRIFT_SPREAD = 4
_LARGEST_DRIFT = 2


@dataclass(frozen=True)
class Change:
    """Of a metric other than the time, from A to B."""

    a: float
    b: float
    unit: str
    # B's value over A's. There is none unless all values are positive.
    ratio: float | None
    interval: list[float] | None
    # better or worse if the metric says which way is better, and else higher or lower; or same,
    # or inconclusive.
    verdict: str


@dataclass(frozen=True)
class Pair:
    point: str
    # B's time over A's.
    ratio: float | None
    verdict: str
    interval: list[float] | None
    reason: str
    time_a_s: float | None
    time_b_s: float | None
    processes: list[int]
    # A gave a time, and a process of B crashed, ran out of memory or time, or gave none.
    broke: bool
    # By name: the own metrics that both points have.
    metrics: dict[str, Change] = field(default_factory=dict)
    # Of call_time_s, where time_s leaves out a part of it in A or in B.
    caller_wait: Change | None = None
    # False also for an inconclusive pair whose interval ends below the threshold.
    may_be_slower: bool = True
    # If both were run with `explain`.
    operators: list[OperatorChange] = field(default_factory=list)

    @property
    def is_decided_by_wait(self) -> bool:
        return self.reason.startswith("time_s")

    @property
    def lacks_repeats(self) -> bool:
        return min(self.processes) == 1


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    matching: Matching
    # By dotted name: its values in A and in B.
    differences: dict[str, tuple[str, str]]
    # The own metrics of both sweeps.
    metrics: list[Metric] = field(default_factory=list)
    # If all the ratios moved together, their geometric mean.
    drift: float | None = None


def compare_sweeps(
    a: SweepFolder, b: SweepFolder, ignore: Sequence[str] = (), threshold: float = DEFAULT_THRESHOLD
) -> Comparison:
    points_a, points_b = pooled_points(a), pooled_points(b)
    matching = match_points(points_a, points_b, ignore)
    differences = differences_of(environment_facts(points_a), environment_facts(points_b))
    pairs = [judge_pair(*pair, threshold) for pair in matching.pairs]
    metrics = own_metrics(records_of([*points_b, *points_a]))
    drift = None if "device.name" in differences else common_shift(pairs, threshold)
    return Comparison(pairs, matching, differences, metrics, drift)


def common_shift(pairs: Sequence[Pair], threshold: float) -> float | None:
    """The ratio that all pairs share, roughly, if a machine that has changed could explain it."""
    shifts = [math.log(pair.ratio) for pair in pairs if pair.ratio]
    if len(shifts) < _MIN_DRIFTING_POINTS or min(shifts) * max(shifts) <= 0:
        return None
    sizes = sorted(map(abs, shifts))
    is_alike = sizes[-1] <= _DRIFT_SPREAD * sizes[0]
    is_of_a_drifts_size = math.log1p(threshold) < fmean(sizes) < math.log(_LARGEST_DRIFT)
    return math.exp(fmean(shifts)) if is_alike and is_of_a_drifts_size else None


def judge_pair(a: PooledPoint, b: PooledPoint, threshold: float) -> Pair:
    label = a.label if a.label == b.label else f"{a.label} → {b.label}"
    times_a, times_b = a.values("time_s"), b.values("time_s")
    in_a, in_b = a.estimate("time_s"), b.estimate("time_s")
    ratio, interval, verdict, may_be_slower = None, None, "inconclusive", True
    if in_a is None or in_b is None:
        reason = (
            f"In A, {a.why_lacking('time_s')}"
            if in_a is None
            else f"In B, {b.why_lacking('time_s')}"
        )
    elif between := ratio_interval(times_b, times_a):
        ratio, interval = in_b.value / in_a.value, [between.low, between.high]
        verdict, reason = verdict_on_time(between.low, between.high, threshold)
        may_be_slower = between.high > 1 + threshold
    else:
        ratio, reason = in_b.value / in_a.value, _NEEDS_REPEATS
        if in_a.interval and in_b.interval:
            interval = [in_b.low / in_a.high, in_b.high / in_a.low]
    wait, reason_of_time = _wait_change(a, b, threshold) if ratio else None, reason
    if wait and wait.interval:
        verdict, reason = _verdict_with_wait(verdict, reason, wait, threshold)
    if times_b and b.failures:
        verdict, reason = "inconclusive", f"In B, a process of {b.label} ended {b.failures[0]}."
    may_be_slower |= reason != reason_of_time and verdict != "faster"
    time_a_s, time_b_s = (estimate.value if estimate else None for estimate in (in_a, in_b))
    broke = bool(times_a) and (bool(b.failures) or not times_b)
    processes = [len(times_a), len(times_b)]
    changes = {
        metric.name: change
        for metric in own_metrics([*b.records, *a.records])
        if metric.shown != "never" and (change := _change(metric, a, b, threshold))
    }
    return Pair(
        label,
        ratio,
        verdict,
        interval,
        reason,
        time_a_s,
        time_b_s,
        processes,
        broke,
        changes,
        wait,
        may_be_slower,
        operator_changes(a, b),
    )


def _wait_change(a: PooledPoint, b: PooledPoint, threshold: float) -> Change | None:
    if not any(p.value("call_time_s") > _HIDDEN_RATIO * p.value("time_s") for p in (a, b)):
        return None
    shorter_s = min(a.value("call_time_s"), b.value("call_time_s"))
    threshold = max(threshold, _WAIT_THRESHOLD, _WAIT_NOISE_S / shorter_s)
    return _change(describe("call_time_s"), a, b, threshold)


def _verdict_with_wait(
    verdict: str, reason: str, wait: Change, threshold: float
) -> tuple[str, str]:
    """A point is slower if its time or its caller's wait is."""
    waits = f"a caller waits {format_seconds(wait.b)} where it waited {format_seconds(wait.a)}"
    if verdict == "slower":
        return verdict, reason
    if wait.verdict == "worse":
        return "slower", f"time_s leaves out the host, and {waits}."
    if wait.verdict == "better" and verdict == "same":
        return "faster", f"time_s is the same, and {waits}."
    margin_s = max(_WAIT_NOISE_S, max(threshold, _WAIT_THRESHOLD) * wait.a)
    if wait.verdict == "inconclusive" and wait.b > wait.a + 2 * margin_s:
        return "inconclusive", f"It is not yet sure that {waits}. Use more repeats."
    return verdict, reason


def _change(metric: Metric, a: PooledPoint, b: PooledPoint, threshold: float) -> Change | None:
    in_a, in_b = a.estimate(metric.name), b.estimate(metric.name)
    if in_a is None or in_b is None or why_incomparable(metric.name, [*a.records, *b.records]):
        return None
    values_a, values_b = a.values(metric.name), b.values(metric.name)
    if min(*values_a, *values_b) <= 0:
        return Change(in_a.value, in_b.value, metric.unit, None, None, "inconclusive")
    ratio, interval, verdict = in_b.value / in_a.value, None, "inconclusive"
    # The spread between processes says nothing of how sure their least or greatest value is.
    if metric.repeats in ("geometric", "mean") and (between := ratio_interval(values_b, values_a)):
        factor = 1 + between.relative_half_width
        interval = [ratio / factor, ratio * factor]
        verdict = side_of_ratio(ratio / factor, ratio * factor, threshold)
    if b.failures:
        verdict = "inconclusive"
    elif metric.better and verdict in ("higher", "lower"):
        verdict = "better" if verdict == metric.better else "worse"
    return Change(in_a.value, in_b.value, metric.unit, ratio, interval, verdict)


def side_of_ratio(low: float, high: float, threshold: float) -> str:
    """Where the whole interval of a ratio lies: higher, lower, same, or else inconclusive."""
    limit = 1 + threshold
    if low > limit:
        return "higher"
    if high < 1 / limit:
        return "lower"
    return "same" if 1 / limit <= low and high <= limit else "inconclusive"


def verdict_on_time(low: float, high: float, threshold: float) -> tuple[str, str]:
    side, share = side_of_ratio(low, high, threshold), f"{100 * threshold:g}%"
    if side == "higher":
        return "slower", f"The whole interval is more than {share} slower."
    if side == "lower":
        return "faster", f"The whole interval is more than {share} faster."
    if side == "same":
        return "same", f"The whole interval is within {share}."
    return (
        "inconclusive",
        f"The interval is neither within {share} nor beyond it. Use more repeats.",
    )
