"""Prints a study's tables and claims, and any sweep's answer."""

from collections.abc import Sequence

from rich.console import Console
from rich.text import Text

from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.suite import are_kernels, suite_scores
from gpuexp.cli.printing.terminal import print_columns, print_table
from gpuexp.reporting.answer import answer_of
from gpuexp.reporting.study_tables import study_tables
from gpuexp.studies.study import Study

_MAX_ROWS = 30


def print_verdicts(console: Console, sweep: LoadedSweep) -> None:
    study, judgements = sweep.study, sweep.judgements
    answer = answer_of(sweep)
    if any(point.records for point in sweep.pooled):
        _print_tables(console, sweep)
    if study and judgements:
        _print_claims(console, study, judgements)
    elif _has_more_to_say(sweep):
        console.print()
    else:
        return
    if closing := " ".join([*answer.caveats, answer.tally]).strip():
        console.print(closing)
    for sentence in answer.sentences:
        console.print(sentence, style="bold")


def _has_more_to_say(sweep: LoadedSweep) -> bool:
    """Than the table has said."""
    points = sweep.pooled
    if sweep.tuned or suite_scores(points):
        return True
    return any(point.records for point in points) and (len(points) > 1 or are_kernels(points))


def _print_tables(console: Console, sweep: LoadedSweep) -> None:
    for one in study_tables(sweep.study, sweep.pooled):
        console.print(f"\n{one.title}", style="bold", end="")
        if one.table:
            print_table(console, one.table.head(_MAX_ROWS))
        else:
            console.print(f": {one.problem}")


def _print_claims(console: Console, study: Study, judgements: Sequence[Judgement]) -> None:
    labels = {
        "claim": [judgement.claim.name for judgement in judgements],
        "verdict": [judgement.verdict for judgement in judgements],
    }
    measured = {"measured": [judgement.measured_text or "-" for judgement in judgements]}
    expected = {"expected": [judgement.expected_text for judgement in judgements]}
    console.print(f"\n{study.question}", style="bold")
    print_columns(console, labels, measured, expected)
    console.print()
    for judgement in judgements:
        if judgement.verdict in ("fails", "inconclusive"):
            note = f" ({judgement.claim.name}): {judgement.reason}"
            console.print(Text.assemble((judgement.verdict, "yellow"), note))
