"""Prints the outcome of `gpuexp check`: the verdict, then each failure, then the rest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from gpuexp.analysis.judging.judgement import Judgement
from gpuexp.analysis.judging.yardsticks import DATASHEET_SOURCE
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.printing.terminal import print_columns
from gpuexp.reporting.answer import departures, overall_text, tally
from gpuexp.support.words import listed

_MAX_CASES = 4


def checks_as_json(judgements: Sequence[Judgement]) -> list[dict[str, Any]]:
    return [
        {
            "check": j.claim.name,
            "verdict": j.verdict,
            "measured": j.measured and j.measured.value,
            "expected": j.expected_text,
            "reason": " ".join([j.reason, *_advice(j).values()]).strip(),
        }
        for j in judgements
    ]


def _advice(judgement: Judgement) -> dict[str, str]:
    texts = {"Likely cause": judgement.cause_text, "What to do": judgement.fix_text}
    return {title: text for title, text in texts.items() if text and judgement.verdict == "fails"}


def print_health(console: Console, sweep: LoadedSweep) -> None:
    by_verdict = defaultdict(list)
    for judgement in sweep.judgements:
        by_verdict[judgement.verdict].append(judgement)
    _print_lead(console, sweep, "bold red" if by_verdict["fails"] else "bold")
    for judgement in sorted(by_verdict["fails"], key=lambda j: bool(j.follows_from)):
        _print_failure(console, judgement)
    _print_by_reason(console, "Could not be checked", by_verdict["inconclusive"])
    if passed := by_verdict["holds"]:
        console.print("\nPassed, each with its least favourable figure:", style="bold")
        names = {"check": [j.claim.name for j in passed]}
        measured = {"measured": [j.measured_text for j in passed]}
        expected = {"expected": [j.expected_text for j in passed]}
        print_columns(console, names, measured, expected)
    _print_by_reason(console, "Not for this machine", by_verdict["not_applicable"])


def _print_lead(console: Console, sweep: LoadedSweep, style: str) -> None:
    study, judgements = sweep.study, sweep.judgements
    assert study
    devices = [point.device for point in sweep.pooled if point.device]
    cards = Counter({one.get("uuid"): one["name"] for one in devices}.values())
    names = listed([name if n == 1 else f"{n} × {name}" for name, n in cards.items()])
    console.print(overall_text(study, judgements) or study.question, style=style)
    console.print(f"{names}. {tally(judgements, 'check')}")
    if any(j.yardstick and j.yardstick.source == DATASHEET_SOURCE for j in judgements):
        console.print(
            "The atlas lacks some of this card's rates. Those were held to wider bounds, from its "
            "datasheet, which can show a fault and cannot rule one out. For exact bounds, run "
            "'gpuexp check' and then 'gpuexp atlas outputs' on such a card that you trust."
        )
    for caveat in departures(study):
        console.print(caveat)


def _print_failure(console: Console, judgement: Judgement) -> None:
    console.print(
        Text.assemble(("\nFailed", "bold red"), f" ({judgement.claim.name}): {judgement.statement}")
    )
    failed = [case for case in judgement.cases if case.verdict == "fails"]
    lines = [f"{case.point}: {_figures(judgement.of_case(case))}" for case in failed[:_MAX_CASES]]
    if more := failed[_MAX_CASES:]:
        lines.append(f"{len(more)} more fail too.")
    if not failed:
        has_figure = judgement.measured and judgement.claim.kind != "runs"
        lines.append(_figures(judgement) if has_figure else judgement.reason)
    lines += (f"{title}: {text}" for title, text in _advice(judgement).items())
    _print_indented(console, lines)


def _figures(judgement: Judgement) -> str:
    return f"measured {judgement.measured_text}, expected {judgement.expected_text}"


def _print_by_reason(console: Console, title: str, judgements: Sequence[Judgement]) -> None:
    names = defaultdict(list)
    for judgement in judgements:
        figures = f"({_figures(judgement)}) " if judgement.measured else ""
        names[figures + judgement.reason].append(judgement.claim.name)
    if names:
        console.print(f"\n{title}:", style="bold")
        _print_indented(console, [f"{', '.join(each)}: {why}" for why, each in names.items()])


def _print_indented(console: Console, lines: Sequence[str]) -> None:
    for line in lines:
        console.print(Padding(Text(line), (0, 0, 0, 2), expand=False))
