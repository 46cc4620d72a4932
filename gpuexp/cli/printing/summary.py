"""Prints a sweep: a line per point as it goes, then one table and what explains it."""

from collections.abc import Sequence
from datetime import timedelta

from rich.console import Console
from rich.text import Text

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.ranking import headline_metric, rank
from gpuexp.cli.printing.terminal import line_width, print_columns, print_table, width_of
from gpuexp.reporting.models import model_table
from gpuexp.reporting.notes import MAX_NOTES_PER_CODE, notes_by_code
from gpuexp.reporting.operators import Explanation, explanations_of
from gpuexp.reporting.table import summarize
from gpuexp.results.explained import OPERATORS
from gpuexp.results.folder.sweep import TABLE_FILE
from gpuexp.results.labels import short_key
from gpuexp.runner.progress import Progress
from gpuexp.support.units import format_seconds, significant

_MAX_ROWS, _BEST_ROWS = 150, 20
_MAX_EXPLAINED, _MAX_OPERATORS = 3, 10


def print_progress(console: Console, progress: Progress) -> None:
    record = progress.record
    result = format_seconds(record.metrics["time_s"]) if record.status == "ok" else record.status
    if record.display.get("lead") == "speedup" and record.status == "ok":
        result += f", {significant(record.metrics['speedup'])}× the reference's speed"
    repeat = f" #{record.repeat}" if record.config["repeats"] != 1 or record.repeat else ""
    line = f"[{progress.done}/{progress.total}] {record.point}{repeat}: {result}"
    if progress.done < progress.total:
        line += f", about {timedelta(seconds=round(progress.time_left_s))} left"
    console.print(line, style="dim", soft_wrap=True)


def print_summary(console: Console, sweep: LoadedSweep) -> None:
    if not (points := [point for point in sweep.pooled if point.finished]):
        return
    metric = headline_metric(points)
    best = rank(points, metric).points[:_BEST_ROWS] if len(points) > _MAX_ROWS else []
    summary = summarize(best or points, sweep.plan["swept_keys"], sweep.speedups)
    leading = summary.labels | summary.varying
    console.print("\n" + " · ".join(summary.shared), style="bold")
    trailing, room = summary.findings, line_width(console) - width_of(summary.metrics)
    if width_of(leading | trailing) > room:  # the notes below name each finding's points
        trailing = {}
    if width_of(leading) > room:
        keys = sweep.plan["swept_keys"]
        leading = {short_key(h, keys) if h in keys else h: cells for h, cells in leading.items()}
    print_columns(console, leading, summary.metrics, trailing)
    if best:
        console.print(f"The best {len(best)} of {len(points)} by {metric}. {TABLE_FILE} has all.")
    if models := model_table(best or points):
        print_table(console, models)
    _print_operators(console, explanations_of(points))

    if notes := notes_by_code(points):
        console.print()
    for code, entries in notes.items():
        for note in entries[:MAX_NOTES_PER_CODE]:
            text = "\n  ".join(note.messages)
            console.print(Text.assemble((code, "yellow"), f" ({note.points}): {text}"))
        if left := len(entries[MAX_NOTES_PER_CODE:]):
            console.print(Text.assemble((code, "yellow"), f": {left} more in {TABLE_FILE}"))


def _print_operators(console: Console, explanations: Sequence[Explanation]) -> None:
    for one in explanations[:_MAX_EXPLAINED]:
        console.print(f"\n{one.label}: {one.lead}" if explanations[1:] else f"\n{one.lead}")
        for sentence in one.groups:
            console.print(sentence)
        for table in one.brief_tables(_MAX_OPERATORS):
            print_table(console, table)
    if more := len(explanations[_MAX_EXPLAINED:]):
        console.print(f"The other {more} have their {OPERATORS}.csv, and are in the report.")
