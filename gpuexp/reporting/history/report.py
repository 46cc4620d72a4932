"""Writes history.html: one file that needs no other."""

from pathlib import Path

from gpuexp.analysis.history.changes import History
from gpuexp.reporting.history import summary
from gpuexp.reporting.history.chart import HEIGHT, WIDTH, chart_of
from gpuexp.reporting.templates import TEMPLATES
from gpuexp.support.own_files import write_own_files

HISTORY_FILE = "history.html"
_MAX_CHARTS, _MAX_FACTS = 300, 30


def write_history_report(history: History, folder: Path) -> Path:
    points = [point for point in summary.worst_first(history) if point.series.runs[1:]]
    page = TEMPLATES.get_template("history/report.html.j2").render(
        title=f"History of {history.folder.resolve().name}",
        metric=history.metric,
        context=summary.context_of(history),
        headline=summary.headline(history),
        sentences=summary.sentences(history),
        caveats=summary.caveats(history),
        changes=summary.changes_table(history, _MAX_FACTS),
        charts=[(point, chart_of(point)) for point in points[:_MAX_CHARTS]],
        charts_left_out=len(points[_MAX_CHARTS:]),
        state_text=summary.state_text,
        width=WIDTH,
        height=HEIGHT,
        points=summary.points_table(history),
        skipped=list(map(summary.skipped_sentence, history.skipped)),
    )
    # A night's page takes the place of the last, also where that is older than the list of files.
    write_own_files(folder, {HISTORY_FILE: page}, is_own=_is_history_page)
    return folder / HISTORY_FILE


def _is_history_page(path: Path) -> bool:
    content = path.read_bytes()
    return b"<title>History of " in content and b'<div class="answer" id="answer">' in content
