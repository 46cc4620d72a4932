"""Figures of what happened within a point: its sensors, its samples, and their tail."""

import numpy
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from gpuexp.analysis.points import Points, PooledPoint, TooLittleDataError, grouped
from gpuexp.policies.base import TIMED_PHASES
from gpuexp.reporting.figures.canvas import (
    COLORS,
    INK,
    Canvas,
    label_axis,
    set_up_axis,
    shortened,
    spans_decades,
)
from gpuexp.results.folder.sample_file import extremes, read_sample_columns
from gpuexp.results.folder.sweep import read_readings
from gpuexp.results.metrics.registry import METRICS
from gpuexp.results.step_log import Floats

_MAX_POINTS = 6
# About a figure's width in pixels.
_MAX_MARKS = 600
_MAX_DOTTED_SAMPLES = 300
# How much is shown before the timed calls. A warm-up that compiles would fill the figure.
_SHOWN_LEAD_S = 3
# For each panel, the channels that can fill it, best first.
_PANELS = {
    "Power, W": ("power_instant_w", "polled_power_w", "power_usage_w"),
    "SM clock, MHz": ("sm_clock_mhz",),
}
_SCHEDULED, _GREY = "from the scheduled start", "#b0b0b0"
_TAIL_MARKS = 200


def _a_few(canvas: Canvas, points: list[PooledPoint]) -> list[PooledPoint]:
    if len(points) <= _MAX_POINTS:
        return points
    canvas.caption += f" These are {_MAX_POINTS} of {len(points)} points, evenly spaced."
    return [points[i * (len(points) - 1) // (_MAX_POINTS - 1)] for i in range(_MAX_POINTS)]


def draw_timeline(canvas: Canvas, points: Points) -> None:
    names = ("power_w", "polled_power_w", "sampled_power_w", "sm_clock_mhz")
    watched = [point for point in points if any(map(point.values, names))]
    if not watched:
        raise TooLittleDataError(points[0].why_lacking("power_w"))
    traces = {point.short_label(): _traces(point) for point in _a_few(canvas, watched)}
    panels = [panel for panel in _PANELS if any(panel in trace for trace in traces.values())]
    if not panels:
        raise TooLittleDataError("The points' readings.csv files are missing.")
    rows = canvas.figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(rows, panels, strict=True):
        for (label, trace), color in zip(traces.items(), COLORS, strict=False):
            if panel in trace:
                times_s, values = zip(*trace[panel], strict=True)
                [canvas.legend[label]] = axes.plot(times_s, values, color=color, lw=1.1)
        axes.axvline(0, color=INK, linewidth=0.8, linestyle=":")
        axes.set(ylabel=panel, ylim=(0, 1.05 * axes.get_ylim()[1]))
    rows[-1].set_xlabel("Seconds since the timed calls began")


def _traces(point: PooledPoint) -> dict[str, list[tuple[float, float]]]:
    """The times and values for each panel, from the point's first process."""
    first = point.measured[0]
    phases = first.record.method["phases"]
    timed = (phase for phase in phases if phase["name"] in TIMED_PHASES)
    start_s = next(timed, phases[0])["start_s"]
    earliest_s = start_s - max(_SHOWN_LEAD_S, phases[-1]["end_s"] - start_s)
    readings = (one for one in read_readings(first.folder) if one.time_s >= earliest_s)
    channels = grouped((one.channel, (one.time_s - start_s, one.value)) for one in readings)
    best = {panel: [name for name in names if name in channels] for panel, names in _PANELS.items()}
    return {panel: channels[names[0]] for panel, names in best.items() if names}


def _load_samples(canvas: Canvas, points: Points) -> dict[str, dict[str, Floats]]:
    """By label, the columns of each point's first process."""
    measured = _a_few(canvas, points.measured)
    each = {
        p.short_label(): read_sample_columns(p.measured[0].folder, "time_s", "late_s", "wall_s")
        for p in measured
    }
    if not any(each.values()):
        raise TooLittleDataError(points[0].why_lacking("samples"))
    return {label: columns for label, columns in each.items() if columns}


def draw_samples(canvas: Canvas, points: Points) -> None:
    series = {label: columns["time_s"] for label, columns in _load_samples(canvas, points).items()}
    axes, drawn_s = canvas.figure.add_subplot(), list[float]()
    for (label, times_s), color in zip(series.items(), COLORS, strict=False):
        marker = "." if len(times_s) <= _MAX_DOTTED_SAMPLES else ""
        kept = numpy.union1d(*extremes(times_s, _MAX_MARKS))
        [line] = axes.plot(kept + 1, times_s[kept], color=color, lw=0.9, marker=marker)
        canvas.legend |= {label: line} if len(series) > 1 else {}
        drawn_s += times_s[kept].tolist()
    axes.set_xlabel("Sample")
    axes.locator_params("x", integer=True)
    set_up_axis(axes, "y", [METRICS["time_s"]], drawn_s)


def _since_due_s(columns: dict[str, Floats]) -> Floats | None:
    late_s = columns.get("late_s")
    return columns["wall_s"] + late_s if late_s is not None and late_s.any() else None


def draw_latency(canvas: Canvas, points: Points) -> None:
    """A panel for each point, since spikes of several would hide each other."""
    series = _load_samples(canvas, points)
    canvas.figure.set_figheight(max(3.0, 1.0 + 1.25 * len(series)))
    panels = canvas.figure.subplots(len(series), sharey=True, squeeze=False)[:, 0]
    ends_s: list[float] = []
    for axes, (label, columns), color in zip(panels, series.items(), COLORS, strict=False):
        if (since_due_s := _since_due_s(columns)) is not None:
            _draw_in_order(axes, since_due_s, _GREY)
            canvas.legend[_SCHEDULED] = Line2D([], [], color=_GREY, linewidth=3)
            ends_s.append(since_due_s.max())
        times_s = columns["time_s"]
        _draw_in_order(axes, times_s, color)
        ends_s += [times_s[times_s > 0].min(), times_s.max()]
        axes.set_title(shortened(label) if len(series) > 1 else "", loc="left", fontsize=9, pad=3)
        axes.locator_params("x", integer=True)
        axes.xaxis.set_major_formatter(FuncFormatter(lambda step, _: f"{step:,.0f}"))
        axes.margins(x=0.01)
    # The axis spans at least a factor of 10, or a steady run would look noisy.
    low_s, high_s = min(ends_s) / 1.5, max(1.5 * max(ends_s), 10 * min(ends_s))
    for axes in panels:
        axes.set(yscale="log", ylim=(low_s, high_s))
        ticks = (1,) if spans_decades([low_s, high_s]) else (1, 2, 5)
        axes.yaxis.set_major_locator(LogLocator(subs=ticks, numticks=6))
        label_axis(axes.yaxis, [METRICS["time_s"]])
        axes.set_ylabel("")
    canvas.figure.supylabel("Time per step", fontsize=9)
    panels[-1].set_xlabel("Step")
    if any(len(columns["time_s"]) > _MAX_MARKS for columns in series.values()):
        canvas.caption += " Each stroke runs from the fastest to the slowest of its steps."


def _draw_in_order(axes: Axes, times_s: Floats, color: str) -> None:
    fastest, slowest = extremes(times_s, _MAX_MARKS)
    if len(times_s) <= _MAX_MARKS:
        axes.plot(numpy.add(slowest, 1), times_s, ".-", color=color, linewidth=0.5, markersize=2)
        return
    # One path with gaps is far smaller than a path for each stroke.
    heights_s = numpy.column_stack([times_s[fastest], times_s[slowest], [numpy.nan] * _MAX_MARKS])
    steps = numpy.repeat(slowest, 3) + 1
    axes.plot(steps, heights_s.ravel(), color=color, linewidth=1, solid_capstyle="projecting")


def draw_tail(canvas: Canvas, points: Points) -> None:
    series = _load_samples(canvas, points)
    axes, ends_s = canvas.figure.add_subplot(), list[float]()
    for (label, columns), color in zip(series.items(), COLORS, strict=False):
        times_s, shares = _tail(columns["time_s"])
        [line] = axes.step(times_s, shares, where="post", color=color, linewidth=1.3)
        canvas.legend |= {label: line} if len(series) > 1 else {}
        ends_s += [times_s[0], times_s[-1]]
        if (since_due_s := _since_due_s(columns)) is not None:
            times_s, shares = _tail(since_due_s)
            axes.step(times_s, shares, where="post", color=color, linewidth=0.9, linestyle=":")
            canvas.extra_legend[_SCHEDULED] = Line2D([], [], color=INK, lw=0.9, ls=":")
            ends_s.append(times_s[0])
    low_s, high_s = min(ends_s) / 1.3, max(1.3 * max(ends_s), 4 * min(ends_s))
    set_up_axis(axes, "x", [METRICS["time_s"]], [low_s, high_s], log=True)
    axes.set(xlim=(low_s, high_s), yscale="log", ylabel="Steps that took this long or longer")
    axes.yaxis.set_major_formatter(FuncFormatter(lambda share, _: f"{100 * share:.6g}%"))
    axes.yaxis.set_minor_formatter(NullFormatter())


def _tail(times_s: Floats) -> tuple[Floats, Floats]:
    """Slowest first, and spaced evenly on a logarithmic scale of their share."""
    slowest_first = numpy.sort(times_s[times_s > 0])[::-1]
    ranks = numpy.unique(numpy.geomspace(1, len(slowest_first), _TAIL_MARKS).round().astype(int))
    return slowest_first[ranks - 1], ranks / len(times_s)
