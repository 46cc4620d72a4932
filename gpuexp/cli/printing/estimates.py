"""Prints estimates, led by the choice, and draws their cost against their latency."""

import re
from collections.abc import Iterator, Mapping, Sequence

from gpuexp.analysis.points import grouped
from gpuexp.estimating.choice import is_sure
from gpuexp.estimating.estimates import Estimate
from gpuexp.reporting.blocks import Block, Columns, Line, Table, cells_of, time_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.support.units import format_bytes, format_seconds, significant
from gpuexp.support.words import listed
from gpuexp.workloads.lookup import built_in_workloads

_LEAST_SHARE, _MAX_CHOICES = 0.05, 3
_TRAILING: Columns[Estimate] = {
    "fits": lambda one: {True: "yes", False: "NO", None: "?"}[one.fits],
    "bound": lambda one: one.bound or "",
}


def answer_blocks(
    rankings: Sequence[list[Estimate]], targets: Mapping[str, float]
) -> Iterator[Block]:
    rows = [one for ranking in rankings for one in ranking]
    for ranking in rankings if len(rankings) <= _MAX_CHOICES else ():
        yield from _choice(ranking, targets)
    labels: Columns[Estimate] = {"card": lambda one: _card(one) + "*" * one.has_only_datasheet}
    if len({one.point for one in rows}) > 1:
        labels["point"] = _point
    unit = rows[0].unit
    numbers: Columns[Estimate] = {
        "time": lambda one: time_text(one.time_s),
        "range": _range,
        f"{unit}/s": lambda one: significant(one.rate) if one.unit == unit != "steps" else "-",
        "$/million": lambda one: significant(d) if (d := one.dollars_per_million) else "-",
        "memory": lambda one: format_bytes(size) if (size := one.peak_memory_bytes) else "-",
    }
    table = Table("", cells_of(rows, labels), cells_of(rows, numbers), cells_of(rows, _TRAILING))
    yield from ("", table, "")
    if any(one.has_only_datasheet for one in rows):
        yield "* The card has only a datasheet for this work, so its range is wider."
    totals = len(set(map(_card, rows))), len({one.point for one in rows})
    for note, some in grouped((note, one) for one in rows for note in one.notes).items():
        names = [dict.fromkeys(map(name, some)) for name in (_card, _point)]
        parts = [
            listed([*own]) for own, total in zip(names, totals, strict=True) if len(own) < total
        ]
        yield f"{' at '.join(parts)}: {note}" if parts else note
    yield "These are estimates, not measurements. A range should hold nine times in ten."


def _choice(rows: Sequence[Estimate], targets: Mapping[str, float]) -> Iterator[Block]:
    first, goal = rows[0], "fits and meets the target" if targets else "fits"
    if not first.meets_targets:
        fitting = sorted((e.time_s, _text(e)) for e in rows if e.time_s and e.fits is not False)
        rest = f" The quickest that fits: {fitting[0][1]}." if fitting else ""
        is_known = all(one.meets_targets is False for one in rows)
        yield Line(f"Nothing {goal}." if is_known else f"Nothing is known that {goal}.", rest=rest)
        return
    superlative = "cheapest" if first.dollars_per_million else "fastest"
    goal = goal if first.fits else goal.replace("fits", "may fit")
    tied = [one for one in rows if one.meets_targets and one.rate == first.rate]
    if first.bound == "host" and not first.dollars_per_million and len({e.on for e in tied}) > 1:
        yield Line(
            f"The host sets the time, so {len(tied)} are equally fast, from {_card(first)} down to "
            f"{_text(tied[-1])}."
        )
    else:
        lead = f"The {superlative} that {goal}: " if rows[1:] else ""
        yield Line(f"{lead}{_text(first)}.")
    if not is_sure(first, targets):
        sure = [_text(one) for one in rows if one.meets_targets and is_sure(one, targets)]
        yield f"Its range reaches past the target. Safely within it: {sure[0] if sure else 'none'}."
    shares = sorted((s / sum(first.kinds_s.values()), kind) for kind, s in first.kinds_s.items())
    largest = [f"{kind} {share:.0%}" for share, kind in shares[::-1] if share >= _LEAST_SHARE]
    yield f"Most of its GPU's time: {', '.join(largest).replace('_', ' ')}."


def _text(one: Estimate) -> str:
    cards = f"{one.cards} × {one.on}" if one.cards > 1 else one.on
    # A sweep's only point has its workload's name, which says nothing here.
    point = f" at {one.point}" * (f"workload/{one.point}" not in built_in_workloads())
    cost = f", ${significant(d)} a million {one.unit}" if (d := one.dollars_per_million) else ""
    return f"{cards}{point}, {time_text(one.time_s)} a step ({_range(one)}){cost}"


def _point(one: Estimate) -> str:
    return re.sub(r"(shape|workload)\.", "", one.point)


def _card(one: Estimate) -> str:
    return re.sub(r"GeForce |Tesla | Blackwell|(?<=Max-Q) Workstation| Edition", "", one.on)


def _range(one: Estimate) -> str:
    low, high = (format_seconds(end_s or 0, 2) for end_s in (one.low_s, one.high_s))
    if not one.high_s:
        return f"over {low}" if one.low_s else "-"
    return f"{low.removesuffix(high[high.index(' ') :])} to {high}"


def cost_figure(estimates: Sequence[Estimate], most_s: float | None) -> str:
    from gpuexp.reporting.figures.canvas import ALARM, new_canvas, set_up_axis  # slow to import

    rows = sorted((e.time_s, e.dollars_per_million, e.low_s, e.high_s, _card(e)) for e in estimates)
    with new_canvas("estimate") as canvas:
        axes = canvas.figure.subplots()
        for card, own in grouped((row[-1], row[:-1]) for row in rows).items():
            (color, marker), (x, y, low_s, high_s) = canvas.style_of(card), zip(*own, strict=True)
            axes.hlines(y, low_s, high_s, color=color, alpha=0.35)
            [canvas.legend[card]] = axes.plot(x, y, color=color, marker=marker)
        if most_s:
            canvas.extra_legend["target"] = axes.axvline(most_s, color=ALARM, linestyle="--")
        cost = Metric("cost", title=f"Dollars per million {estimates[0].unit}")
        set_up_axis(
            axes, "x", [Metric("time", unit="s", title="Time per step")], axes.get_xlim(), True
        )
        set_up_axis(axes, "y", [cost], axes.get_ylim(), True)
        canvas.draw_legend()
        return canvas.svg()
