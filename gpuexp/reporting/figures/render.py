"""Turns a figure's spec into its SVG and its PDF."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from gpuexp.analysis.comparing.baseline import Speedups
from gpuexp.analysis.points import PooledPoint
from gpuexp.analysis.suite import suite_scores
from gpuexp.errors import ConfigError
from gpuexp.reporting.figures.bars import Source, draw_bars, draw_speedups
from gpuexp.reporting.figures.canvas import Canvas, NothingToDrawError, new_canvas
from gpuexp.reporting.figures.clouds import draw_roofline, draw_scatter
from gpuexp.reporting.figures.heatmap import draw_heatmap
from gpuexp.reporting.figures.kernels import draw_errors, draw_fast_p, draw_kernel_speedups
from gpuexp.reporting.figures.latency import draw_latency, draw_tail
from gpuexp.reporting.figures.lines import draw_lines
from gpuexp.reporting.figures.operators import draw_kinds, draw_operators
from gpuexp.reporting.figures.series import draw_samples, draw_timeline
from gpuexp.reporting.figures.values import described, x_metric
from gpuexp.reporting.operators import Explanation
from gpuexp.studies.layout import FigureSpec
from gpuexp.studies.selection import selection_text
from gpuexp.support.words import listed, within_a_sentence

_MAX_OPERATOR_FIGURES = 2
_TITLES = {
    "roofline": "Roofline",
    "timeline": "Power and clock",
    "samples": "Samples in order",
    "latency": "Latency in order",
    "tail": "The tail of the latency",
}
_ACROSS_POINTS = {
    "lines": draw_lines,
    "scatter": draw_scatter,
    "roofline": draw_roofline,
    "heatmap": draw_heatmap,
}
_WITHIN_POINTS = {
    "timeline": draw_timeline,
    "samples": draw_samples,
    "latency": draw_latency,
    "tail": draw_tail,
}


@dataclass(frozen=True)
class Rendered:
    name: str
    title: str
    # If there is no figure, this says why.
    caption: str
    svg: str = ""
    pdf: bytes = b""
    has_damaged_file: bool = False


def render(
    number: int, spec: FigureSpec, points: Sequence[PooledPoint], sources: Sequence[Source]
) -> Rendered:
    """Bars get a mark for each figure that `sources` publish."""
    name, heading = f"{number}_{spec.kind}", spec.title or _default_title(spec, points)
    with new_canvas(name) as canvas:
        try:
            _draw(canvas, spec, [point for point in points if point.is_in(spec.where)], sources)
        except NothingToDrawError as error:
            return Rendered(name, heading, str(error))
        except ConfigError as error:
            return Rendered(name, heading, str(error), has_damaged_file=True)
        return Rendered(name, heading, canvas.caption.strip(), canvas.svg(), canvas.pdf())


def render_speedups(speedups: Speedups) -> Rendered:
    heading = f"Speed-up over {selection_text(speedups.selection)}"
    return _render_own("0_speedups", heading, partial(draw_speedups, speedups=speedups))


def kernel_figures(points: Sequence[PooledPoint]) -> list[Callable[[], Rendered]]:
    drawings = {
        "speedups": ("Speed-up over the reference", partial(draw_kernel_speedups, points=points)),
        "errors": ("Errors against the truth", partial(draw_errors, points=points)),
    }
    if scores := suite_scores(points):
        drawings = {"suite": ("fast_p", partial(draw_fast_p, scores=scores))} | drawings
    return [partial(_render_own, f"0_kernel_{name}", *parts) for name, parts in drawings.items()]


def operator_figures(explanations: Sequence[Explanation]) -> list[Callable[[], Rendered]]:
    drawings: list[Callable[[], Rendered]] = []
    if len(explanations) > 1:
        by_kind = partial(draw_kinds, explanations=explanations)
        drawings.append(partial(_render_own, "0_kinds", "Where the time goes", by_kind))
    for number, one in enumerate(explanations[:_MAX_OPERATOR_FIGURES]):
        heading = f"The operators of {one.label}" if explanations[1:] else "Where the time goes"
        draw = partial(draw_operators, explanation=one)
        drawings.append(partial(_render_own, f"{number}_operators", heading, draw))
    return drawings


def _render_own(name: str, heading: str, draw: Callable[[Canvas], None]) -> Rendered:
    with new_canvas(name) as canvas:
        try:
            draw(canvas)
        except NothingToDrawError as error:
            return Rendered(name, heading, str(error))
        return Rendered(name, heading, canvas.caption.strip(), canvas.svg(), canvas.pdf())


def _default_title(spec: FigureSpec, points: Sequence[PooledPoint]) -> str:
    if spec.kind in _TITLES:
        return _TITLES[spec.kind]
    first, *others = (metric.label for metric in described(spec.y, points))
    title = listed([first, *map(within_a_sentence, others)])
    return f"{title} against {x_metric(spec, points).label}" if spec.x else title


def _draw(
    canvas: Canvas, spec: FigureSpec, points: Sequence[PooledPoint], sources: Sequence[Source]
) -> None:
    if not points:
        raise NothingToDrawError(f"No point of this run has {selection_text(spec.where)}.")
    if points[0].arm and len({point.arm for point in points}) == 1:
        points = [replace(point, label_names_arm=False) for point in points]
    if spec.kind == "bars":
        draw_bars(canvas, spec, points, sources)
    elif spec.kind in _WITHIN_POINTS:
        _WITHIN_POINTS[spec.kind](canvas, points)
    else:
        _ACROSS_POINTS[spec.kind](canvas, spec, points)
        if invalid := [point.short_label() for point in points if point.flaw()]:
            canvas.caption += f" Drawn, but invalid: {listed(invalid)}."
