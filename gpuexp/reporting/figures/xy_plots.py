"""Figures with a key or a metric on the x axis: lines, scatter plots, roofline and heat map."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gpuexp.analysis.points import Estimate, Points, PooledPoint, TooLittleDataError, grouped
from gpuexp.reporting.figures.canvas import (
    ALARM,
    COLOR_MAP,
    COLORS,
    INK,
    MARKERS,
    Canvas,
    set_up_axis,
    shortened,
    spans_decades,
)
from gpuexp.reporting.figures.choice import MAX_SERIES
from gpuexp.reporting.figures.values import (
    INTERVALS,
    WHISKER_REACH,
    Mark,
    by_unit,
    gap_text,
    gaps_caption,
    limit_of,
    marks_of,
    x_metric,
)
from gpuexp.reporting.study_tables import Pivot
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import describe
from gpuexp.studies.study import FigureSpec, key_label
from gpuexp.support.words import within_a_sentence

_MAX_TICKS = 10
_MAX_SIDE, _MAX_NUMBERED_COLUMNS, _MAX_LEVEL_TEXT = 40, 12, 70
# A point without numbers, its x, and the colour of its series.
_Gap = tuple[PooledPoint, float, str | None]
# The x and y of each point of a line.
_Line = list[tuple[float, Estimate | None, PooledPoint]]
# The axes for one unit, with the names of its metrics and their marks.
_Panel = tuple[Axes, list[str], list[Mark]]
_INTENSITY = Metric("Operations per byte")
_ROOFLINE_METRICS = ("tflops", "bytes", "peak_tflops", "peak_bandwidth_gb_s")
_GAP_MARKERS = {"out of memory": "X", "failed": "x", "timed out": "+"}
# As shares of the axes' height. Within the axes, a mark would be read as a value.
_FIRST_MARK, _MARK_STEP, _HIGHEST_MARK = 1.05, 0.05, 1.2


def draw_lines(canvas: Canvas, spec: FigureSpec, points: Points) -> None:
    marks, x_name = marks_of(spec, points), str(spec.x)
    drawn = {mark.point for mark in marks}
    placed = points.having(lambda p: p in drawn or (gap_text(p) and p.estimate(x_name)))
    keys = _keys_that_move(x_name, placed)
    for axes, names, own in _panels(canvas, spec, marks):
        series = _lines(placed, x_name, keys, names)
        heights, gaps = [mark.y.value for mark in own], []
        for label, line in series.items():
            color = canvas.style_of(label)[0] if len(series) > 1 else None
            gaps += [(point, x, color) for x, _, point in line if gap_text(point)]
            dots = _draw_line(canvas, axes, line, label, heights)
            if 1 < len(series) <= MAX_SERIES:
                canvas.legend[label] = dots
        _finish_panel(canvas, axes, [*map(points.metric, names)], own, gaps)
    canvas.caption = INTERVALS if any(mark.y.interval for mark in marks) else ""
    canvas.caption += gaps_caption([point for point in points if not point.estimate(x_name)])
    ticks = sorted({point.value(x_name) for point in placed})
    is_geometric = spans_decades(ticks, 4) and ticks[len(ticks) // 2] < 0.51 * ticks[-1]
    set_up_axis(axes, "x", [x_metric(spec, points)], ticks, is_geometric, from_zero=False)
    if len(ticks) <= _MAX_TICKS:
        axes.set_xticks(ticks)
        axes.set_xticks([], minor=True)


def _panels(canvas: Canvas, spec: FigureSpec, marks: list[Mark]) -> Iterator[_Panel]:
    """Stacks a panel for each unit. They share the x axis, which the last one shows."""
    units = by_unit(spec.y, marks)
    canvas.figure.set_figheight(max(canvas.figure.get_figheight(), 0.9 + 1.9 * len(units)))
    panels = canvas.figure.subplots(len(units), sharex=True, squeeze=False)[:, 0]
    for axes, names in zip(panels, units, strict=True):
        yield axes, names, [mark for mark in marks if mark.metric in names]


def _keys_that_move(x_name: str, points: Points) -> list[str]:
    """The swept keys that change x when nothing else changes. A line runs along them."""
    xs = grouped(((key, p.label_without(key)), p.value(x_name)) for p in points for key in p.swept)
    moving = [key for (key, _), seen in xs.items() if len(set(seen)) > 1]
    swept = points.swept_keys
    # In a study's cases, several keys change together.
    return list(dict.fromkeys(moving)) or [k for k in swept if _follows(k, x_name, points)] or swept


def _follows(key: str, x_name: str, points: Points) -> bool:
    """Whether the points that have one x all have one value of this key."""
    pairs = {(point.value(x_name), repr(point.swept.get(key))) for point in points}
    return len(pairs) == len({x for x, _ in pairs})


def _lines(points: Points, x: str, keys: Sequence[str], names: Sequence[str]) -> dict[str, _Line]:
    """By label, each sorted by x."""
    lines = defaultdict[str, _Line](list)
    titles = {name: points.metric(name).label for name in names}
    is_clear = len(set(titles.values())) == len(names)
    for point in points:
        for name in (name for name in names if gap_text(point) or point.estimate(name)):
            title = (titles[name] if is_clear else name) if len(names) > 1 else ""
            label = ", ".join(filter(None, [point.short_label(without=keys or ["arm"]), title]))
            lines[label].append((point.value(x), point.estimate(name), point))
    return {label: sorted(line, key=lambda dot: dot[0]) for label, line in lines.items()}


def _draw_line(
    canvas: Canvas, axes: Axes, line: _Line, label: str, all_heights: Sequence[float]
) -> Artist:
    """The line is broken at a point without a number."""
    color, marker = canvas.style_of(label)
    heights = [y.value if y else math.nan for _, y, _ in line]
    axes.plot([x for x, *_ in line], heights, color=color, lw=1.3)
    xs, ys = [x for x, y, _ in line if y], [y for _, y, _ in line if y]
    least, most = (-math.inf, math.inf)
    if min(all_heights) > 0:
        least, most = min(all_heights) / WHISKER_REACH**2, max(all_heights) * WHISKER_REACH
    axes.vlines(xs, [max(y.low, least) for y in ys], [min(y.high, most) for y in ys], color=color)
    urls = [canvas.hover(point.description) for _, y, point in line if y]
    return axes.scatter(xs, [y.value for y in ys], 22, color, marker=marker, urls=urls, zorder=3)


def draw_scatter(canvas: Canvas, spec: FigureSpec, points: Points) -> None:
    marks, x = marks_of(spec, points), x_metric(spec, points)
    gaps = [(p, p.value(x.name), None) for p in points if gap_text(p) and p.estimate(x.name)]
    for axes, names, own in _panels(canvas, spec, marks):
        _draw_marks(canvas, axes, spec, own, x)
        _finish_panel(canvas, axes, [*map(points.metric, names)], own, gaps)
    canvas.caption += gaps_caption([point for point in points if not point.estimate(x.name)])
    set_up_axis(axes, "x", [x], [*(mark.x for mark in marks), *(place for _, place, _ in gaps)])


def draw_roofline(canvas: Canvas, spec: FigureSpec, points: Points) -> None:
    marks, roofs = [], defaultdict(list)
    for point in points:
        if all(map(point.values, _ROOFLINE_METRICS)) and (y := point.estimate("tflops")):
            marks.append(Mark(point, "tflops", point.value("flops") / point.value("bytes"), y))
            peaks = point.value("peak_tflops"), point.value("peak_bandwidth_gb_s") / 1e3
            roofs[peaks].append(point.method["dtype_ran"] or "")
    if not marks:
        raise TooLittleDataError("No point has operations, bytes and both peaks.")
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
    heights = [*(mark.y.value for mark in marks), *(y for t, b in roofs for y in (t, left * b))]
    set_up_axis(axes, "y", [describe("tflops")], heights, log=True)
    canvas.caption = "Roofs are datasheet peaks. Bytes are the least that a step must move."
    canvas.caption += gaps_caption(points)


def _draw_marks(canvas: Canvas, axes: Axes, spec: FigureSpec, marks: list[Mark], x: Metric) -> None:
    colors = _metric_colors(canvas, axes, spec, marks) or _series_colors(canvas, spec, marks)
    by_marker = grouped(
        (_category(mark, spec.marker), (mark.x, mark.y.value, color, _hover_text(mark, x)))
        for mark, color in zip(marks, colors, strict=True)
    )
    for (name, members), marker in zip(by_marker.items(), cycle(MARKERS)):
        xs, ys, own_colors, texts = map(list, zip(*members, strict=True))
        dots = axes.scatter(xs, ys, 30, own_colors, marker=marker, zorder=3)
        dots.set(edgecolor="white", linewidth=0.4, urls=[*map(canvas.hover, texts)])
        if name and 1 < len(by_marker) <= len(MARKERS):
            canvas.legend[name] = Line2D([], [], color=INK, marker=marker, ls="", fillstyle="none")


def _category(mark: Mark, key: str | None) -> str:
    if key is None:
        return ""
    value, label = mark.point.settings.get(key), mark.point.worded(key, "")
    if label or value is None:
        return label
    short = mark.point.short_label(only=[key])
    return short.partition("=")[2] if isinstance(value, str) else short


def _metric_colors(canvas: Canvas, axes: Axes, spec: FigureSpec, marks: list[Mark]) -> list[Any]:
    """Also draws a colour bar. Empty unless `color` names a metric."""
    if not spec.color or not all(mark.point.values(spec.color) for mark in marks):
        return []
    values = [mark.point.value(spec.color) for mark in marks]
    scale = canvas.color_bar(axes, marks[0].point.metric(spec.color), values)
    return [COLOR_MAP(scale(value)) for value in values]


def _series_colors(canvas: Canvas, spec: FigureSpec, marks: list[Mark]) -> list[Any]:
    has_several_metrics, names = len({mark.metric for mark in marks}) > 1, []
    for mark in marks:
        parts = [_category(mark, spec.color)]
        if has_several_metrics:
            parts.append(within_a_sentence(mark.point.metric(mark.metric).label))
        names.append(", ".join(filter(None, parts)))
    colors = {name: canvas.style_of(name)[0] for name in names}
    if 1 < len(colors) <= len(COLORS):
        for name, color in colors.items():
            canvas.legend[name or "other"] = Line2D([], [], color=color, linewidth=6)
    return [colors[name] for name in names]


def _hover_text(mark: Mark, x: Metric) -> str:
    values = (x, mark.x), (mark.point.metric(mark.metric), mark.y.value)
    lines = (f"{metric.label}: {metric.text(value)}" for metric, value in values)
    return "\n".join([mark.point.description, *lines])


def _finish_panel(
    canvas: Canvas, axes: Axes, metrics: list[Metric], marks: list[Mark], gaps: Sequence[_Gap]
) -> None:
    """Draws the limits and the y axis, and marks the points without numbers above the axes."""
    limits = dict(filter(None, (limit_of(mark.point, mark.metric) for mark in marks)))
    for limit, label in limits.items():
        canvas.extra_legend[label] = axes.axhline(limit, color=INK, ls="--", lw=0.8)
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
    set_up_axis(axes, "y", metrics, [*(mark.y.value for mark in marks), *limits])


def draw_heatmap(canvas: Canvas, spec: FigureSpec, points: Points) -> None:
    values = [mark.y.value for mark in marks_of(spec, points)]
    grid = Pivot(points, spec.rows, spec.columns)
    if max(len(grid.rows), len(grid.columns)) > _MAX_SIDE:
        raise TooLittleDataError(f"It has over {_MAX_SIDE} rows or columns. Narrow 'where'.")
    metric = points.metric(spec.y[0])
    cells = [[grid.cells.get((row, column)) for column in grid.columns] for row in grid.rows]
    numbers = [[p.value(metric.name) if p else math.nan for p in row] for row in cells]
    canvas.figure.set_figheight(max(2.4, 1.2 + 0.3 * len(grid.rows)))
    axes = canvas.figure.subplots()
    scale = canvas.color_bar(axes, metric, values)
    axes.pcolormesh(numbers, norm=scale, cmap=COLOR_MAP, edgecolors="white", lw=0.5)
    for y, row in enumerate(cells if len(grid.columns) <= _MAX_NUMBERED_COLUMNS else []):
        for x, point in enumerate(row):
            if not math.isnan(value := numbers[y][x]):
                text = metric.text(value, with_unit=False)
                color = "black" if scale(value) > 0.6 else "white"
            elif point and point.finished and not point.records:
                text, color = point.status, ALARM
            else:
                continue
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=color)
    sides = (axes.xaxis, spec.columns, grid.columns), (axes.yaxis, spec.rows, grid.rows)
    labels = points[0].labels
    for axis, keys, headings in sides:
        ticks = [", ".join(one.label(labels) or one.text for one in each) for each in headings]
        axis.set_ticks([place + 0.5 for place in range(len(ticks))], list(map(shortened, ticks)))
        axis.set_label_text(", ".join(key_label(labels, key, keys) for key in keys))
    if sum(len(label.get_text()) + 2 for label in axes.get_xticklabels()) > _MAX_LEVEL_TEXT:
        axes.tick_params("x", labelrotation=90)
    axes.invert_yaxis()
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
