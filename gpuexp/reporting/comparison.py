"""The tables and sentences of a comparison, for the terminal and for Markdown."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from gpuexp.analysis.comparing.baseline import Speedup, Speedups
from gpuexp.analysis.comparing.change import TIME
from gpuexp.analysis.comparing.compare import Comparison, Pair
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.reporting.answer import doubts
from gpuexp.reporting.cells import Table
from gpuexp.reporting.markdown import bullets, document, folded, inline, table_markdown
from gpuexp.reporting.sweep_answer import baseline_answer
from gpuexp.reporting.table import speedup_interval_text, speedup_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.selection import selection_text

MAX_LISTED = 50
_WORST_FIRST = ("slower", "worse", "inconclusive", "faster", "better", "same")


def pairs_table(pairs: Sequence[Pair], metric: Metric = TIME) -> Table:
    numbers = {
        "A": ["-" if p.value_a is None else metric.text(p.value_a, 4) for p in pairs],
        "B": ["-" if p.value_b is None else metric.text(p.value_b, 4) for p in pairs],
        "B / A": ["-" if pair.ratio is None else f"{pair.ratio:.3f}" for pair in pairs],
        "95% interval": list(map(_interval_text, pairs)),
    }
    labels, verdicts = {"point": [p.point for p in pairs]}, {"B is": [p.verdict for p in pairs]}
    caption = "" if metric is TIME else f"By {metric.name}, of which {metric.better} is better."
    return Table("", labels, numbers, verdicts, caption)


def speedups_table(each: Sequence[Speedup], metric: Metric = TIME) -> Table:
    if metric is not TIME:
        table = pairs_table([one.pair for one in each], metric)
        return replace(table, caption=f"{table.caption} A is the baseline.")
    numbers = {
        "baseline": [one.baseline.metric_text(one.metric) for one in each],
        "this point": [one.point.metric_text(one.metric) for one in each],
        "speed-up": list(map(speedup_text, each)),
        "95% interval": list(map(speedup_interval_text, each)),
    }
    labels = {"point": [one.point.short_label() for one in each]}
    return Table("", labels, numbers, {"it is": [one.pair.verdict for one in each]})


def ends_text(interval: list[float] | None) -> str:
    return " to ".join(f"{end:.3f}" for end in interval or ())


def _interval_text(pair: Pair) -> str:
    text = ends_text(pair.interval)
    return f"({text})" if text and pair.lacks_repeats else text or "-"


def tally(pairs: Sequence[Pair]) -> str:
    counts = Counter(pair.verdict for pair in pairs)
    return ", ".join(f"{count} {verdict}" for verdict, count in counts.items())


def reasons(pairs: Sequence[Pair]) -> list[str]:
    """For the verdicts that the table does not explain."""
    undecided = dict.fromkeys(p.reason for p in pairs if p.verdict == "inconclusive")
    lines = [f"inconclusive: {reason}" for reason in undecided]
    by_wait = [pair for pair in pairs if pair.is_decided_by_wait][:MAX_LISTED]
    lines += [f"{pair.verdict} ({pair.point}): {pair.reason}" for pair in by_wait]
    if any(pair.lacks_repeats and pair.interval for pair in pairs):
        lines.append("An interval in brackets covers only the noise within a process.")
    return lines


def doubts_by_side(a: LoadedSweep, b: LoadedSweep) -> list[str]:
    return [f"{side}: {doubt}" for side, sweep in (("A", a), ("B", b)) for doubt in doubts(sweep)]


def without_baseline(speedups: Speedups) -> list[str]:
    return [
        f"{one.point}: it has several baselines. Add --baseline {one.differs_in[0]}=VALUE."
        if one.differs_in
        else f"{one.point}: no baseline agrees with its other swept keys."
        for one in speedups.unmatched[:MAX_LISTED]
    ]


def drift_sentence(drift: float) -> str:
    return (
        f"All ratios moved together, to about {drift:.3f}. Unless your change reaches every "
        "point, the machine may have drifted between the sweeps. Run A again: if it has moved "
        "too, so has the machine."
    )


def _rank(pair: Pair) -> tuple[bool, int, float]:
    """Rows that are cut off must be the least urgent."""
    return not (pair.broke or pair.invalid), _WORST_FIRST.index(pair.verdict), -(pair.ratio or 0)


def comparison_markdown(a: LoadedSweep, b: LoadedSweep, comparison: Comparison) -> str:
    pairs, matching = sorted(comparison.pairs, key=_rank), comparison.matching
    heading = tally(pairs) or "no point of A has a partner in B"
    if broken := sum(pair.broke for pair in pairs):
        heading += f" ({broken} broke in B)"
    damaged = [point.problem for sweep in (a, b) for point in sweep.damaged]
    sides = {"A": matching.only_in_a, "B": matching.only_in_b}
    differences = [f"{name}: {old} → {new}" for name, (old, new) in comparison.differences.items()]
    return document(
        f"### gpuexp compare: {heading}",
        inline(f"A is {a.path.name}, and B is {b.path.name}."),
        table_markdown(pairs_table(pairs, comparison.metric)) if pairs else "",
        bullets([*damaged, *doubts_by_side(a, b), *reasons(pairs)]),
        drift_sentence(comparison.drift) if comparison.drift else "",
        bullets([f"Only in {side}: {one.point}" for side, only in sides.items() for one in only]),
        folded("The environments differ", bullets(differences)) if differences else "",
    )


def speedups_markdown(sweep: LoadedSweep, speedups: Speedups) -> str:
    each = sorted(speedups.each, key=lambda one: _rank(one.pair))
    pairs, damaged = [one.pair for one in each], [point.problem for point in sweep.damaged]
    return document(
        f"### gpuexp compare: {tally(pairs) or 'no point has a baseline'}",
        inline(f"In {sweep.path.name}, over {selection_text(speedups.selection)}."),
        inline(" ".join(baseline_answer(speedups))),
        table_markdown(speedups_table(each, speedups.metric)) if each else "",
        bullets([*damaged, *doubts(sweep), *reasons(pairs), *without_baseline(speedups)]),
    )
