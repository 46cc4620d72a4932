"""How one metric changed from a point to another, and how sure that is."""

from collections.abc import Iterable
from dataclasses import dataclass

from gpuexp.analysis.points import Estimate, PooledPoint
from gpuexp.errors import ConfigError
from gpuexp.results.metrics.built_in import METRICS
from gpuexp.results.metrics.lookup import describe, own_metrics, why_incomparable
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import Record
from gpuexp.results.statistics import ratio_interval
from gpuexp.support.words import did_you_mean

TIME = METRICS["time_s"]


@dataclass(frozen=True)
class Change:
    """Of a metric, from A to B."""

    a: float
    b: float
    unit: str
    # See `ratio_of`.
    ratio: float | None
    # Of the ratio, from the noise between processes.
    interval: list[float] | None
    # better or worse if the metric says which way is better, and else higher or lower; or same,
    # or inconclusive.
    verdict: str


def metric_to_judge(name: str, records: Iterable[Record]) -> Metric:
    """For --metric. The records may hold descriptions of their own metrics."""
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
    values_a, values_b = a.values(name), b.values(name)
    interval, verdict = None, "inconclusive"
    if metric.exact or min(len(values_a), len(values_b)) > 1:
        low, high = _range_of_difference(metric, (values_a, values_b), (in_a, in_b))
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


def _range_of_difference(
    metric: Metric, values: tuple[list[float], list[float]], pooled: tuple[Estimate, Estimate]
) -> tuple[float, float]:
    """The 95% interval of B less A."""
    (values_a, values_b), (a, b) = values, pooled
    # A spread says nothing of how sure a least or a greatest value is, so all values count.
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
    """By better and worse, what a verdict on this metric is called."""
    is_time = metric == TIME.name
    return {"better": "faster" if is_time else "better", "worse": "slower" if is_time else "worse"}
