"""Gives each pair of matching points a ratio, an interval and a verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from gpuexp.analysis.comparing.change import TIME, Change, change_of, metric_to_judge, verdict_words
from gpuexp.analysis.comparing.environments import differences_of, environment_facts
from gpuexp.analysis.comparing.matching import Matching, match_points
from gpuexp.analysis.comparing.operators import OperatorChange, operator_changes
from gpuexp.analysis.points import PooledPoint, pooled_points, records_of
from gpuexp.analysis.tuned import Tuned
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.derived import HIDDEN_WAIT_RATIO
from gpuexp.results.metrics.lookup import own_metrics, why_incomparable
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.repeats import AUTO, DEFAULT_THRESHOLD
from gpuexp.support.units import format_seconds

_NEEDS_REPEATS = "One process cannot show the noise between processes. Run with repeats=auto."
# The host's part of a call differs by this much between sweeps of the same code.
_WAIT_THRESHOLD, _WAIT_NOISE_S = 0.1, 10e-6
_MIN_DRIFTING_POINTS = 3
# A drift moves points alike: the one that moves most, at most this many times as far as the least.
_DRIFT_SPREAD = 4
_LARGEST_DRIFT = 2


@dataclass(frozen=True)
class Pair:
    point: str
    # B's value of the metric over A's.
    ratio: float | None
    # For the time: slower, faster, same or inconclusive. Other metrics get worse and better.
    verdict: str
    interval: list[float] | None
    reason: str
    time_a_s: float | None
    time_b_s: float | None
    processes: list[int]
    # A gave a value, and a process of B crashed, ran out of memory or time, or gave none.
    broke: bool
    # By name: the own metrics that both points have.
    metrics: dict[str, Change] = field(default_factory=dict)
    # Of call_time_s, where time_s leaves out a part of it in A or in B.
    caller_wait: Change | None = None
    # Or worse, by another metric. False also if it is inconclusive, but within the threshold.
    may_be_slower: bool = True
    # If both were run with `explain`.
    operators: list[OperatorChange] = field(default_factory=list)
    # What the ratio and the verdict are of, and its values.
    metric: str = TIME.name
    value_a: float | None = None
    value_b: float | None = None
    # A finding makes the value of A or of B invalid.
    invalid: bool = False

    @property
    def is_worse(self) -> bool:
        return self.verdict in ("slower", "worse")

    @property
    def is_decided_by_wait(self) -> bool:
        return self.reason.startswith("time_s")

    @property
    def lacks_repeats(self) -> bool:
        return self.reason == _NEEDS_REPEATS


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
    # What the pairs are judged by.
    metric: Metric = TIME


def compare_sweeps(
    a: SweepFolder,
    b: SweepFolder,
    ignore: Sequence[str] = (),
    threshold: float = DEFAULT_THRESHOLD,
    metric: str = TIME.name,
) -> Comparison:
    """A tuned sweep stands for its winners. Those of two are paired by size alone."""
    (points_a, tuned_a), (points_b, tuned_b) = _points_to_compare(a), _points_to_compare(b)
    records = records_of([*points_b, *points_a])
    judged = metric_to_judge(metric, records)
    if tuned_a and tuned_b:
        searched = {*tuned_a.searched_keys, *tuned_b.searched_keys}
        held = {key for point in (*points_a, *points_b) for key in point.settings}
        ignore = [*ignore, *sorted(searched & held)]
    matching = match_points(points_a, points_b, ignore)
    if bool(tuned_a) != bool(tuned_b):  # the other sweep may hold every point that was tried
        matching = replace(matching, **{"only_in_b" if tuned_a else "only_in_a": []})
    differences = differences_of(environment_facts(points_a), environment_facts(points_b))
    pairs = [judge_pair(*pair, threshold, judged) for pair in matching.pairs]
    has_drift = "device.name" not in differences and not judged.exact
    drift = common_shift(pairs, threshold) if has_drift else None
    others = [one for one in own_metrics(records) if one.name != metric]
    return Comparison(pairs, matching, differences, others, drift, judged)


def _points_to_compare(sweep: SweepFolder) -> tuple[list[PooledPoint], Tuned | None]:
    points, tuned = pooled_points(sweep), Tuned.of(sweep)
    return tuned.winners_among(points) if tuned else points, tuned


def common_shift(pairs: Sequence[Pair], threshold: float) -> float | None:
    """The ratio that all pairs share, roughly, if a machine that has changed could explain it."""
    shifts = [math.log(pair.ratio or 1) for pair in pairs if (pair.ratio or 0) > 0]
    if len(shifts) < _MIN_DRIFTING_POINTS or min(shifts) * max(shifts) <= 0:
        return None
    sizes = sorted(map(abs, shifts))
    is_alike = sizes[-1] <= _DRIFT_SPREAD * sizes[0]
    is_of_a_drifts_size = math.log1p(threshold) < fmean(sizes) < math.log(_LARGEST_DRIFT)
    return math.exp(fmean(shifts)) if is_alike and is_of_a_drifts_size else None


def judge_pair(a: PooledPoint, b: PooledPoint, threshold: float, metric: Metric = TIME) -> Pair:
    name, change = metric.name, change_of(metric.name, a, b, threshold)
    ratio, interval = (change.ratio, change.interval) if change else (None, None)
    verdict, may_be_worse, wait = "inconclusive", True, None
    if obstacle := _obstacle(a, b, name):
        reason = obstacle
    elif min(len(a.values(name)), len(b.values(name))) < 2 and not metric.exact:
        reason, in_a, in_b = _NEEDS_REPEATS, a.required(name), b.required(name)
        if in_a.interval and in_b.interval and in_a.low > 0:
            interval = [in_b.low / in_a.high, in_b.high / in_a.low]
    else:
        assert change
        verdict, reason = verdict_and_reason(change.verdict, threshold, name)
        reason += f" {_remedy_for_noise(a, b)}" * (verdict == "inconclusive")
        may_be_worse = _may_be_worse(change, metric, threshold)
    if metric is TIME and not obstacle:
        wait, reason_of_time = _wait_change(a, b, threshold), reason
        if wait and wait.interval:
            verdict, reason = _verdict_with_wait(verdict, reason, wait, threshold)
        may_be_worse |= reason != reason_of_time and verdict != "faster"
    changes = {
        own.name: found
        for own in own_metrics([*b.records, *a.records])
        if own.shown != "never" and (found := change_of(own.name, a, b, threshold))
    }
    return Pair(
        a.label if a.label == b.label else f"{a.label} → {b.label}",
        ratio,
        verdict,
        interval,
        reason,
        _value(a, TIME.name),
        _value(b, TIME.name),
        processes=[len(a.values(name)), len(b.values(name))],
        broke=bool(a.values(name)) and (bool(b.failures) or not b.values(name)),
        metrics=changes,
        caller_wait=wait,
        may_be_slower=may_be_worse,
        operators=operator_changes(a, b) if metric is TIME else [],
        metric=name,
        value_a=_value(a, name),
        value_b=_value(b, name),
        invalid=bool(a.flaw(name) or b.flaw(name)),
    )


def _remedy_for_noise(a: PooledPoint, b: PooledPoint) -> str:
    if all(point.config["repeats"] == AUTO for point in (a, b)):
        return "Use a larger --threshold, or a quieter machine."
    return "Use repeats=auto."


def _value(point: PooledPoint, metric: str) -> float | None:
    return point.value(metric) if point.values(metric) else None


def _obstacle(a: PooledPoint, b: PooledPoint, metric: str) -> str | None:
    """Why no number of repeats could give the pair a verdict."""
    for side, point in ("A", a), ("B", b):
        if not point.values(metric):
            return f"In {side}, {point.why_lacking(metric)}"
    if b.failures:
        return f"In B, a process of {b.label} ended {b.failures[0]}."
    for side, point in ("B", b), ("A", a):
        if problem := point.why_invalid(metric):
            return f"In {side}, {problem}"
    return why_incomparable(metric, [*a.records, *b.records])


def _may_be_worse(change: Change, metric: Metric, threshold: float) -> bool:
    if change.interval is None:
        return change.verdict not in ("same", "better")
    low, high = change.interval
    return high > 1 + threshold if metric.better == "lower" else low < 1 / (1 + threshold)


def _wait_change(a: PooledPoint, b: PooledPoint, threshold: float) -> Change | None:
    if not any(p.value("call_time_s") > HIDDEN_WAIT_RATIO * p.value("time_s") for p in (a, b)):
        return None
    shorter_s = min(a.value("call_time_s"), b.value("call_time_s"))
    threshold = max(threshold, _WAIT_THRESHOLD, _WAIT_NOISE_S / shorter_s)
    return change_of("call_time_s", a, b, threshold)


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


def verdict_and_reason(side: str, threshold: float, metric: str = TIME.name) -> tuple[str, str]:
    """`side` is where the whole interval lies: better, worse, same, or else inconclusive."""
    share = f"{100 * threshold:g}%"
    if word := verdict_words(metric).get(side):
        return word, f"The whole interval is more than {share} {word}."
    if side == "same":
        return side, f"The whole interval is within {share}."
    return side, f"The interval is neither within {share} nor beyond it."
