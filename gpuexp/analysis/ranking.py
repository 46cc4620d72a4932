"""Which quantity compares a sweep's points, and which of them are clearly ahead in it."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.analysis.points import Estimate, PooledPoint, records_of
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.lookup import describe, why_incomparable
from gpuexp.results.metrics.throughput import THROUGHPUTS
from gpuexp.workloads.lookup import subjects_of

# Processes differ by about this much, which the interval of a single one does not show.
_PROCESS_NOISE = 0.005


@dataclass(frozen=True)
class Ranking:
    metric: str
    # Best first. Points that lack the metric, or are not sound, are left out.
    points: list[PooledPoint]
    # The first, and those whose intervals overlap with its own.
    leaders: list[PooledPoint]

    def is_leader(self, point: PooledPoint) -> bool:
        return any(point is leader for leader in self.leaders)

    def lead_over(self, other: PooledPoint) -> float:
        values = self.points[0].value(self.metric), other.value(self.metric)
        return max(values) / min(values)


def headline_metric(points: Sequence[PooledPoint]) -> str:
    """The first that all points have: their own lead, a throughput, a rate, the time."""
    measured = [point for point in points if point.records]
    records = records_of(measured)
    leads = {record.display.get("lead") for record in records}
    if not records or "time_s" in leads:
        return "time_s"
    if len(leads) == 1 and (lead := leads.pop()):
        return lead
    rates = ["busbw_gb_s", "bandwidth_gb_s", "tflops"]
    if any(record.method.get("has_products") for record in records):
        rates = ["tflops"]  # bytes a second would make a product look slow
    for name in (*THROUGHPUTS, *rates):
        has_all = all(point.value(name) > 0 for point in measured)
        if has_all and not why_incomparable(name, records):
            return (
                "time_s" if name in rates and _variants_do_different_work(measured, name) else name
            )
    return "time_s"


def by_kind_of_item(points: Sequence[PooledPoint]) -> list[list[PooledPoint]]:
    """The measured points. An item is a token, or else what the sizes that a step uses show."""
    groups = defaultdict[frozenset[str] | None, list[PooledPoint]](list)
    for point in (point for point in points if point.records):
        groups[None if point.values("tokens_per_s") else sizes_used(point)].append(point)
    return list(groups.values())


def sizes_used(point: PooledPoint) -> frozenset[str]:
    return frozenset(point.records[0].method.get("shape_keys", ()))


def mixes_items(points: Sequence[PooledPoint]) -> bool:
    """Whether the headline would set one kind of item against another: images and sequences."""
    return headline_metric(points) == "items_per_s" and len(by_kind_of_item(points)) > 1


def _variants_do_different_work(points: Sequence[PooledPoint], rate: str) -> bool:
    """A user's variants of one job may count different work. Doing more of it is not faster."""
    is_users = all(subjects_of(point.config["workload"]) for point in points)
    work = [point.value(rate) * point.value("time_s") for point in points]
    return is_users and not differ_in_size(points) and not math.isclose(min(work), max(work))


def differ_in_size(points: Sequence[PooledPoint]) -> bool:
    """Any number that is swept may be a size, such as workload.args.batch."""
    shapes = {point.shape_text for point in points if point.records}
    return len(shapes) > 1 or bool(_numeric_keys(points))


def _numeric_keys(points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys that are a number at every point, and not the same one."""
    keys = dict.fromkeys(key for point in points for key in point.swept)
    values = {key: [point.settings.get(key) for point in points] for key in keys}
    return [
        key
        for key, each in values.items()
        if all(type(value) in (int, float) for value in each) and len(set(each)) > 1
    ]


def size_keys(points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys that say which problem a point solves. The others say how."""
    numeric = _numeric_keys(points)
    return [key for key in numeric if key.startswith("shape.")] or numeric


def by_size(points: Sequence[PooledPoint]) -> list[list[PooledPoint]]:
    keys, groups = size_keys(points), defaultdict(list)
    for point in points:
        groups[tuple(value_text(point.settings[key]) for key in keys)].append(point)
    return list(groups.values())


def rank(points: Sequence[PooledPoint], metric: str) -> Ranking:
    sign = 1 if describe(metric, records_of(points)).better == "lower" else -1
    sound = (point for point in points if point.is_sound)
    found = [(plausible(p, y), p) for p in sound if (y := p.estimate(metric)) and y.value > 0]
    found.sort(key=lambda item: sign * item[0].value)
    leaders = [p for y, p in found if y.low <= found[0][0].high and found[0][0].low <= y.high]
    return Ranking(metric, [point for _, point in found], leaders)


def plausible(point: PooledPoint, estimate: Estimate) -> Estimate:
    """Widens an interval that comes from a single process."""
    if len(point.records) > 1:
        return estimate
    value, factor = estimate.value, 1 + _PROCESS_NOISE
    return Estimate(value, min(estimate.low, value / factor), max(estimate.high, value * factor))
