"""What the figures across points share: their values, the peaks, and the missing points."""

from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.points import (
    Estimate,
    PooledPoint,
    TooLittleDataError,
    grouped,
    records_of,
    require_same_units,
)
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import describe
from gpuexp.studies.study import FigureSpec
from gpuexp.support.words import listed

_LIMITS = {
    "tflops": {"peak_tflops": "datasheet peak"},
    "bandwidth_gb_s": {"peak_bandwidth_gb_s": "datasheet peak", "link_peak_gb_s": "PCIe link"},
    "power_w": {"power_limit_w": "power limit"},
}
INTERVALS = "Whiskers are 95% intervals: across repeats, or else within the one process."
# A whisker is cut at this many times the largest value, or it would flatten all the others.
WHISKER_REACH = 1.5
Value = tuple[PooledPoint, str, Estimate]
_GAP_WORDS = {"oom": "out of memory", "timeout": "timed out"}


def values_of(spec: FigureSpec, points: Sequence[PooledPoint]) -> list[Value]:
    """Each of the figure's metrics that each point has, if it has x too."""
    placed = [point for point in points if not spec.x or point.estimate(spec.x)]
    values = [(p, name, y) for p in placed for name in spec.y if (y := p.estimate(name))]
    if not values:
        raise TooLittleDataError(points[0].why_lacking(spec.y[0] if placed else str(spec.x)))
    require_same_units((spec.x, *spec.y), placed)
    return values


def described(names: Sequence[str], points: Sequence[PooledPoint]) -> list[Metric]:
    records = records_of(points)
    return [describe(name, records) for name in names]


def x_metric(spec: FigureSpec, points: Sequence[PooledPoint]) -> Metric:
    [metric] = described([str(spec.x)], points)
    title = spec.x_title or points[0].labels.get(str(spec.x))
    return replace(metric, title=title) if title else metric


def by_unit(names: Sequence[str], values: Sequence[Value]) -> list[list[str]]:
    """The metrics that have values, in groups that can share an axis."""
    points = {name: point for point, name, _ in values}
    known = (name for name in dict.fromkeys(names) if name in points)
    return list(grouped((describe(n, points[n].records).unit or n, n) for n in known).values())


def limit_of(point: PooledPoint, metric: str) -> tuple[float, str] | None:
    """The peak or the limit to draw beside this metric, and its label."""
    limits = _LIMITS.get(metric, {}).items()
    return next(((y, label) for name, label in limits for y in point.values(name) if y), None)


def gap_text(point: PooledPoint) -> str | None:
    """Why the point has no numbers. None if it has some."""
    if point.records:
        return None
    status = point.finished[0].record.status if point.finished else "not run"
    return _GAP_WORDS.get(status, status)


def gaps_caption(unmarked: Sequence[PooledPoint]) -> str:
    labels = grouped((why, p.short_label()) for p in unmarked if (why := gap_text(p)))
    parts = [f"{listed(names)} ({why})" for why, names in labels.items()]
    return f" Not drawn: {'; '.join(parts)}." if parts else ""
