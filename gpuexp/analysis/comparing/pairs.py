"""Compares two points: the ratio of a metric, its interval and a verdict."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from gpuexp.analysis.points import Estimate, PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.results.metrics.derived import HIDDEN_WAIT_RATIO
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import METRICS, describe, own_metrics, why_incomparable
from gpuexp.results.record import Record
from gpuexp.results.repeats import AUTO
from gpuexp.results.statistics import ratio_interval
from gpuexp.results.tables import OPERATORS, is_explained
from gpuexp.support.units import format_seconds
from gpuexp.support.words import did_you_mean

_NEEDS_REPEATS = "One process cannot show the noise between processes. Run with repeats=auto."
_LESS_NOISE = " Use a larger --threshold, or a quieter machine."
# The host's part of a call differs by this much between sweeps of the same code.
_WAIT_THRESHOLD, _WAIT_NOISE_S = 0.1, 10e-6
# An operator is listed if it changed by this share of the longer step.
_MIN_OPERATOR_SHARE, _MAX_OPERATORS = 0.005, 8
TIME = METRICS["time_s"]


@dataclass(frozen=True)
class Change:
    """The change of one metric from A to B."""

    a: float
    b: float
    unit: str
    # See `ratio_of`. The interval covers the noise between processes.
    ratio: float | None
    interval: list[float] | None
    # better, worse, same or inconclusive. A metric without a better side gets higher or lower.
    verdict: str


def metric_to_judge(name: str, records: Iterable[Record]) -> Metric:
    """Looks up --metric among the built-in metrics and those that the records describe."""
    known = METRICS | {metric.name: metric for metric in own_metrics(records)}
    if name not in known:
        raise ConfigError(
            f"--metric {name}: no point has such a metric.{did_you_mean(name, known)} "
            "'gpuexp list metrics' shows the built-in ones."
        )
    if known[name].better is None:
        remedy = f'Report it as gpuexp.Metric("{name}", better="lower"), or "higher".'
        if name in METRICS:
            remedy = "Name one that does, such as time_s, energy_j or peak_memory_bytes."
        raise ConfigError(f"--metric {name}: it does not say whether more is better. {remedy}")
    return known[name]


def ratio_of(new: float, old: float) -> float | None:
    """New over old. A rise is above 1 also for a value below zero. From zero there is no ratio."""
    if old == 0:
        return 1.0 if new == 0 else None
    return new / old if old > 0 else 2 - new / old


def change_of(name: str, a: PooledPoint, b: PooledPoint, threshold: float) -> Change | None:
    """None unless both have the metric, in one unit."""
    in_a, in_b, records = a.estimate(name), b.estimate(name), [*b.records, *a.records]
    if in_a is None or in_b is None or why_incomparable(name, records):
        return None
    metric, ratio = describe(name, records), ratio_of(in_b.value, in_a.value)
    interval, verdict = None, "inconclusive"
    if metric.exact or min(len(a.values(name)), len(b.values(name))) > 1:
        low, high = _difference_interval(metric, a.values(name), b.values(name), in_a, in_b)
        if ratio is None or in_a.value == 0:
            sure = "higher" if low > 0 else "lower" if high < 0 else None
            verdict = sure or ("same" if low == high == 0 else verdict)
        else:
            interval = [1 + end / abs(in_a.value) for end in (low, high)]
            verdict = side_of_ratio(interval[0], interval[1], threshold)
    if b.failures or a.flaw(name) or b.flaw(name):
        verdict = "inconclusive"
    elif metric.better and verdict in ("higher", "lower"):
        verdict = "better" if verdict == metric.better else "worse"
    return Change(in_a.value, in_b.value, metric.unit, ratio, interval, verdict)


def _difference_interval(
    metric: Metric, values_a: list[float], values_b: list[float], a: Estimate, b: Estimate
) -> tuple[float, float]:
    """The 95% interval of B minus A."""
    # A standard deviation does not bound a minimum or a maximum, so the full range counts.
    if metric.repeats in ("min", "max") or metric.exact:
        return min(values_b) - max(values_a), max(values_b) - min(values_a)
    if min(*values_a, *values_b) > 0 and (between := ratio_interval(values_b, values_a)):
        factor = 1 + between.relative_half_width
        return b.value / factor - a.value, b.value * factor - a.value
    return b.low - a.high, b.high - a.low


def side_of_ratio(low: float, high: float, threshold: float) -> str:
    """Where the whole interval of a ratio lies: higher, lower, same, or else inconclusive."""
    limit = 1 + threshold
    if low > limit:
        return "higher"
    if high < 1 / limit:
        return "lower"
    return "same" if 1 / limit <= low and high <= limit else "inconclusive"


def verdict_words(metric: str) -> dict[str, str]:
    """The words for "better" and "worse" with this metric."""
    is_time = metric == TIME.name
    return {"better": "faster" if is_time else "better", "worse": "slower" if is_time else "worse"}


@dataclass(frozen=True)
class OperatorChange:
    operator: str
    time_a_s: float
    time_b_s: float
    change_s: float


def _operator_changes(a: PooledPoint, b: PooledPoint) -> list[OperatorChange]:
    """The operators whose time changed the most, largest first."""
    in_a, in_b = _mean_times_s(a), _mean_times_s(b)
    if not (in_a and in_b):
        return []
    changes = [OperatorChange(op, in_a[op], in_b[op], in_b[op] - in_a[op]) for op in in_a | in_b]
    least_s = _MIN_OPERATOR_SHARE * max(sum(in_a.values()), sum(in_b.values()))
    large = (change for change in changes if abs(change.change_s) >= least_s)
    return sorted(large, key=lambda change: -abs(change.change_s))[:_MAX_OPERATORS]


def _mean_times_s(point: PooledPoint) -> defaultdict[str, float]:
    tables = [record.tables[OPERATORS] for record in point.records if is_explained(record)]
    times_s = defaultdict[str, float](float)
    for row in (row for table in tables for row in table):
        times_s[str(row["operator"])] += float(row["time_s"] or 0) / len(tables)
    return times_s


class Pair:
    """B against A by one metric. Its other attributes are the keys of `compare --json`."""

    def __init__(self, a: PooledPoint, b: PooledPoint, threshold: float, metric: Metric) -> None:
        name, change = metric.name, change_of(metric.name, a, b, threshold)
        self.a, self.b = a, b
        self.point = a.label if a.label == b.label else f"{a.label} → {b.label}"
        # B's value of the metric over A's.
        self.ratio, self.interval = (change.ratio, change.interval) if change else (None, None)
        # For the time: slower, faster, same or inconclusive. Other metrics get worse and better.
        self.verdict, self.reason = "inconclusive", _obstacle(a, b, name)
        self.metric, self.value_a, self.value_b = name, _value(a, name), _value(b, name)
        self.time_a_s, self.time_b_s = _value(a, TIME.name), _value(b, TIME.name)
        self.processes = [len(a.values(name)), len(b.values(name))]
        # A gave a value, and a process of B crashed, ran out of memory or time, or gave none.
        self.broke = self.value_a is not None and (bool(b.failures) or self.value_b is None)
        self.invalid = bool(a.flaw(name) or b.flaw(name))
        self.lacks_repeats = not self.reason and min(self.processes) < 2 and not metric.exact
        # The interval reaches past the threshold on the worse side, or there is no interval.
        self.may_be_slower = True
        # The change of call_time_s, if time_s leaves out a part of it in A or in B.
        has_wait = metric is TIME and not self.reason
        self.caller_wait = wait = _wait_change(a, b, threshold) if has_wait else None
        if self.lacks_repeats:
            self.reason, in_a, in_b = _NEEDS_REPEATS, a.required(name), b.required(name)
            if in_a.interval and in_b.interval and in_a.low > 0:
                self.interval = in_b.over(in_a).interval
        elif change and not self.reason:
            self.verdict, self.reason = verdict_and_reason(change.verdict, threshold, name)
            if self.verdict == "inconclusive":
                is_auto = a.config["repeats"] == b.config["repeats"] == AUTO
                self.reason += _LESS_NOISE if is_auto else " Use repeats=auto."
            self.may_be_slower = _may_be_worse(change, metric, threshold)
        by_wait = wait and wait.interval and _verdict_by_wait(self.verdict, wait, threshold)
        self.decided_by_wait = bool(by_wait)
        if by_wait:
            self.verdict, self.reason = by_wait
            self.may_be_slower |= self.verdict != "faster"
        # The changes of the metrics that both steps reported, by name.
        own = (one.name for one in own_metrics([*b.records, *a.records]) if one.shown != "never")
        self.metrics = {name: one for name in own if (one := change_of(name, a, b, threshold))}
        # Empty unless both were run with `explain`.
        self.operators = _operator_changes(a, b) if metric is TIME else []

    def to_dict(self) -> dict[str, Any]:
        stored = (key for key in vars(self) if key not in ("a", "b", "factor"))
        return {key: msgspec.to_builtins(getattr(self, key)) for key in stored}


def _value(point: PooledPoint, metric: str) -> float | None:
    return point.value(metric) if point.values(metric) else None


def _obstacle(a: PooledPoint, b: PooledPoint, metric: str) -> str:
    """Why no number of repeats could give the pair a verdict. Empty if they could."""
    for side, point in ("A", a), ("B", b):
        if not point.values(metric):
            return f"In {side}, {point.why_lacking(metric)}"
    if b.failures:
        return f"In B, a process of {b.label} ended {b.failures[0]}."
    for side, point in ("B", b), ("A", a):
        if problem := point.why_invalid(metric):
            return f"In {side}, {problem}"
    return why_incomparable(metric, [*a.records, *b.records]) or ""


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


def _verdict_by_wait(verdict: str, wait: Change, threshold: float) -> tuple[str, str] | None:
    """The verdict and its reason, if the time that a caller waits overrules that of time_s."""
    waits = f"a caller waits {format_seconds(wait.b)} where it waited {format_seconds(wait.a)}"
    if verdict == "slower":
        return None
    if wait.verdict == "worse":
        return "slower", f"time_s leaves out the host, and {waits}."
    if wait.verdict == "better" and verdict == "same":
        return "faster", f"time_s is the same, and {waits}."
    margin_s = max(_WAIT_NOISE_S, max(threshold, _WAIT_THRESHOLD) * wait.a)
    if wait.verdict == "inconclusive" and wait.b > wait.a + 2 * margin_s:
        return "inconclusive", f"It is not yet sure that {waits}. Use more repeats."
    return None


def verdict_and_reason(side: str, threshold: float, metric: str = TIME.name) -> tuple[str, str]:
    """`side` is where the whole interval lies: better, worse, same, or else inconclusive."""
    share = f"{100 * threshold:g}%"
    if word := verdict_words(metric).get(side):
        return word, f"The whole interval is more than {share} {word}."
    if side == "same":
        return side, f"The whole interval is within {share}."
    return side, f"The interval is neither within {share} nor beyond it."
