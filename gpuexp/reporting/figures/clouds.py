"""Scatter plots and the roofline: a mark for each point, by colour and marker."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.lines import Line2D

from gpuexp.analysis.points import PooledPoint
from gpuexp.reporting.figures.canvas import (
    COLORS,
    INK,
    MARKERS,
    Canvas,
    NothingToDrawError,
    set_up_axis,
    spans_decades,
)
from gpuexp.reporting.figures.gaps import gap_text, gaps_caption, mark_gaps
from gpuexp.reporting.figures.values import (
    by_unit,
    described,
    draw_limits,
    stacked_panels,
    values_of,
    x_metric,
)
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.layout import FigureSpec
from gpuexp.support.words import within_a_sentence

_INTENSITY = Metric("Operations per byte")
_ROOFLINE_METRICS = ("tflops", "bytes", "peak_tflops", "peak_bandwidth_gb_s")


@dataclass(frozen=True)
class _Mark:
    point: PooledPoint
    metric: str
    x: float
    y: float


def draw_scatter(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    values, x_name = values_of(spec, points), str(spec.x)
    gaps = [(p, p.value(x_name), None) for p in points if gap_text(p) and p.estimate(x_name)]
    units, legend, others = by_unit(spec.y, values), dict[str, Artist](), dict[str, Artist]()
    panels, colors, x = stacked_panels(canvas, len(units)), dict[str, str](), x_metric(spec, points)
    for axes, names in zip(panels, units, strict=True):
        own = [value for value in values if value[1] in names]
        marks = [_Mark(point, metric, point.value(x_name), y.value) for point, metric, y in own]
        legend |= _draw_marks(canvas, axes, spec, marks, x, colors)
        limit_entries, limits = draw_limits(axes, own)
        others |= limit_entries | mark_gaps(canvas, axes, gaps)
        set_up_axis(axes, "y", described(names, points), [*(mark.y for mark in marks), *limits])
    xs = [*(point.value(x_name) for point, *_ in values), *(place for _, place, _ in gaps)]
    set_up_axis(panels[-1], "x", [x], xs)
    canvas.legend(legend | others)
    canvas.caption = gaps_caption([point for point in points if not point.estimate(x_name)])


def draw_roofline(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    usable = [point for point in points if all(map(point.values, _ROOFLINE_METRICS))]
    if not usable:
        raise NothingToDrawError("No point has operations, bytes and both peaks.")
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
    legend = _draw_marks(canvas, axes, spec, marks, _INTENSITY, {})
    axes.margins(x=0, y=0.1)
    set_up_axis(axes, "x", [_INTENSITY], [left, right], log=True)
    heights = [*(mark.y for mark in marks), *(y for t, b in roofs for y in (t, left * b))]
    set_up_axis(axes, "y", [describe("tflops")], heights, log=True)
    canvas.legend(legend)
    canvas.caption = "Roofs are datasheet peaks. Bytes are the least that a step must move."
    canvas.caption += gaps_caption(points)


def _draw_marks(
    canvas: Canvas,
    axes: Axes,
    spec: FigureSpec,
    marks: list[_Mark],
    x: Metric,
    hues: dict[str, str],
) -> dict[str, Artist]:
    """Returns the legend's entries. `hues` keeps each series' colour for the next panel."""
    legend: dict[str, Artist] = {}
    colors = _shades(canvas, axes, spec, marks) or _hues(spec, marks, legend, hues)
    by_marker = defaultdict(list)
    for mark, color in zip(marks, colors, strict=True):
        by_marker[_category(mark, spec.marker)].append((mark, color))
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
            legend[name] = Line2D([], [], color=INK, marker=marker, linestyle="", fillstyle="none")
    return legend


def _category(mark: _Mark, key: str | None) -> str:
    if key is None:
        return ""
    value, label = mark.point.settings.get(key), mark.point.worded(key, "")
    if label or value is None:
        return label
    short = mark.point.short_label(only=[key])
    return short.partition("=")[2] if isinstance(value, str) else short


def _shades(canvas: Canvas, axes: Axes, spec: FigureSpec, marks: list[_Mark]) -> list[Any]:
    """A colour bar, if the colour is a metric."""
    if not spec.color or not all(mark.point.values(spec.color) for mark in marks):
        return []
    values = [mark.point.value(spec.color) for mark in marks]
    scale = LogNorm if spans_decades(values) else Normalize
    shades = ScalarMappable(scale(min(values), max(values)), "viridis")
    canvas.color_bar(shades, axes, described([spec.color], [mark.point for mark in marks]))
    return list(map(tuple, shades.to_rgba(numpy.array(values))))


def _hues(
    spec: FigureSpec, marks: list[_Mark], legend: dict[str, Artist], colors: dict[str, str]
) -> list[Any]:
    has_several_metrics, names = len({mark.metric for mark in marks}) > 1, []
    for mark in marks:
        parts = [_category(mark, spec.color)]
        if has_several_metrics:
            parts.append(within_a_sentence(describe(mark.metric, mark.point.records).label))
        names.append(", ".join(filter(None, parts)))
    for name in names:
        colors.setdefault(name, COLORS[len(colors) % len(COLORS)])
    if 1 < len(set(names)) <= len(COLORS):
        for name in names:
            legend[name or "other"] = Line2D([], [], color=colors[name], linewidth=6)
    return [colors[name] for name in names]


def _hover_text(mark: _Mark, x: Metric) -> str:
    values = zip([x, *described([mark.metric], [mark.point])], (mark.x, mark.y), strict=True)
    lines = (f"{metric.label}: {metric.text(value)}" for metric, value in values)
    return "\n".join([mark.point.description, *lines])
