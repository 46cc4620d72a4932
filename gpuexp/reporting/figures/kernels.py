"""Figures of kernels: speed-ups over the reference, errors, and a suite's fast_p."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy
from matplotlib.artist import Artist

from gpuexp.analysis.points import PooledPoint
from gpuexp.analysis.suite import SuiteScore
from gpuexp.reporting.figures.bars import draw_factors, panels_with_rows
from gpuexp.reporting.figures.canvas import COLORS, INK, Canvas, NothingToDrawError, set_up_axis
from gpuexp.reporting.figures.choice import MAX_BARS
from gpuexp.reporting.figures.gaps import gap_text
from gpuexp.reporting.figures.values import INTERVALS
from gpuexp.results.metrics.metric import SHARE, Metric

_ERROR = Metric("Relative error")
_THRESHOLD, _SHARE = Metric("p"), Metric("Correct, and over p times as fast", unit=SHARE)


def _largest_that_fit(
    canvas: Canvas, points: Sequence[PooledPoint], key: Callable[[PooledPoint], float], which: str
) -> Sequence[PooledPoint]:
    if len(points) <= MAX_BARS:
        return points
    canvas.caption += f" Of {len(points)} points, these {MAX_BARS} {which}."
    return sorted(points, key=key, reverse=True)[:MAX_BARS]


def _speedup_if_correct(point: PooledPoint) -> float:
    return point.value("speedup") if point.is_sound else 0


def _share_of_tolerance(point: PooledPoint) -> float:
    tolerance = point.records[0].method.get("tolerance")
    return point.value("rel_error") / tolerance if tolerance else 0


def draw_kernel_speedups(canvas: Canvas, points: Sequence[PooledPoint]) -> None:
    canvas.caption = f"The dashed line is the reference. {INTERVALS}"
    rows = []
    for point in _largest_that_fit(canvas, points, _speedup_if_correct, "gain the most"):
        y = point.estimate("speedup") if point.is_sound else None
        side = y and ("faster" if y.low > 1 else "slower" if y.high < 1 else None)
        why = "failed in one process" if point.failures else "invalid"
        rows.append((point, y, side or None, gap_text(point) or why))
    draw_factors(canvas, rows)


def draw_errors(canvas: Canvas, points: Sequence[PooledPoint]) -> None:
    canvas.caption = "On the problem's own inputs. An error of zero has no mark."
    points = [point for point in points if point.records]
    points = _largest_that_fit(canvas, points, _share_of_tolerance, "are nearest to their limit")
    series: dict[str, tuple[list[float | None], dict[str, Any]]] = {
        "candidate": (
            [p.shown_value("rel_error") for p in points],
            {"marker": "o", "color": COLORS[0]},
        ),
        "reference": (
            [p.shown_value("reference_rel_error") for p in points],
            {"marker": "x", "color": COLORS[1]},
        ),
        "tolerance": (
            [p.records[0].method.get("tolerance") for p in points],
            {"marker": "|", "color": INK, "ms": 12},
        ),
    }
    values = [value for each, _ in series.values() for value in each if value]
    if not values:
        raise NothingToDrawError("Every result is exact.")
    [axes] = panels_with_rows(canvas, [point.short_label() for point in points], 1, 1, 1)
    legend: dict[str, Artist] = {}
    for name, (each, style) in series.items():
        if marks := [(value, row) for row, value in enumerate(each) if value]:
            [legend[name]] = axes.plot(*zip(*marks, strict=True), linestyle="", **style)
    set_up_axis(axes, "x", [_ERROR], values, log=True)
    canvas.legend(legend)


def draw_fast_p(canvas: Canvas, scores: Sequence[SuiteScore]) -> None:
    if not (speedups := [speedup for score in scores for speedup in score.speedups]):
        raise NothingToDrawError("No candidate is correct.")
    ends = [min(min(speedups) / 1.25, 0.5), max(max(speedups) * 1.25, 2)]
    axes, legend = canvas.figure.add_subplot(), dict[str, Artist]()
    for score, color in zip(scores, COLORS, strict=False):
        steps = numpy.sort([*ends, *score.speedups])
        shares = [score.fast(step) for step in steps]
        [legend[score.name]] = axes.step(steps, shares, where="post", color=color)
    axes.axvline(1, color=INK, linestyle="--", linewidth=0.8)
    set_up_axis(axes, "x", [_THRESHOLD], ends, log=True)
    set_up_axis(axes, "y", [_SHARE], [0, 1], log=False)
    axes.set_ylim(0, 1.03)
    canvas.legend(legend)
    canvas.caption = "As a share of all problems. At the left end, it is the share that is correct."
