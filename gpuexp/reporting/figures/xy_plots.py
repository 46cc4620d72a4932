"""Figures with a key or a metric on the x axis: lines, scatter plots and the roofline."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from gpuexp.analysis.points import PooledPoint, TooLittleDataError, grouped
from gpuexp.reporting.figures.canvas import (
    ALARM,
    COLORS,
    INK,
    MARKERS,
    Canvas,
    set_up_axis,
    spans_decades,
)
from gpuexp.reporting.figures.choice import MAX_SERIES
from gpuexp.reporting.figures.values import (
    INTERVALS,
    WHISKER_REACH,
    Value,
    by_unit,
    described,
    gap_text,
    gaps_caption,
    limit_of,
    values_of,
    x_metric,
)
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import describe
from gpuexp.studies.study import FigureSpec
from gpuexp.support.words import within_a_sentence

_MAX_TICKS = 10
# A point without numbers, its x, and the colour of its series.
_Gap = tuple[PooledPoint, float, str | None]
_INTENSITY = Metric("Operations per byte")
_ROOFLINE_METRICS = ("tflops", "bytes", "peak_tflops", "peak_bandwidth_gb_s")
_GAP_MARKERS = {"out of memory": "X", "failed": "x", "timed out": "+"}
# As shares of the axes' height. Within the axes, a mark would be read as a value.
_FIRST_MARK, _MARK_STEP, _HIGHEST_MARK = 1.05, 0.05, 1.2


def draw_lines(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    values, x_name = values_of(spec, points), str(spec.x)
    placed = [
        p for p in points if p.estimate(x_name) and (gap_text(p) or any(map(p.estimate, spec.y)))
    ]
    keys = _keys_that_move(x_name, placed)

    def draw(axes: Axes, names: list[str], own: list[Value]) -> list[_Gap]:
        series, heights, gaps = _series(placed, keys, names), [y.value for *_, y in own], []
        for label, (metric, members) in series.items():
            members = sorted(members, key=lambda point: point.value(x_name))
            marks = _draw_line(canvas, axes, members, x_name, metric, label, heights)
            color = canvas.style_of(label)[0] if len(series) > 1 else None
            gaps += [(p, p.value(x_name), color) for p in members if gap_text(p)]
            if 1 < len(series) <= MAX_SERIES:
                canvas.legend[label] = marks
        return gaps

    canvas.caption = INTERVALS if any(y.interval for *_, y in values) else ""
    bottom = _draw_panels(canvas, spec, points, values, draw)
    ticks = sorted({point.value(x_name) for point in placed})
    is_geometric = spans_decades(ticks, 4) and ticks[len(ticks) // 2] < 0.51 * ticks[-1]
    set_up_axis(bottom, "x", [x_metric(spec, points)], ticks, is_geometric, from_zero=False)
    if len(ticks) <= _MAX_TICKS:
        bottom.set_xticks(ticks)
        bottom.set_xticks([], minor=True)


def _draw_panels(
    canvas: Canvas,
    spec: FigureSpec,
    points: Sequence[PooledPoint],
    values: list[Value],
    draw: Callable[[Axes, list[str], list[Value]], Sequence[_Gap]],
) -> Axes:
    """Stacks a panel for each unit, which `draw` fills with its metrics. Returns the lowest."""
    units = by_unit(spec.y, values)
    canvas.figure.set_figheight(max(canvas.figure.get_figheight(), 0.9 + 1.9 * len(units)))
    panels: list[Axes] = [*canvas.figure.subplots(len(units), sharex=True, squeeze=False)[:, 0]]
    for axes, names in zip(panels, units, strict=True):
        own = [value for value in values if value[1] in names]
        gaps = draw(axes, names, own)
        limits = dict(filter(None, (limit_of(point, name) for point, name, _ in own)))
        for height, label in limits.items():
            canvas.extra_legend[label] = axes.axhline(height, color=INK, ls="--", lw=0.8)
        _mark_gaps(canvas, axes, gaps)
        set_up_axis(axes, "y", described(names, points), [*(y.value for *_, y in own), *limits])
    canvas.caption += gaps_caption([point for point in points if not point.estimate(str(spec.x))])
    return panels[-1]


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
    """Each line's metric and points, by its label."""
    series: dict[str, tuple[str, list[PooledPoint]]] = {}
    titles = {metric.name: metric.label for metric in described(names, points)}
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
    label: str,
    all_heights: Sequence[float],
) -> Artist:
    """The line is broken at a point without a number."""
    color, marker = canvas.style_of(label)
    heights = [point.value(metric) for point in points]
    axes.plot([point.value(x_name) for point in points], heights, color=color, lw=1.3)
    found = [(point, y) for point in points if (y := point.estimate(metric))]
    xs, ys = [point.value(x_name) for point, _ in found], [y for _, y in found]
    least, most = (-math.inf, math.inf)
    if min(all_heights) > 0:
        least, most = min(all_heights) / WHISKER_REACH**2, max(all_heights) * WHISKER_REACH
    axes.vlines(xs, [max(y.low, least) for y in ys], [min(y.high, most) for y in ys], color=color)
    urls = [canvas.hover(point.description) for point, _ in found]
    return axes.scatter(xs, [y.value for y in ys], 22, color, marker=marker, urls=urls, zorder=3)


@dataclass(frozen=True)
class _Mark:
    point: PooledPoint
    metric: str
    x: float
    y: float


def draw_scatter(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    values, x_name = values_of(spec, points), str(spec.x)
    gaps = [(p, p.value(x_name), None) for p in points if gap_text(p) and p.estimate(x_name)]
    x = x_metric(spec, points)

    def draw(axes: Axes, _: list[str], own: list[Value]) -> Sequence[_Gap]:
        marks = [_Mark(point, metric, point.value(x_name), y.value) for point, metric, y in own]
        _draw_marks(canvas, axes, spec, marks, x)
        return gaps

    xs = [*(point.value(x_name) for point, *_ in values), *(place for _, place, _ in gaps)]
    set_up_axis(_draw_panels(canvas, spec, points, values, draw), "x", [x], xs)


def draw_roofline(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    usable = [point for point in points if all(map(point.values, _ROOFLINE_METRICS))]
    if not usable:
        raise TooLittleDataError("No point has operations, bytes and both peaks.")
    marks = [
        _Mark(p, "tflops", p.value("flops") / p.value("bytes"), p.value("tflops")) for p in usable
    ]
    roofs = defaultdict(list)
    for point in usable:
        peaks = point.value("peak_tflops"), point.value("peak_bandwidth_gb_s") / 1e3
        roofs[peaks].append(point.records[0].method["dtype_ran"] or "")
    ridges = [tflops / tb_s for tflops, tb_s in roofs]
    reach = [*(mark.x for mark in marks), *ridges]
    left, right = min(reach) / 4, max(reach) * 4
    axes = canvas.figure.add_subplot()
    for ((tflops, tb_s), dtypes), ridge in zip(roofs.items(), ridges, strict=True):
        axes.plot([left, ridge, right], [left * tb_s, tflops, tflops], color=INK, linewidth=0.9)
        label = f"{', '.join(dict.fromkeys(dtypes))} peak"
        axes.text(1.01, tflops, label, transform=axes.get_yaxis_transform(), va="center")
    _draw_marks(canvas, axes, spec, marks, _INTENSITY)
    axes.margins(x=0, y=0.1)
    set_up_axis(axes, "x", [_INTENSITY], [left, right], log=True)
    heights = [*(mark.y for mark in marks), *(y for t, b in roofs for y in (t, left * b))]
    set_up_axis(axes, "y", [describe("tflops")], heights, log=True)
    canvas.caption = "Roofs are datasheet peaks. Bytes are the least that a step must move."
    canvas.caption += gaps_caption(points)


def _draw_marks(
    canvas: Canvas, axes: Axes, spec: FigureSpec, marks: list[_Mark], x: Metric
) -> None:
    colors = _metric_colors(canvas, axes, spec, marks) or _series_colors(canvas, spec, marks)
    colored = zip(marks, colors, strict=True)
    by_marker = grouped((_category(mark, spec.marker), (mark, color)) for mark, color in colored)
    for number, (name, members) in enumerate(by_marker.items()):
        group, group_colors = zip(*members, strict=True)
        marker = MARKERS[number % len(MARKERS)]
        axes.scatter(
            [mark.x for mark in group],
            [mark.y for mark in group],
            30,
            list(group_colors),
            marker=marker,
            edgecolors="white",
            linewidths=0.4,
            urls=[canvas.hover(_hover_text(mark, x)) for mark in group],
            zorder=3,
        )
        if name and 1 < len(by_marker) <= len(MARKERS):
            canvas.legend[name] = Line2D([], [], color=INK, marker=marker, ls="", fillstyle="none")


def _category(mark: _Mark, key: str | None) -> str:
    if key is None:
        return ""
    value, label = mark.point.settings.get(key), mark.point.worded(key, "")
    if label or value is None:
        return label
    short = mark.point.short_label(only=[key])
    return short.partition("=")[2] if isinstance(value, str) else short


def _metric_colors(canvas: Canvas, axes: Axes, spec: FigureSpec, marks: list[_Mark]) -> list[Any]:
    """Also draws a colour bar. Empty unless `color` names a metric."""
    if not spec.color or not all(mark.point.values(spec.color) for mark in marks):
        return []
    values = [mark.point.value(spec.color) for mark in marks]
    scale = LogNorm if spans_decades(values) else Normalize
    shades = ScalarMappable(scale(min(values), max(values)), "viridis")
    canvas.color_bar(shades, axes, described([spec.color], [mark.point for mark in marks]))
    return list(map(tuple, shades.to_rgba(numpy.array(values))))


def _series_colors(canvas: Canvas, spec: FigureSpec, marks: list[_Mark]) -> list[Any]:
    has_several_metrics, names = len({mark.metric for mark in marks}) > 1, []
    for mark in marks:
        parts = [_category(mark, spec.color)]
        if has_several_metrics:
            parts.append(within_a_sentence(describe(mark.metric, mark.point.records).label))
        names.append(", ".join(filter(None, parts)))
    colors = {name: canvas.style_of(name)[0] for name in names}
    if 1 < len(colors) <= len(COLORS):
        for name, color in colors.items():
            canvas.legend[name or "other"] = Line2D([], [], color=color, linewidth=6)
    return [colors[name] for name in names]


def _hover_text(mark: _Mark, x: Metric) -> str:
    values = zip([x, *described([mark.metric], [mark.point])], (mark.x, mark.y), strict=True)
    lines = (f"{metric.label}: {metric.text(value)}" for metric, value in values)
    return "\n".join([mark.point.description, *lines])


def _mark_gaps(canvas: Canvas, axes: Axes, gaps: Sequence[_Gap]) -> None:
    """Marks the points without numbers above the axes."""
    stacked = Counter[float]()
    for point, x, color in gaps:
        why = str(gap_text(point))
        marker = _GAP_MARKERS.get(why, "v")
        height = min(_FIRST_MARK + _MARK_STEP * stacked[x], _HIGHEST_MARK)
        stacked[x] += 1
        url = canvas.hover(f"{point.label}: {why}")
        place = axes.get_xaxis_transform()
        axes.plot(
            x, height, marker, color=color or ALARM, ms=6, transform=place, url=url, clip_on=False
        )
        axes.axvline(x, color=ALARM, linestyle=":", linewidth=0.6)
        canvas.extra_legend[why] = Line2D([], [], color=ALARM, marker=marker, linestyle="")
