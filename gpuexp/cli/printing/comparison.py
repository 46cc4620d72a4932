"""Prints the comparison of two sweeps, or of one with its baseline."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import replace

from rich.console import Console

from gpuexp.analysis.comparing.baseline import Speedups
from gpuexp.analysis.comparing.change import Change
from gpuexp.analysis.comparing.compare import Comparison, Pair
from gpuexp.analysis.comparing.matching import Unmatched
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.cli.printing.terminal import print_columns, print_table
from gpuexp.reporting.answer import doubts
from gpuexp.reporting.cells import name_text, time_text
from gpuexp.reporting.comparison import (
    MAX_LISTED,
    doubts_by_side,
    drift_sentence,
    ends_text,
    pairs_table,
    reasons,
    speedups_table,
    tally,
    without_baseline,
)
from gpuexp.reporting.sweep_answer import baseline_answer
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.selection import selection_text

_MAX_EXPLAINED = 5


def print_speedups(console: Console, sweep: SweepFolder, speedups: Speedups) -> None:
    console.print(
        f"Sweep: {sweep.path}\nBaseline: {selection_text(speedups.selection)}", soft_wrap=True
    )
    if each := speedups.each:
        print_table(console, speedups_table(each, speedups.metric))
        _print_reasons(console, [one.pair for one in each])
        _print_operators(console, [one.pair for one in each], ("baseline", "this point"))
    print_without_baseline(console, speedups)
    console.print()
    for sentence in baseline_answer(speedups):
        console.print(sentence, style="bold")
    print_doubts(console, doubts(LoadedSweep.of(sweep)))


def print_without_baseline(console: Console, speedups: Speedups) -> None:
    for line in without_baseline(speedups):
        console.print(line, soft_wrap=True)


def _print_reasons(console: Console, pairs: Sequence[Pair]) -> None:
    console.print(f"\n{tally(pairs)}")
    for line in reasons(pairs):
        console.print(line)


def print_comparison(
    console: Console, a: SweepFolder, b: SweepFolder, comparison: Comparison
) -> None:
    console.print(f"A: {a.path}\nB: {b.path}", soft_wrap=True)
    if pairs := comparison.pairs:
        print_table(console, pairs_table(pairs, comparison.metric))
        _print_reasons(console, pairs)
        _print_operators(console, pairs, ("A", "B"))
    waits = [(pair.point, pair.caller_wait) for pair in pairs if pair.caller_wait]
    _print_changes(console, "caller waits", describe("call_time_s"), waits)
    for metric in comparison.metrics:
        changes = [(p.point, p.metrics[metric.name]) for p in pairs if metric.name in p.metrics]
        _print_changes(console, metric.name, metric, changes)
    print_context(console, comparison)
    print_doubts(console, doubts_by_side(LoadedSweep.of(a), LoadedSweep.of(b)))


def print_doubts(console: Console, sentences: Sequence[str]) -> None:
    for sentence in sentences:
        console.print(sentence, style="yellow", soft_wrap=True)


def _print_operators(console: Console, pairs: Sequence[Pair], headings: tuple[str, str]) -> None:
    """For the pairs that have changed the most."""
    changed = [p for p in pairs if p.operators and p.ratio and p.verdict != "same"]
    changed.sort(key=lambda pair: -abs(math.log(pair.ratio or 1)))
    for pair in changed[:_MAX_EXPLAINED]:
        rows = pair.operators
        numbers = {
            headings[0]: [time_text(row.time_a_s or None) for row in rows],
            headings[1]: [time_text(row.time_b_s or None) for row in rows],
            "change": [f"{'-+'[row.change_s > 0]}{time_text(abs(row.change_s))}" for row in rows],
        }
        labels = {"operator": [name_text(row.operator.removeprefix("aten::")) for row in rows]}
        console.print(f"\nWhat changed at {pair.point}:", soft_wrap=True)
        print_columns(console, labels, numbers, {})


def _print_changes(
    console: Console, heading: str, metric: Metric, by_point: Sequence[tuple[str, Change]]
) -> None:
    """A table for a metric other than the time."""
    if not by_point:
        return
    changes = [change for _, change in by_point]
    numbers = {
        "A": [replace(metric, unit=change.unit).text(change.a, 4) for change in changes],
        "B": [replace(metric, unit=change.unit).text(change.b, 4) for change in changes],
        "B / A": [f"{change.ratio:.3f}" if change.ratio else "-" for change in changes],
        "95% interval": [ends_text(change.interval) or "-" for change in changes],
    }
    labels = {heading: [point for point, _ in by_point]}
    verdicts = {"B is": [change.verdict for change in changes]}
    console.print()
    print_columns(console, labels, numbers, verdicts)


def print_context(console: Console, comparison: Comparison) -> None:
    if not comparison.pairs:
        console.print("\nNo point of A has a partner in B.")
    if comparison.drift:
        console.print(f"\n{drift_sentence(comparison.drift)}")
    _print_unmatched(console, "A", comparison.matching.only_in_a)
    _print_unmatched(console, "B", comparison.matching.only_in_b)
    same = not comparison.differences
    console.print(f"\nThe environments {'are the same.' if same else 'differ:'}")
    for name, (in_a, in_b) in comparison.differences.items():
        console.print(f"  {name}: {in_a} → {in_b}", soft_wrap=True)


def _print_unmatched(console: Console, side: str, points: Sequence[Unmatched]) -> None:
    if points:
        console.print(f"\nOnly in {side}:")
    for point in points[:MAX_LISTED]:
        keys = shlex.quote(",".join(point.differs_in))
        hint = f" (the nearest would match with --ignore {keys})" if point.differs_in else ""
        console.print(f"  {point.point}{hint}", soft_wrap=True)
    if points[MAX_LISTED:]:
        console.print(f"  and {len(points) - MAX_LISTED} more")
