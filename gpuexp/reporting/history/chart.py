"""Lays out one series for the report's SVG. A history may have hundreds, so it is plain paths."""

import math
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

from gpuexp.analysis.history.changes import PointHistory
from gpuexp.reporting.history.summary import changed_text, size_text
from gpuexp.support.units import without_trailing_zeros

WIDTH, HEIGHT = 900, 130
# The axis spans at least this share of the value, or noise of nothing would look like trouble.
_LEAST_SPAN = 0.04
_MAX_DATES, _LABEL_WIDTH = 6, 52
_MAX_TITLED_RUNS = 120


@dataclass(frozen=True)
class Mark:
    x: float
    y: float
    # Under the pointer.
    title: str
    label: str = ""
    is_bad: bool = False


@dataclass(frozen=True)
class Chart:
    # SVG paths: a dot for each run that has no mark, and a line for each level.
    dots: str
    levels: str
    runs: list[Mark]
    odd_runs: list[Mark]
    changes: list[Mark]
    # By position, the text of each tick.
    x_ticks: dict[float, str]
    y_ticks: dict[float, str]


def chart_of(point: PointHistory) -> Chart:
    """The axis fits the ordinary runs. An odd one beyond it is drawn at the edge."""
    runs, levels, odd = point.series.runs, point.levels.each, set(point.levels.odd)
    ticks = _ticks([run.value for place, run in enumerate(runs) if place not in odd])
    low, high = ticks[0], ticks[-1]

    def x_of(place: float) -> float:
        return round(WIDTH * (place + 0.5) / len(runs), 1)

    def y_of(value: float) -> float:
        return round(HEIGHT * min(max((high - value) / (high - low), 0), 1), 1)

    def mark(place: int) -> Mark:
        run = runs[place]
        title = f"{run.sweep.name}: {point.metric.text(run.value, 4)}"
        return Mark(x_of(place), y_of(run.value), title)

    usual = [place for place in range(len(runs)) if place not in odd]
    titled, plain = (usual, []) if len(runs) <= _MAX_TITLED_RUNS else ([], usual)
    ends = [*(level.start for level in levels[1:]), len(runs)]
    changes, free_x = [], -math.inf
    for change in point.changes:
        x, size = x_of(change.after.start - 0.5), size_text(change.ratio)
        title = f"{change.sweep}: {size}. {changed_text(change)}"
        is_bad = point.is_worsening(change.before.value, change.after.value)
        changes.append(Mark(x, 0, title, size if x >= free_x else "", is_bad))
        free_x = x + _LABEL_WIDTH if x >= free_x else free_x
    dated = range(0, len(runs), math.ceil(len(runs) / _MAX_DATES))
    return Chart(
        "".join(f"M{x_of(place)} {y_of(runs[place].value)}h0" for place in plain),
        "".join(
            f"M{x_of(level.start - 0.5)} {y_of(level.value)}H{x_of(end - 0.5)}"
            for level, end in zip(levels, ends, strict=True)
        ),
        list(map(mark, titled)),
        list(map(mark, sorted(odd))),
        changes,
        {x_of(place): _when(point, place) for place in dated},
        {y_of(t): without_trailing_zeros(point.metric.text(t, 4)) if t else "0" for t in ticks},
    )


def _ticks(values: list[float]) -> list[float]:
    low, high = min(values), max(values)
    lacking = max(_LEAST_SPAN * (max(high, -low) or 1) - (high - low), 0)
    ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low - lacking / 2, high + lacking / 2)
    return [float(tick) if low < 0 else max(float(tick), 0.0) for tick in ticks]


def _when(point: PointHistory, place: int) -> str:
    """The date, or the time of day in a history of a few days."""
    runs = point.series.runs
    created = runs[place].created
    is_brief = len({run.created[:10] for run in runs}) < min(_MAX_DATES, len(runs))
    return created[5:16].replace("T", " ") if is_brief else created[:10]
