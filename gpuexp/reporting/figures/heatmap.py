"""A heat map: one metric over the values of two keys or more."""

import math

from gpuexp.analysis.points import Points, TooLittleDataError
from gpuexp.reporting.figures.canvas import ALARM, COLOR_MAP, Canvas, shortened
from gpuexp.reporting.figures.values import marks_of
from gpuexp.reporting.study_tables import Pivot
from gpuexp.studies.study import FigureSpec, key_label

_MAX_SIDE, _MAX_NUMBERED_COLUMNS, _MAX_LEVEL_TEXT = 40, 12, 70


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
