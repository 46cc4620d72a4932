"""What happened within a point: its sensors over time, and its samples in order."""

from collections import defaultdict
from collections.abc import Sequence

import numpy
from matplotlib.artist import Artist

from gpuexp.analysis.points import PooledPoint
from gpuexp.policies.base import TIMED_PHASES
from gpuexp.reporting.figures.canvas import COLORS, INK, Canvas, NothingToDrawError, set_up_axis
from gpuexp.results.folder.sample_file import extremes, read_sample_columns
from gpuexp.results.folder.sweep import read_readings
from gpuexp.results.metrics.built_in import METRICS
from gpuexp.results.step_log import Floats

_MAX_POINTS = 6
# About a figure's width in pixels.
MAX_MARKS = 600
_MAX_DOTTED_SAMPLES = 300
# Of what came before the timed calls. A warm-up that compiles would fill the figure.
_SHOWN_LEAD_S = 3
# For each panel, the channels that can fill it, best first.
_PANELS = {
    "Power, W": ("power_instant_w", "polled_power_w", "power_usage_w"),
    "SM clock, MHz": ("sm_clock_mhz",),
}


def _a_few(canvas: Canvas, points: Sequence[PooledPoint]) -> Sequence[PooledPoint]:
    if len(points) <= _MAX_POINTS:
        return points
    canvas.caption += f" These are {_MAX_POINTS} of {len(points)} points, evenly spaced."
    return [points[i * (len(points) - 1) // (_MAX_POINTS - 1)] for i in range(_MAX_POINTS)]


def draw_timeline(canvas: Canvas, points: Sequence[PooledPoint]) -> None:
    names = ("power_w", "polled_power_w", "sampled_power_w", "sm_clock_mhz")
    watched = [point for point in points if any(map(point.values, names))]
    if not watched:
        raise NothingToDrawError(points[0].why_lacking("power_w"))
    traces = {point.short_label(): _traces(point) for point in _a_few(canvas, watched)}
    panels = [panel for panel in _PANELS if any(panel in trace for trace in traces.values())]
    if not panels:
        raise NothingToDrawError("The points' readings.csv files are missing.")
    legend: dict[str, Artist] = {}
    rows = canvas.figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, panel in zip(rows, panels, strict=True):
        for (label, trace), color in zip(traces.items(), COLORS, strict=False):
            if panel in trace:
                [legend[label]] = axes.plot(*zip(*trace[panel], strict=True), color=color, lw=1.1)
        axes.axvline(0, color=INK, linewidth=0.8, linestyle=":")
        axes.set(ylabel=panel, ylim=(0, 1.05 * axes.get_ylim()[1]))
    rows[-1].set_xlabel("Seconds since the timed calls began")
    canvas.legend(legend)


def _traces(point: PooledPoint) -> dict[str, list[tuple[float, float]]]:
    """By panel, from the point's first process."""
    first = point.measured[0]
    phases = first.record.method["phases"]
    timed = (phase for phase in phases if phase["name"] in TIMED_PHASES)
    start_s = next(timed, phases[0])["start_s"]
    earliest_s = start_s - max(_SHOWN_LEAD_S, phases[-1]["end_s"] - start_s)
    channels = defaultdict(list)
    for reading in read_readings(first.folder):
        if reading.time_s >= earliest_s:
            channels[reading.channel].append((reading.time_s - start_s, reading.value))
    best = {panel: [name for name in names if name in channels] for panel, names in _PANELS.items()}
    return {panel: channels[names[0]] for panel, names in best.items() if names}


def load_samples(canvas: Canvas, points: Sequence[PooledPoint]) -> dict[str, dict[str, Floats]]:
    """By label, the columns of each point's first process."""
    measured = _a_few(canvas, [point for point in points if point.records])
    each = {
        p.short_label(): read_sample_columns(p.measured[0].folder, "time_s", "late_s", "wall_s")
        for p in measured
    }
    if not any(each.values()):
        raise NothingToDrawError(points[0].why_lacking("samples"))
    return {label: columns for label, columns in each.items() if columns}


def draw_samples(canvas: Canvas, points: Sequence[PooledPoint]) -> None:
    series = {label: columns["time_s"] for label, columns in load_samples(canvas, points).items()}
    axes, legend, drawn_s = canvas.figure.add_subplot(), dict[str, Artist](), list[float]()
    for (label, times_s), color in zip(series.items(), COLORS, strict=False):
        marker = "." if len(times_s) <= _MAX_DOTTED_SAMPLES else ""
        kept = numpy.union1d(*extremes(times_s, MAX_MARKS))
        [legend[label]] = axes.plot(kept + 1, times_s[kept], color=color, lw=0.9, marker=marker)
        drawn_s += times_s[kept].tolist()
    axes.set_xlabel("Sample")
    axes.locator_params("x", integer=True)
    set_up_axis(axes, "y", [METRICS["time_s"]], drawn_s)
    canvas.legend(legend if len(legend) > 1 else {})
