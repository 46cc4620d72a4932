"""Figures with a row for each point: values, speed-ups and errors. Also a suite's fast_p."""

from collections.abc import Callable, Iterator, Sequence

import numpy
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gpuexp.analysis.comparing.baseline import Speedup
from gpuexp.analysis.comparing.pairs import side_of_ratio
from gpuexp.analysis.points import Estimate, Points, PooledPoint, TooLittleDataError
from gpuexp.analysis.suite import SuiteScore
from gpuexp.reporting.figures.canvas import ALARM, COLORS, INK, Canvas, row_pitch, set_up_axis
from gpuexp.reporting.figures.choice import MAX_BARS
from gpuexp.reporting.figures.values import (
    INTERVALS,
    WHISKER_REACH,
    by_unit,
    gap_text,
    limit_of,
    marks_of,
)
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.metric import SHARE, Metric
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from gpuexp.studies.claim import Claim
from gpuexp.studies.study import FigureSpec, TableSpec

# The parts of a study that can hold a published figure.
Source = Claim | TableSpec
_SPEEDUP = Metric("Speed-up")
_ERROR = Metric("Relative error")
_THRESHOLD, _SHARE = Metric("p"), Metric("Correct, and over p times as fast", unit=SHARE)


def draw_bars(canvas: Canvas, spec: FigureSpec, points: Points, sources: Sequence[Source]) -> None:
    marks = marks_of(spec, points)
    canvas.caption = INTERVALS if any(mark.y.interval for mark in marks) else ""
    units = by_unit(spec.y, marks)
    per_point = max(map(len, units))
    rows = [p for p in points if gap_text(p) or any(map(p.estimate, spec.y))]
    shown, pitch = canvas.first(rows, max(1, MAX_BARS // per_point)), row_pitch(per_point)
    panels = canvas.rows([point.short_label() for point in shown], len(units), per_point)
    for axes, names in zip(panels, units, strict=True):
        widths = [mark.y.value for mark in marks if mark.metric in names]
        largest = max(widths)
        for number, point in enumerate(shown):
            _note_gap(axes, number * pitch + (per_point - 1) / 2, gap_text(point))
            for place, metric in enumerate(names):
                if (y := point.estimate(metric)) is None:
                    continue
                row = number * pitch + place + (per_point - len(names)) / 2
                series = _series(spec, point, metric if len(names) > 1 else None)
                color = canvas.style_of(series)[0]
                text = point.metric(metric).text(y.value, with_unit=False)
                text += " (invalid)" if point.flaw(metric) else ""
                bar = _draw_bar(axes, row, y, largest, color, text, canvas.hover(point.description))
                if len(names) > 1 or (spec.color and spec.color not in ("arm", *point.swept)):
                    canvas.legend[series] = bar
                canvas.extra_legend.update(_mark_references(axes, row, point, metric, sources))
        set_up_axis(axes, "x", [*map(points.metric, names)], widths, log=False)


def draw_speedups(canvas: Canvas, each: Sequence[tuple[PooledPoint, Speedup]]) -> None:
    canvas.caption = f"The dashed line is the baseline. {INTERVALS}"
    rows = [
        (p, one.factor, "invalid" if p.flaw() else f"baseline {gap_text(one.a) or 'invalid'}")
        for p, one in canvas.first(each, MAX_BARS)
    ]
    _draw_factors(canvas, rows, DEFAULT_THRESHOLD)


def draw_kernel_speedups(canvas: Canvas, points: Points) -> None:
    canvas.caption = f"The dashed line is the reference. {INTERVALS}"
    factors = {point: point.estimate("speedup") if point.is_sound else None for point in points}
    shown = _largest(canvas, points, lambda p: y.value if (y := factors[p]) else 0, "gain the most")
    rows = [(p, factors[p], "failed in one process" if p.failures else "invalid") for p in shown]
    _draw_factors(canvas, rows, threshold=0)


def _draw_factors(
    canvas: Canvas, rows: Sequence[tuple[PooledPoint, Estimate | None, str]], threshold: float
) -> None:
    """A row holds a point, its speed-up, and why it has none even if it was measured."""
    [axes] = canvas.rows([point.short_label() for point, *_ in rows])
    factors = [1.0, *(y.value for _, y, _ in rows if y)]
    colors = {"higher": COLORS[0], "lower": COLORS[1]}
    for row, (point, y, why) in enumerate(rows):
        if y is None:
            _note_gap(axes, row, gap_text(point) or why)
        else:
            color = colors.get(side_of_ratio(y.low, y.high, threshold), COLORS[6])
            text, url = f"{y.value:.2f}×", canvas.hover(point.description)
            _draw_bar(axes, row, y, max(factors), color, text, url)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    set_up_axis(axes, "x", [_SPEEDUP], factors, log=False)


def _draw_bar(
    axes: Axes, row: float, y: Estimate, largest: float, color: str, text: str, url: str
) -> Artist:
    bar: Artist = axes.barh(row, y.value, 0.75, color=color, url=url)[0]
    high = min(y.high, WHISKER_REACH * largest) if largest > 0 else y.high
    axes.plot([y.low, high], [row, row], color=INK, linewidth=1)
    if high < y.high:
        axes.plot(high, row, ">", color=INK, ms=3)
    axes.text(1.01, row, text, transform=axes.get_yaxis_transform(), va="center", weight="bold")
    return bar


def _note_gap(axes: Axes, row: float, why: str | None) -> None:
    if why:
        place = axes.get_yaxis_transform()
        axes.text(0.01, row, f"× {why}", transform=place, va="center", color=ALARM)


def _mark_references(
    axes: Axes, row: float, point: PooledPoint, metric: str, sources: Sequence[Source]
) -> Iterator[tuple[str, Artist]]:
    """Marks the peak and the published values, and yields the legend's entries."""
    if limit := limit_of(point, metric):
        yield limit[1], axes.plot(limit[0], row, "|", color=INK, ms=13, mew=1.6)[0]
    for source in sources:
        if point.is_in(source.where) and isinstance(x := _published(source, point, metric), float):
            yield "published", axes.plot(x, row, "D", color="white", mec="black", ms=5)[0]


def _published(source: Source, point: PooledPoint, metric: str) -> float | str | None:
    if isinstance(source, Claim):
        return source.published if source.kind == "value" and source.metric == metric else None
    place = [point.setting(key) for key in (*source.rows, *source.columns)]
    return source.published_at(place) if source.values[0] == metric else None


def _series(spec: FigureSpec, point: PooledPoint, metric: str | None) -> str:
    parts = [point.metric(metric).label] if metric else []
    if spec.color:
        parts.append(point.worded(spec.color, "") or value_text(point.settings.get(spec.color)))
    return ", ".join(parts)


def _largest(
    canvas: Canvas, points: Points, key: Callable[[PooledPoint], float], which: str
) -> list[PooledPoint]:
    """They keep their order if all of them fit."""
    ordered = sorted(points, key=key, reverse=True) if points[MAX_BARS:] else points
    return canvas.first(ordered, MAX_BARS, which)


def _share_of_tolerance(point: PooledPoint) -> float:
    return point.value("rel_error") / limit if (limit := point.method.get("tolerance")) else 0


def draw_errors(canvas: Canvas, points: Points) -> None:
    canvas.caption = "On the problem's own inputs. An error of zero has no mark."
    shown = _largest(canvas, points.measured, _share_of_tolerance, "are nearest to their limit")
    series = {
        "candidate": [p.shown_value("rel_error") for p in shown],
        "reference": [p.shown_value("reference_rel_error") for p in shown],
        "tolerance": [p.method.get("tolerance") for p in shown],
    }
    if not any(series["candidate"] + series["reference"]):
        raise TooLittleDataError("Every result is exact.")
    values = [value for each in series.values() for value in each if value]
    [axes] = canvas.rows([point.short_label() for point in shown])
    styles = ("o", COLORS[0], 6), ("x", COLORS[1], 6), ("|", INK, 12)
    for (name, each), (marker, color, size) in zip(series.items(), styles, strict=True):
        if marks := [(value, row) for row, value in enumerate(each) if value]:
            xs, rows = zip(*marks, strict=True)
            [canvas.legend[name]] = axes.plot(xs, rows, marker, color=color, ms=size)
    set_up_axis(axes, "x", [_ERROR], values, log=True)


def draw_fast_p(canvas: Canvas, scores: Sequence[SuiteScore]) -> None:
    if not (speedups := [speedup for score in scores for speedup in score.speedups]):
        raise TooLittleDataError("No candidate is correct.")
    ends = [min(min(speedups) / 1.25, 0.5), max(max(speedups) * 1.25, 2)]
    axes = canvas.figure.add_subplot()
    for score, color in zip(scores, COLORS, strict=False):
        steps = numpy.sort([*ends, *score.speedups])
        shares = [score.fast(step) for step in steps]
        [canvas.legend[score.name]] = axes.step(steps, shares, where="post", color=color)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    set_up_axis(axes, "x", [_THRESHOLD], ends, log=True)
    set_up_axis(axes, "y", [_SHARE], [0, 1], log=False)
    axes.set_ylim(0, 1.03)
    canvas.caption = "As a share of all problems. At the left end, it is the share that is correct."
