"""A heat map: one metric over the values of two keys or more."""

import math
from collections.abc import Sequence
from functools import partial

from matplotlib.colors import LogNorm, Normalize

from gpuexp.analysis.points import PooledPoint, TooLittleDataError
from gpuexp.reporting.figures.canvas import ALARM, Canvas, shortened, spans_decades
from gpuexp.reporting.figures.values import described, values_of
from gpuexp.reporting.study_tables import pivot
from gpuexp.studies.study import FigureSpec, key_label, value_label

_MAX_SIDE, _MAX_NUMBERED_COLUMNS, _MAX_LEVEL_TEXT = 40, 12, 70


def draw_heatmap(canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint]) -> None:
    values = [y.value for *_, y in values_of(spec, points)]
    grid = pivot(points, spec.rows, spec.columns)
    if max(len(grid.rows), len(grid.columns)) > _MAX_SIDE:
        raise TooLittleDataError(f"It has over {_MAX_SIDE} rows or columns. Narrow 'where'.")
    [metric] = described(spec.y, points)
    cells = [[grid.cells.get((row, column)) for column in grid.columns] for row in grid.rows]
    numbers = [[p.value(metric.name) if p else math.nan for p in row] for row in cells]
    scale = (LogNorm if spans_decades(values) else Normalize)(min(values), max(values))
    canvas.figure.set_figheight(max(2.4, 1.2 + 0.3 * len(grid.rows)))
    axes = canvas.figure.subplots()
    mesh = axes.pcolormesh(numbers, norm=scale, cmap="viridis", edgecolors="white", lw=0.5)
    canvas.color_bar(mesh, axes, [metric])
    for y, row in enumerate(cells if len(grid.columns) <= _MAX_NUMBERED_COLUMNS else []):
        for x, point in enumerate(row):
            if not math.isnan(value := numbers[y][x]):
                text = metric.text(value, with_unit=False)
                color = "black" if scale(value) > 0.6 else "white"
            elif point and point.finished and not point.records:
                text, color = point.finished[0].record.status, ALARM
            else:
                continue
            axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", color=color)
    sides = (axes.xaxis, spec.columns, grid.columns), (axes.yaxis, spec.rows, grid.rows)
    labels = points[0].labels
    for axis, keys, headings in sides:
        ticks = [", ".join(map(partial(value_label, labels), keys, one)) for one in headings]
        axis.set_ticks([place + 0.5 for place in range(len(ticks))], list(map(shortened, ticks)))
        axis.set_label_text(", ".join(key_label(labels, key, keys) for key in keys))
    if sum(len(label.get_text()) + 2 for label in axes.get_xticklabels()) > _MAX_LEVEL_TEXT:
        axes.tick_params("x", labelrotation=90)
    axes.invert_yaxis()
    axes.grid(False)
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
