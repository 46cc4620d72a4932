"""Chooses the metric by which a sweep's points are compared, and ranks them by it."""

import math
from dataclasses import dataclass

from gpuexp.analysis.descriptions import shape_text
from gpuexp.analysis.points import Estimate, Points, PooledPoint
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import why_incomparable
from gpuexp.workloads.lookup import subjects_of

# Processes differ by about this much, which the interval of a single one does not show.
_PROCESS_NOISE = 0.005


@dataclass(frozen=True)
class Ranking:
    metric: Metric
    # Best first, without the points that lack the metric, failed or are invalid.
    points: Points
    # The best point, and those whose intervals overlap with its interval.
    leaders: Points

    def lead_over(self, other: PooledPoint) -> float:
        values = self.points[0].value(self.metric.name), other.value(self.metric.name)
        return max(values) / min(values)


def rank(points: Points, name: str | None = None) -> Ranking:
    """By the headline metric, unless another is named."""
    metric = points.metric(name or headline_metric(points))
    sound = points.having(lambda point: point.is_sound and point.value(metric.name) > 0)
    found = [(with_process_noise(point, metric.name), point) for point in sound]
    found.sort(key=lambda item: item[0].value, reverse=metric.better != "lower")
    leaders = Points(p for y, p in found if y.low <= found[0][0].high and found[0][0].low <= y.high)
    return Ranking(metric, Points(point for _, point in found), leaders)


def with_process_noise(point: PooledPoint, metric: str) -> Estimate:
    """Widens the interval of a single process to the usual noise between processes."""
    y, factor = point.estimate(metric), 1 + _PROCESS_NOISE * (len(point.records) == 1)
    assert y
    return Estimate(y.value, min(y.low, y.value / factor), max(y.high, y.value * factor))


def headline_metric(points: Points) -> str:
    """The first of these that all points have: the records' `lead`, a throughput, a rate, time."""
    measured, records = points.measured, points.records
    leads = {record.display.get("lead") for record in records}
    if not records or "time_s" in leads:
        return "time_s"
    if len(leads) == 1 and (lead := leads.pop()):
        return lead
    rates = ["busbw_gb_s", "bandwidth_gb_s", "tflops"]
    if any(record.method.get("has_products") for record in records):
        rates = ["tflops"]  # in GB/s, a matrix product would look slow
    for name in (*THROUGHPUTS, *rates):
        if all(point.value(name) > 0 for point in measured) and not why_incomparable(name, records):
            is_misleading = name in rates and _variants_do_different_work(measured, name)
            return "time_s" if is_misleading else name
    return "time_s"


def kinds_of_item(points: Points) -> list[Points]:
    """Empty unless items_per_s would compare different things, such as images and sequences.

    The kinds are the points that count tokens, and the others by their shape's keys.
    """
    kinds = points.measured.by(lambda p: None if p.values("tokens_per_s") else sizes_used(p))
    return [*kinds.values()] if len(kinds) > 1 and headline_metric(points) == "items_per_s" else []


def sizes_used(point: PooledPoint) -> frozenset[str]:
    return frozenset(point.method.get("shape_keys", ()))


def _variants_do_different_work(points: Points, rate: str) -> bool:
    """A variant of a user's step may do more work for one result, which inflates its rate."""
    is_users = all(subjects_of(point.config["workload"]) for point in points)
    work = [point.value(rate) * point.value("time_s") for point in points]
    return is_users and not differ_in_size(points) and not math.isclose(min(work), max(work))


def differ_in_size(points: Points) -> bool:
    return len({shape_text(p.records[0]) for p in points.measured}) > 1 or bool(size_keys(points))


def size_keys(points: Points) -> list[str]:
    """The swept keys that give the size of the problem. The others choose a variant.

    Without a key of `shape`, any number that varies may be a size, such as workload.args.batch.
    """
    values = {key: [point.settings.get(key) for point in points] for key in points.swept_keys}
    numeric = [key for key, each in values.items() if all(type(v) in (int, float) for v in each)]
    varying = [key for key in numeric if len(set(values[key])) > 1]
    return [key for key in varying if key.startswith("shape.")] or varying
