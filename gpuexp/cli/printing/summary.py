"""What the terminal shows of a sweep: its table and notes, and its claims and answer."""

from collections.abc import Iterator

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import Points, grouped
from gpuexp.analysis.ranking import headline_metric, rank
from gpuexp.analysis.suite import are_kernels, suite_scores
from gpuexp.cli.printing.terminal import line_width, make_console, width_of
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.blocks import Block, Line, Table, first_few
from gpuexp.reporting.notes import MAX_NOTES_PER_CODE, notes_by_code
from gpuexp.reporting.operator_tables import explanations_of
from gpuexp.reporting.study_tables import study_tables
from gpuexp.reporting.sweep_table import model_table, rank_table, summarize
from gpuexp.results.folder.sweep import TABLE_FILE
from gpuexp.results.labels import short_key
from gpuexp.results.tables import OPERATORS
from gpuexp.support.units import counted

_MAX_ROWS, _BEST_ROWS = 150, 20
_MAX_EXPLAINED, _MAX_OPERATORS = 3, 10
_MAX_STUDY_ROWS = 30


def summary_blocks(sweep: LoadedSweep) -> Iterator[Block]:
    """The table of the points, and what explains it."""
    if not (points := sweep.pooled.having(lambda point: point.finished)):
        return
    metric = headline_metric(points)
    best = Points(rank(points, metric).points[:_BEST_ROWS] if len(points) > _MAX_ROWS else [])
    summary = summarize(best or points, sweep.plan["swept_keys"], sweep.speedups)
    leading = summary.labels
    trailing, room = summary.trailing, line_width(make_console()) - width_of(summary.numbers)
    if width_of(leading | trailing) > room:  # the notes below name each finding's points
        trailing = {}
    if width_of(leading) > room:
        keys = sweep.plan["swept_keys"]
        leading = {short_key(h, keys) if h in keys else h: cells for h, cells in leading.items()}
    yield from ("", Line(summary.title), Table("", leading, summary.numbers, trailing))
    if best:
        yield f"The best {len(best)} of {len(points)} by {metric}. {TABLE_FILE} has all."
    yield from ("", model_table(best or points) or "")
    if ranks := rank_table(best or points):
        yield from ("", ranks.head(_MAX_ROWS))
    explanations = explanations_of(points)
    for one in explanations[:_MAX_EXPLAINED]:
        yield from ("", f"{one.label}: {one.lead}" if explanations[1:] else one.lead, *one.groups)
        for table in one.brief_tables(_MAX_OPERATORS):
            yield from ("", table)
    if more := len(explanations[_MAX_EXPLAINED:]):
        yield f"The other {more} have their {OPERATORS}.csv, and are in the report."
    if clean := sum(bool(point.method.get("sanitizer")) for point in points):
        yield f"compute-sanitizer found no memory error and no race in {counted(clean, 'point')}."
    yield ""
    for code, notes in notes_by_code(points).items():
        texts = [f" ({note.points}): " + "\n  ".join(note.messages) for note in notes]
        for text in first_few(texts, MAX_NOTES_PER_CODE, f": {{}} more in {TABLE_FILE}"):
            yield Line(code, "yellow", text)


def verdict_blocks(sweep: LoadedSweep) -> Iterator[Block]:
    """A study's tables and claims, and the answer unless it would only repeat one table row."""
    study, judgements, points = sweep.study, sweep.judgements, sweep.pooled
    is_measured = bool(points.records)
    for one in study_tables(study, points) if is_measured else ():
        yield from ("", Line(one.title, rest=one.problem and f": {one.problem}"))
        yield one.table.head(_MAX_STUDY_ROWS) if one.table else ""
    is_comparison = is_measured and (len(points) > 1 or are_kernels(points))
    if study and judgements:
        labels = {
            "claim": [j.claim.name for j in judgements],
            "verdict": [j.verdict for j in judgements],
        }
        measured = {"measured": [j.measured_text or "-" for j in judgements]}
        expected = {"expected": [j.expected_text for j in judgements]}
        yield from ("", Line(study.question), Table("", labels, measured, expected), "")
        open_claims = (j for j in judgements if j.verdict in ("fails", "inconclusive"))
        alike = grouped(((j.verdict, j.reason), j.claim.name) for j in open_claims)
        for (verdict, reason), names in alike.items():
            yield Line(verdict, "yellow", f" ({', '.join(names)}): {reason}")
    elif is_comparison or sweep.tuned or suite_scores(points):
        yield ""
    else:
        return
    answer = answer_of(sweep)
    if closing := " ".join([*answer.caveats, answer.tally]).strip():
        yield closing
    yield from map(Line, answer.sentences)
