"""Prints estimates, led by the choice, and draws their cost against their latency."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from gpuexp.analysis.points import grouped
from gpuexp.errors import ConfigError
from gpuexp.estimating.choice import is_sure, ranked, rate_of
from gpuexp.estimating.estimates import DATASHEET, Estimate
from gpuexp.reporting.blocks import Block, Columns, Line, Table, cells_of, time_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.support.units import format_bytes, format_seconds, significant
from gpuexp.support.words import listed

_MAX_KINDS = 5
_ANSWERS = {True: "yes", False: "NO", None: "?"}


def answer_blocks(estimates: Sequence[Estimate], targets: Mapping[str, float]) -> Iterator[Block]:
    """The rows are in the order of the choice."""
    best = ranked(estimates)
    yield from _choice(estimates, best, targets)
    per = (best or estimates)[0].per
    rows = best + sorted(
        (one for one in estimates if not one.meets_targets), key=rate_of, reverse=True
    )
    labels: Columns[Estimate] = {"card": lambda one: _card(one) + "*" * (one.rates == DATASHEET)}
    if len({one.point for one in rows}) > 1:
        labels["point"] = lambda one: one.point.replace("shape.", "").replace("workload.", "")
    numbers: Columns[Estimate] = {
        "measured": lambda one: time_text(one.measured_s),
        "time": lambda one: time_text(one.time_s),
        "range": _range,
        f"{per}/s": lambda one: f"{rate_of(one):,.0f}" if one.per == per != "steps" else "-",
        "$/million": lambda one: significant(d) if (d := one.dollars_per_million) else "-",
        "memory": lambda one: format_bytes(size) if (size := one.peak_memory_bytes) else "-",
    }
    trailing: Columns[Estimate] = {
        "fits": lambda one: _ANSWERS[one.fits],
        "bound": lambda one: one.bound or "",
    }
    yield from ("", Table("", *(cells_of(rows, part) for part in (labels, numbers, trailing))), "")
    if any(one.rates == DATASHEET for one in rows):
        yield "* The card has only a datasheet for this work, so its range is wider."
    for note, subjects in grouped((note, one) for one in rows for note in one.notes).items():
        yield f"{_subject(subjects, rows)}{note}"
    yield "These are estimates, not measurements. A range should hold nine times in ten."


def _choice(
    estimates: Sequence[Estimate], best: Sequence[Estimate], targets: Mapping[str, float]
) -> Iterator[Block]:
    goal = "fits and meets the target" if targets else "fits"
    if not best:
        fitting = [one for one in estimates if one.time_s and one.fits is not False]
        nearest = min(fitting, key=lambda one: one.time_s or 0, default=None)
        rest = f" The quickest that fits is {_text(nearest)}." if nearest else ""
        is_known = all(one.meets_targets is False for one in estimates)
        yield Line(f"Nothing {goal}." if is_known else f"Nothing is known that {goal}.", rest=rest)
        return
    first = best[0]
    superlative = "cheapest" if first.dollars_per_million else "fastest"
    yield Line(f"The {superlative} that {goal}: {_text(first)}." if estimates[1:] else _text(first))
    if not is_sure(first, targets):
        sure = next((one for one in best if is_sure(one, targets)), None)
        other = f"The first whose whole range meets it: {_text(sure)}" if sure else "So may any"
        yield f"By its range it may miss the target. {other}."
    kinds_s = sorted(first.kinds_s.items(), key=lambda item: -item[1])[:_MAX_KINDS]
    shares = [(kind.replace("_", " "), s / sum(first.kinds_s.values())) for kind, s in kinds_s]
    yield f"Its GPU's time: {', '.join(f'{kind} {s:.0%}' for kind, s in shares if s >= 0.005)}."


def _text(one: Estimate) -> str:
    cards = f"{one.cards} × {one.on}" if one.cards > 1 else one.on
    dollars = one.dollars_per_million
    cost = f", for ${significant(dollars)} a million {one.per}" if dollars else ""
    return f"{cards} at {one.point}, in {time_text(one.time_s)} ({_range(one)}){cost}"


def _card(one: Estimate) -> str:
    name = one.on.removeprefix("GeForce ").removeprefix("Tesla ")
    return name.replace(" Blackwell", "").removesuffix(" Edition").replace("Q Workstation", "Q")


def _range(one: Estimate) -> str:
    if not (one.low_s and one.high_s):
        return f"over {format_seconds(one.low_s, 2)}" if one.low_s else "-"
    low, high = (format_seconds(end_s, 2) for end_s in (one.low_s, one.high_s))
    return f"{low.split()[0] if low.split()[1] == high.split()[1] else low} to {high}"


def _subject(some: Sequence[Estimate], rows: Sequence[Estimate]) -> str:
    """Names the cards and the points that a note is about, unless it is about all."""
    cards, points = ([*dict.fromkeys(map(get, some))] for get in (_card, lambda one: one.point))
    parts = [listed(points, 3)] if len(points) < len({one.point for one in rows}) else []
    parts += [listed(cards, 6)] if len(cards) < len({one.on for one in rows}) else []
    return f"{' on '.join(parts)}: " if parts else ""


def draw_cost(estimates: Sequence[Estimate], targets: Mapping[str, float], path: Path) -> bool:
    """Draws what fits and has a price, if anything does."""
    priced = [one for one in estimates if one.dollars_per_million and one.fits is not False]
    if not priced:
        return False
    if path.suffix.lower() != ".svg":
        raise ConfigError(f"--figure {path}: the figure is an SVG, so end its name in .svg.")
    from gpuexp.reporting.figures.canvas import ALARM, new_canvas, set_up_axis  # slow to import

    with new_canvas("estimate") as canvas:
        axes, times_s, costs = canvas.figure.subplots(), [], []
        for card, own in grouped((_card(one), one) for one in priced).items():
            color, marker = canvas.style_of(card)
            points = sorted(
                (e.time_s or 0, e.dollars_per_million or 0, e.low_s, e.high_s) for e in own
            )
            x, y, low_s, high_s = zip(*points, strict=True)
            axes.hlines(y, low_s, high_s, color=color, alpha=0.35)
            [canvas.legend[card]] = axes.plot(x, y, color=color, marker=marker)
            times_s, costs = [*times_s, *low_s, *high_s], [*costs, *y]
        if most_s := targets.get("time_s"):
            canvas.extra_legend["target"] = axes.axvline(most_s, color=ALARM, linestyle="--")
        cost = Metric("cost", title=f"Dollars per million {priced[0].per}")
        set_up_axis(axes, "x", [Metric("time_s", unit="s", title="Time per step")], times_s, True)
        set_up_axis(axes, "y", [cost], costs, True)
        canvas.draw_legend()
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(canvas.svg(), encoding="utf-8")
        except OSError as error:
            raise ConfigError(f"Cannot write {path}: {error.strerror}. Change --figure.") from error
    return True
