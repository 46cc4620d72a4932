"""Writes history.html, one self-contained file with a chart for each series."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element

from gpuexp.analysis.history.changes import History, PointHistory
from gpuexp.reporting.blocks import printable
from gpuexp.reporting.history import summary
from gpuexp.reporting.html_pages import TEMPLATES, chart, mark, round_ticks
from gpuexp.support.files import write_own_files
from gpuexp.support.units import without_trailing_zeros

HISTORY_FILE = "history.html"
_MAX_CHARTS, _MAX_FACTS, _MAX_DATES, _MAX_RUNS_WITH_TOOLTIPS = 300, 30, 6, 120
_WIDTH, _HEIGHT, _LABEL_WIDTH = 900, 130, 52
# The y axis spans at least this share of the value, so that tiny noise does not look large.
_MIN_SPAN = 0.04
_LEVEL_COLOR, _OUTLIER_COLOR, _RUN_COLOR = "#0072B2", "#E69F00", "#56B4E9"
_RED, _GREEN = "#B2182B", "#007a59"


def write_history_report(history: History, folder: Path) -> Path:
    points = [point for point in summary.worst_first(history) if point.series.runs[1:]]
    page = TEMPLATES.get_template("history/report.html.j2").render(
        title=f"History of {history.folder.resolve().name}",
        history=history,
        summary=summary,
        changes=summary.changes_table(history, _MAX_FACTS),
        charts=[(point, _chart(point)) for point in points[:_MAX_CHARTS]],
        charts_left_out=len(points[_MAX_CHARTS:]),
    )
    # An earlier history page is replaced even if the folder's list of gpuexp's files lacks it.
    write_own_files(folder, {HISTORY_FILE: page}, is_own=_is_history_page)
    return folder / HISTORY_FILE


def _is_history_page(path: Path) -> bool:
    content = path.read_bytes()
    return b"<title>History of " in content and b'<div class="answer" id="answer">' in content


def _chart(point: PointHistory) -> str:
    """The y axis fits the ordinary runs. An outlier beyond it is drawn at the edge."""
    runs, levels, outliers = point.series.runs, point.levels.each, point.levels.outliers
    usual = [index for index in range(len(runs)) if index not in outliers]
    low, high = (pick(runs[index].value for index in usual) for pick in (min, max))
    padding = max(_MIN_SPAN * (max(high, -low) or 1) - (high - low), 0) / 2
    ticks = round_ticks(low - padding, high + padding, 4)
    ticks = ticks if low < 0 else [max(tick, 0.0) for tick in ticks]

    def x_of(index: float) -> float:
        return round(_WIDTH * (index + 0.5) / len(runs), 1)

    def y_of(value: float) -> float:
        return round(_HEIGHT * min(max((ticks[-1] - value) / (ticks[-1] - ticks[0]), 0), 1), 1)

    def circle(index: int, **style: object) -> Element:
        run = runs[index]
        tooltip = printable(f"{run.sweep.name}: {point.metric.text(run.value, 4)}")
        return mark("circle", "", tooltip, cx=x_of(index), cy=y_of(run.value), **style)

    if len(runs) <= _MAX_RUNS_WITH_TOOLTIPS:
        marks = [circle(index, r=3, fill=_RUN_COLOR) for index in usual]
    else:
        dots = "".join(f"M{x_of(index)} {y_of(runs[index].value)}h0" for index in usual)
        marks = [mark("path", d=dots, stroke=_RUN_COLOR, stroke_width=3, stroke_linecap="round")]
    for level, end in zip(levels, [*(one.start for one in levels[1:]), len(runs)], strict=True):
        line = f"M{x_of(level.start - 0.5)} {y_of(level.value)}H{x_of(end - 0.5)}"
        marks.append(mark("path", d=line, stroke=_LEVEL_COLOR, stroke_width=2))
    for index in outliers:
        marks.append(circle(index, r=3.5, fill="#fff", stroke=_OUTLIER_COLOR, stroke_width=2))
    free_x = -math.inf
    for change in point.changes:
        x, size = x_of(change.after.start - 0.5), summary.size_text(change.ratio)
        color = _RED if point.is_worsening(change.before.value, change.after.value) else _GREEN
        tip = printable(f"{change.sweep}: {size}. Changed: {summary.changed_text(change)}")
        line = f"M{x} -4V{_HEIGHT}"
        marks.append(mark("path", "", tip, d=line, stroke=color, stroke_dasharray="4 3"))
        if x >= free_x:  # labels must not overlap
            marks.append(mark("text", size, tip, x=x, y=-9, fill=color, text_anchor="middle"))
            free_x = x + _LABEL_WIDTH
    # A history of a few days shows the time of day too.
    is_brief = len({run.created[:10] for run in runs}) < min(_MAX_DATES, len(runs))
    dates = {
        x_of(index): runs[index].created[slice(5, 16) if is_brief else slice(10)].replace("T", " ")
        for index in range(0, len(runs), math.ceil(len(runs) / _MAX_DATES))
    }
    values = {y_of(t): without_trailing_zeros(point.metric.text(t, 4)) if t else "0" for t in ticks}
    return chart(printable(point.name), marks, (_WIDTH, _HEIGHT), dates, values)
