"""What bars, lines and scatter plots share: their values, their panels, and the peaks."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gpuexp.analysis.points import Estimate, PooledPoint, records_of
from gpuexp.reporting.figures.canvas import INK, Canvas, NothingToDrawError
from gpuexp.results.metrics.lookup import describe, why_incomparable
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.layout import FigureSpec

_LIMITS = {
    "tflops": {"peak_tflops": "datasheet peak"},
    "bandwidth_gb_s": {"peak_bandwidth_gb_s": "datasheet peak", "link_peak_gb_s": "PCIe link"},
    "power_w": {"power_limit_w": "power limit"},
}
INTERVALS = "Whiskers are 95% intervals: across repeats, or else within the one process."
# A whisker is cut at this many times the largest value, or it would flatten all the others.
WHISKER_REACH = 1.5
Value = tuple[PooledPoint, str, Estimate]


def values_of(spec: FigureSpec, points: Sequence[PooledPoint]) -> list[Value]:
    """Each of the figure's metrics that each point has, if it has x too."""
    placed = [point for point in points if not spec.x or point.estimate(spec.x)]
    values = [(p, name, y) for p in placed for name in spec.y if (y := p.estimate(name))]
    if not values:
        raise NothingToDrawError(points[0].why_lacking(spec.y[0] if placed else str(spec.x)))
    for name in filter(None, (spec.x, *spec.y)):
        if reason := why_incomparable(name, records_of(placed)):
            raise NothingToDrawError(reason)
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
    groups, points = defaultdict(list), {name: point for point, name, _ in values}
    for name in (name for name in dict.fromkeys(names) if name in points):
        groups[describe(name, points[name].records).unit or name].append(name)
    return list(groups.values())


def stacked_panels(canvas: Canvas, count: int) -> list[Axes]:
    """Above each other, along one x axis."""
    canvas.figure.set_figheight(max(canvas.figure.get_figheight(), 0.9 + 1.9 * count))
    return list(canvas.figure.subplots(count, sharex=True, squeeze=False)[:, 0])


def limit_of(point: PooledPoint, metric: str) -> float | None:
    return next((y for name in _LIMITS.get(metric, {}) for y in point.values(name)), None)


def limit_label(point: PooledPoint, metric: str) -> str:
    return next(label for name, label in _LIMITS[metric].items() if point.values(name))


def draw_limits(axes: Axes, values: Sequence[Value]) -> tuple[dict[str, Artist], list[float]]:
    """A level line for each peak. Returns their legend entries and their heights."""
    limits = {y: limit_label(p, name) for p, name, _ in values if (y := limit_of(p, name))}
    lines = ((label, axes.axhline(y, color=INK, ls="--", lw=0.8)) for y, label in limits.items())
    return dict(lines), list(limits)
