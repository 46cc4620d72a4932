"""Lines: each point's value with its interval, along a key or a metric."""

import math
from collections import defaultdict
from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gpuexp.analysis.points import PooledPoint
from gpuexp.reporting.figures.canvas import COLORS, MARKERS, Canvas, set_up_axis, spans_decades
from gpuexp.reporting.figures.choice import MAX_SERIES
from gpuexp.reporting.figures.gaps import gap_text, gaps_caption, mark_gaps
from gpuexp.reporting.figures.values import (
    INTERVALS,
    WHISKER_REACH,
    by_unit,
    described,
    draw_limits,
    stacked_panels,
    values_of,
    x_metric,
)
from gpuexp.studies.layout import FigureSpec

_MAX_TICKS = 10


def draw_lines(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    values, x_name = values_of(spec, points), str(spec.x)
    placed = [
        p for p in points if p.estimate(x_name) and (gap_text(p) or any(map(p.estimate, spec.y)))
    ]
    keys, units = _keys_that_move(x_name, placed), by_unit(spec.y, values)
    ticks = sorted({point.value(x_name) for point in placed})
    is_geometric = spans_decades(ticks, 4) and ticks[len(ticks) // 2] < 0.51 * ticks[-1]
    legend, others, styles = dict[str, Artist](), dict[str, Artist](), dict[str, int]()
    panels = stacked_panels(canvas, len(units))
    for axes, names in zip(panels, units, strict=True):
        own, gaps = [value for value in values if value[1] in names], []
        heights = [y.value for *_, y in own]
        series = _series(placed, keys, names)
        for label, (metric, members) in series.items():
            style = styles.setdefault(label, len(styles))
            members = sorted(members, key=lambda point: point.value(x_name))
            marks = _draw_line(canvas, axes, members, x_name, metric, style, heights)
            color = COLORS[style % len(COLORS)] if len(series) > 1 else None
            gaps += [(p, p.value(x_name), color) for p in members if gap_text(p)]
            if 1 < len(series) <= MAX_SERIES:
                legend[label] = marks
        limit_entries, limits = draw_limits(axes, own)
        others |= limit_entries | mark_gaps(canvas, axes, gaps)
        set_up_axis(axes, "y", described(names, points), [*heights, *limits])
    set_up_axis(panels[-1], "x", [x_metric(spec, points)], ticks, is_geometric, from_zero=False)
    if len(ticks) <= _MAX_TICKS:
        panels[-1].set_xticks(ticks)
        panels[-1].set_xticks([], minor=True)
    canvas.legend(legend | others)
    canvas.caption = INTERVALS if any(y.interval for *_, y in values) else ""
    canvas.caption += gaps_caption([point for point in points if not point.estimate(x_name)])


def _keys_that_move(x_name: str, points: Sequence[PooledPoint]) -> list[str]:
    """The swept keys that change x when nothing else changes. A line runs along them."""
    xs = defaultdict(set)
    for point in points:
        for key in point.swept:
            xs[key, point.label_without(key)].add(point.value(x_name))
    moving = [key for (key, _), seen in xs.items() if len(seen) > 1]
    swept = list(dict.fromkeys(key for key, _ in xs))
    # In a study's cases, several keys change together.
    return list(dict.fromkeys(moving)) or [k for k in swept if _follows(k, x_name, points)] or swept


def _follows(key: str, x_name: str, points: Sequence[PooledPoint]) -> bool:
    """Whether the points that have one x all have one value of this key."""
    pairs = {(point.value(x_name), repr(point.swept.get(key))) for point in points}
    return len(pairs) == len({x for x, _ in pairs})


def _series(
    points: Sequence[PooledPoint], keys: Sequence[str], names: Sequence[str]
) -> dict[str, tuple[str, list[PooledPoint]]]:
    """By its label, each line's metric and points."""
    series: dict[str, tuple[str, list[PooledPoint]]] = {}
    titles = {
        name: metric.label for name, metric in zip(names, described(names, points), strict=True)
    }
    is_clear = len(set(titles.values())) == len(names)
    for point in points:
        for name in (name for name in names if gap_text(point) or point.estimate(name)):
            title = (titles[name] if is_clear else name) if len(names) > 1 else ""
            label = ", ".join(filter(None, [point.short_label(without=keys or ["arm"]), title]))
            series.setdefault(label, (name, []))[1].append(point)
    return series


def _draw_line(
    canvas: Canvas,
    axes: Axes,
    points: Sequence[PooledPoint],
    x_name: str,
    metric: str,
    style: int,
    all_heights: Sequence[float],
) -> Artist:
    """It breaks off at a point without a number."""
    color, marker = COLORS[style % len(COLORS)], MARKERS[style % len(MARKERS)]
    axes.plot(
        [p.value(x_name) for p in points], [p.value(metric) for p in points], color=color, lw=1.3
    )
    found = [(point, y) for point in points if (y := point.estimate(metric))]
    xs, ys = [point.value(x_name) for point, _ in found], [y for _, y in found]
    least, most = (-math.inf, math.inf)
    if min(all_heights) > 0:
        least, most = min(all_heights) / WHISKER_REACH**2, max(all_heights) * WHISKER_REACH
    axes.vlines(xs, [max(y.low, least) for y in ys], [min(y.high, most) for y in ys], color=color)
    urls = [canvas.hover(point.description) for point, _ in found]
    return axes.scatter(xs, [y.value for y in ys], 22, color, marker=marker, urls=urls, zorder=3)
