"""Bars: each point's value or speed-up with its interval, beside the peak."""

from collections.abc import Sequence

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from gpuexp.analysis.comparing.baseline import Speedups
from gpuexp.analysis.pivot import heading_of
from gpuexp.analysis.points import Estimate, PooledPoint
from gpuexp.reporting.figures.canvas import ALARM, COLORS, INK, Canvas, set_up_axis, shortened
from gpuexp.reporting.figures.choice import MAX_BARS
from gpuexp.reporting.figures.gaps import gap_text
from gpuexp.reporting.figures.values import (
    INTERVALS,
    WHISKER_REACH,
    by_unit,
    described,
    limit_label,
    limit_of,
    values_of,
)
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.metrics.metric import Metric
from gpuexp.studies.claim import Claim
from gpuexp.studies.layout import FigureSpec, TableSpec

# What may hold a published figure.
Source = Claim | TableSpec
_SPEEDUP = Metric("Speed-up")


def draw_bars(
    canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint], sources: Sequence[Source]
) -> None:
    values = values_of(spec, points)
    canvas.caption = INTERVALS if any(y.interval for *_, y in values) else ""
    units = by_unit(spec.y, values)
    per_point = max(map(len, units))
    rows = [p for p in points if gap_text(p) or any(map(p.estimate, spec.y))]
    shown = first_that_fit(canvas, rows, per_point)
    # A gap between points keeps each one's several metrics together.
    pitch = per_point + (0.35 if per_point > 1 else 0)
    panels = panels_with_rows(
        canvas, [point.short_label() for point in shown], len(units), per_point, pitch
    )
    legend, marks, colors = dict[str, Artist](), dict[str, Artist](), dict[str, str]()
    for axes, names in zip(panels, units, strict=True):
        widths = [y.value for _, name, y in values if name in names]
        largest = max(widths)
        for number, point in enumerate(shown):
            _note_gap(axes, number * pitch + (per_point - 1) / 2, gap_text(point))
            for place, metric in enumerate(names):
                if (y := point.estimate(metric)) is None:
                    continue
                row = number * pitch + place + (per_point - len(names)) / 2
                series = _series(spec, point, metric if len(names) > 1 else None)
                color = colors.setdefault(series, COLORS[len(colors) % len(COLORS)])
                text = describe(metric, point.records).text(y.value, with_unit=False)
                text += " (invalid)" if point.flaw(metric) else ""
                bar = _draw_bar(axes, row, y, largest, color, text, canvas.hover(point.description))
                if len(names) > 1 or (spec.color and spec.color not in ("arm", *point.swept)):
                    legend[series] = bar
                marks |= _mark_references(axes, row, point, metric, sources)
        set_up_axis(axes, "x", described(names, points), widths, log=False)
    canvas.legend(legend | marks)


def draw_speedups(canvas: Canvas, speedups: Speedups) -> None:
    canvas.caption = f"The dashed line is the baseline. {INTERVALS}"
    by_point = {id(one.point): one for one in speedups.each}
    rows = []
    for point in first_that_fit(canvas, [one.point for one in speedups.each], 1):
        one = by_point[id(point)]
        why = "invalid" if point.flaw() else f"baseline {gap_text(one.baseline) or 'invalid'}"
        why = gap_text(point) or why
        rows.append((point, one.factor, one.side, why))
    draw_factors(canvas, rows)


def draw_factors(
    canvas: Canvas, rows: Sequence[tuple[PooledPoint, Estimate | None, str | None, str]]
) -> None:
    """Each row is a point, its speed-up, its side of 1 if that is clear, and why it has none."""
    [axes] = panels_with_rows(canvas, [point.short_label() for point, *_ in rows], 1, 1, 1)
    factors = [1.0, *(y.value for _, y, *_ in rows if y)]
    colors = {"faster": COLORS[0], "slower": COLORS[1], None: COLORS[6]}
    for row, (point, y, side, why) in enumerate(rows):
        if y is None:
            _note_gap(axes, row, why)
        else:
            text, url = f"{y.value:.2f}×", canvas.hover(point.description)
            _draw_bar(axes, row, y, max(factors), colors[side], text, url)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    set_up_axis(axes, "x", [_SPEEDUP], factors, log=False)


def first_that_fit(
    canvas: Canvas, points: Sequence[PooledPoint], per_point: int
) -> Sequence[PooledPoint]:
    most = max(1, MAX_BARS // per_point)
    if len(points) > most:
        canvas.caption += f" These are the first {most} of {len(points)} points."
    return points[:most]


def panels_with_rows(
    canvas: Canvas, labels: Sequence[str], count: int, per_point: int, pitch: float
) -> list[Axes]:
    """Side by side, with a row for each label."""
    canvas.figure.set_figheight(1.1 + 0.27 * len(labels) * per_point)
    panels = list(canvas.figure.subplots(1, count, sharey=True, squeeze=False)[0])
    middles = [number * pitch + (per_point - 1) / 2 for number in range(len(labels))]
    panels[0].set_yticks(middles, list(map(shortened, labels)))
    panels[0].set_ylim(middles[-1] + per_point / 2 + 0.1, -0.6)
    for axes in panels:
        axes.grid(False, axis="y")
        axes.locator_params("x", nbins=max(2, 6 - count))
    return panels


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
) -> dict[str, Artist]:
    """The peak and the published values. Returns the legend's entries."""
    marks: dict[str, Artist] = {}
    if limit := limit_of(point, metric):
        [marks[limit_label(point, metric)]] = axes.plot(limit, row, "|", color=INK, ms=13, mew=1.6)
    for source in sources:
        if point.is_in(source.where) and isinstance(x := _published(source, point, metric), float):
            [marks["published"]] = axes.plot(x, row, "D", color="white", mec="black", ms=5)
    return marks


def _published(source: Source, point: PooledPoint, metric: str) -> float | str | None:
    if isinstance(source, Claim):
        return source.published if source.kind == "value" and source.metric == metric else None
    place = heading_of(point, [*source.rows, *source.columns])
    return source.published_at(place) if source.values[0] == metric else None


def _series(spec: FigureSpec, point: PooledPoint, metric: str | None) -> str:
    parts = [describe(metric, point.records).label] if metric else []
    if spec.color:
        parts.append(point.worded(spec.color, "") or value_text(point.settings.get(spec.color)))
    return ", ".join(parts)
