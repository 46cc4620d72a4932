"""What the figures across points share: their values, the peaks, and the missing points."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpuexp.analysis.points import Estimate, Points, PooledPoint, TooLittleDataError, grouped
from gpuexp.results.metrics.metric import Metric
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
_GAP_WORDS = {"oom": "out of memory", "timeout": "timed out"}


class Mark(NamedTuple):
    point: PooledPoint
    metric: str
    x: float
    y: Estimate


def marks_of(spec: FigureSpec, points: Points) -> list[Mark]:
    """Each of the figure's metrics that each point has, if it has x too."""
    placed, x = points.having(lambda point: not spec.x or point.estimate(spec.x)), str(spec.x)
    marks = [Mark(p, n, p.value(x), y) for p in placed for n in spec.y if (y := p.estimate(n))]
    if not marks:
        raise TooLittleDataError(points[0].why_lacking(spec.y[0] if placed else x))
    placed.require_same_units(spec.x, *spec.y)
    return marks


def x_metric(spec: FigureSpec, points: Points) -> Metric:
    metric = points.metric(str(spec.x))
    return replace(metric, title=spec.x_title or points[0].labels.get(metric.name) or metric.title)


def by_unit(names: Sequence[str], marks: Sequence[Mark]) -> list[list[str]]:
    """The metrics that have marks, in groups that can share an axis."""
    points = {mark.metric: mark.point for mark in marks}
    known = (name for name in dict.fromkeys(names) if name in points)
    return list(grouped((points[name].metric(name).unit or name, name) for name in known).values())


def limit_of(point: PooledPoint, metric: str) -> tuple[float, str] | None:
    """The peak or the limit to draw beside this metric, and its label."""
    limits = _LIMITS.get(metric, {}).items()
    return next(((y, label) for name, label in limits for y in point.values(name) if y), None)


def gap_text(point: PooledPoint) -> str | None:
    """Why the point has no numbers. None if it has some."""
    return None if point.records else _GAP_WORDS.get(point.status, point.status)


def gaps_caption(unmarked: Sequence[PooledPoint]) -> str:
    labels = grouped((why, p.short_label()) for p in unmarked if (why := gap_text(p)))
    parts = [f"{listed(names)} ({why})" for why, names in labels.items()]
    return f" Not drawn: {'; '.join(parts)}." if parts else ""
