"""Chooses the metric by which a sweep's points are compared, and ranks them by it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from gpuexp.analysis.points import Estimate, PooledPoint, grouped, records_of, swept_keys
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import describe, why_incomparable
from gpuexp.workloads.lookup import subjects_of

# Processes differ by about this much, which the interval of a single one does not show.
_PROCESS_NOISE = 0.005


@dataclass(frozen=True)
class Ranking:
    metric: str
    # Best first, without the points that lack the metric, failed or are invalid.
    points: list[PooledPoint]
    # The best point, and those whose intervals overlap with its interval.
    leaders: list[PooledPoint]

    def is_leader(self, point: PooledPoint) -> bool:
        return any(point is leader for leader in self.leaders)

    def lead_over(self, other: PooledPoint) -> float:
        values = self.points[0].value(self.metric), other.value(self.metric)
        return max(values) / min(values)


def headline_metric(points: Sequence[PooledPoint]) -> str:
    """The first of these that all points have: the records' `lead`, a throughput, a rate, time."""
    measured = [point for point in points if point.records]
    records = records_of(measured)
    leads = {record.display.get("lead") for record in records}
    if not records or "time_s" in leads:
        return "time_s"
    if len(leads) == 1 and (lead := leads.pop()):
        return lead
    rates = ["busbw_gb_s", "bandwidth_gb_s", "tflops"]
    if any(record.method.get("has_products") for record in records):
        rates = ["tflops"]  # in GB/s, a matrix product would look slow
    for name in (*THROUGHPUTS, *rates):
        has_all = all(point.value(name) > 0 for point in measured)
        if has_all and not why_incomparable(name, records):
            is_misleading = name in rates and _variants_do_different_work(measured, name)
            return "time_s" if is_misleading else name
    return "time_s"


def by_kind_of_item(points: Sequence[PooledPoint]) -> list[list[PooledPoint]]:
    """Groups the measured points: those that count tokens, and the others by their shape's keys."""
    kinds = ((None if p.values("tokens_per_s") else sizes_used(p), p) for p in points if p.records)
    return list(grouped(kinds).values())


def sizes_used(point: PooledPoint) -> frozenset[str]:
    return frozenset(point.records[0].method.get("shape_keys", ()))


def mixes_items(points: Sequence[PooledPoint]) -> bool:
    """Whether items_per_s would compare different things, such as images and sequences."""
    return headline_metric(points) == "items_per_s" and len(by_kind_of_item(points)) > 1


def _variants_do_different_work(points: Sequence[PooledPoint], rate: str) -> bool:
    """A variant of a user's step may do more work for one result, which inflates its rate."""
    is_users = all(subjects_of(point.config["workload"]) for point in points)
    work = [point.value(rate) * point.value("time_s") for point in points]
    return is_users and not differ_in_size(points) and not math.isclose(min(work), max(work))


def differ_in_size(points: Sequence[PooledPoint]) -> bool:
    """Any number that is swept may be a size, such as workload.args.batch."""
    shapes = {point.shape_text for point in points if point.records}
    return len(shapes) > 1 or bool(_numeric_keys(points))


def _numeric_keys(points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys whose values are all numbers, and vary."""
    values = {key: [point.settings.get(key) for point in points] for key in swept_keys(points)}
    return [
        key
        for key, each in values.items()
        if all(type(value) in (int, float) for value in each) and len(set(each)) > 1
    ]


def size_keys(points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys that give the size of the problem. The others choose a variant."""
    numeric = _numeric_keys(points)
    return [key for key in numeric if key.startswith("shape.")] or numeric


def grouped_by_keys(points: Sequence[PooledPoint], keys: Sequence[str]) -> list[list[PooledPoint]]:
    values = (tuple(value_text(point.settings.get(key)) for key in keys) for point in points)
    return list(grouped(zip(values, points, strict=True)).values())


def rank(points: Sequence[PooledPoint], metric: str) -> Ranking:
    sign = 1 if describe(metric, records_of(points)).better == "lower" else -1
    sound = (point for point in points if point.is_sound)
    found = [
        (with_process_noise(p, y), p) for p in sound if (y := p.estimate(metric)) and y.value > 0
    ]
    found.sort(key=lambda item: sign * item[0].value)
    leaders = [p for y, p in found if y.low <= found[0][0].high and found[0][0].low <= y.high]
    return Ranking(metric, [point for _, point in found], leaders)


def with_process_noise(point: PooledPoint, estimate: Estimate) -> Estimate:
    """Widens the interval of a single process to the usual noise between processes."""
    if len(point.records) > 1:
        return estimate
    value, factor = estimate.value, 1 + _PROCESS_NOISE
    return Estimate(value, min(estimate.low, value / factor), max(estimate.high, value * factor))
