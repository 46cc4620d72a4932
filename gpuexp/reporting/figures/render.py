"""Draws all the figures of a report as SVG and PDF, in parallel where that is safe."""

import multiprocessing
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import Points, TooLittleDataError
from gpuexp.analysis.suite import are_kernels, suite_scores
from gpuexp.errors import ConfigError
from gpuexp.reporting.figures import bars, within_point, xy_plots
from gpuexp.reporting.figures.canvas import Canvas, new_canvas
from gpuexp.reporting.figures.choice import choose_figures
from gpuexp.reporting.figures.time_breakdown import draw_kinds, draw_operators
from gpuexp.reporting.figures.values import x_metric
from gpuexp.reporting.operator_tables import explanations_of
from gpuexp.studies.claim import selection_text
from gpuexp.studies.study import FigureSpec
from gpuexp.support.processes import die_with_parent, has_spare_cores
from gpuexp.support.words import listed, within_a_sentence

_MAX_OPERATOR_FIGURES, _MAX_PROCESSES = 2, 4
_ACROSS_POINTS = {
    "lines": xy_plots.draw_lines,
    "scatter": xy_plots.draw_scatter,
    "roofline": xy_plots.draw_roofline,
    "heatmap": xy_plots.draw_heatmap,
}
_WITHIN_POINTS = {
    "timeline": ("Power and clock", within_point.draw_timeline),
    "samples": ("Samples in order", within_point.draw_samples),
    "latency": ("Latency in order", within_point.draw_latency),
    "tail": ("The tail of the latency", within_point.draw_tail),
}
# A figure's file name, its title, and the function that draws it.
_Drawing = tuple[str, str, Callable[[Canvas], None]]
# A forked process inherits its drawings, which avoids pickling every record of the sweep.
_inherited: list[_Drawing] = []


@dataclass(frozen=True)
class Rendered:
    name: str
    title: str
    # If there is no figure, this says why.
    caption: str
    svg: str = ""
    pdf: bytes = b""
    has_damaged_file: bool = False


def render(sweep: LoadedSweep) -> list[Rendered]:
    """If none of the study's figures can be drawn, figures are chosen from the swept keys."""
    study = sweep.study
    sources: list[bars.Source] = [one.claim for one in sweep.judgements if one.measured]
    # A figure is shared without its caveats, so a changed study shows no published tables.
    if study and not study.departure:
        sources += study.tables
    points = sweep.pooled
    if study and study.labels:
        points = Points(replace(point, labels=study.labels) for point in points)

    def drawn(specs: Sequence[FigureSpec], first_number: int) -> list[Rendered]:
        drawings = []
        for number, spec in enumerate(specs, start=first_number):
            draw = partial(_draw_spec, spec=spec, points=points, sources=sources)
            drawings.append((f"{number}_{spec.kind}", spec.title or _title(spec, points), draw))
        return _render_all(drawings)

    named = drawn(study.figures if study else [], 1)
    leading = _render_all([*_leading_figures(sweep, points)])
    if any(figure.svg for figure in named):
        return named + leading
    chosen = drawn(choose_figures(points), len(named) + 1)
    return leading + [one for one in chosen if one.svg or one.has_damaged_file] + named


def _leading_figures(sweep: LoadedSweep, points: Points) -> Iterator[_Drawing]:
    """Those of a baseline, of `explain` and of kernels, which a study need not ask for."""
    if (speedups := sweep.speedups) and any(one.factor for one in speedups.pairs):
        labelled = dict(zip(sweep.pooled, points, strict=True))
        each = [(labelled[one.b], one) for one in speedups.pairs]
        title = f"Speed-up over {selection_text(speedups.selection)}"
        yield "0_speedups", title, partial(bars.draw_speedups, each=each)
    explained = explanations_of(points)
    if explained[1:]:
        yield "0_kinds", "Where the time goes", partial(draw_kinds, explanations=explained)
    for number, one in enumerate(explained[:_MAX_OPERATOR_FIGURES]):
        title = f"The operators of {one.label}" if explained[1:] else "Where the time goes"
        yield f"{number}_operators", title, partial(draw_operators, explanation=one)
    if are_kernels(points) and points.records:
        if scores := suite_scores(points):
            yield "0_kernel_suite", "fast_p", partial(bars.draw_fast_p, scores=scores)
        title = "Speed-up over the reference"
        yield "0_kernel_speedups", title, partial(bars.draw_kernel_speedups, points=points)
        yield "0_kernel_errors", "Relative errors", partial(bars.draw_errors, points=points)


def _title(spec: FigureSpec, points: Points) -> str:
    if spec.kind in _WITHIN_POINTS:
        return _WITHIN_POINTS[spec.kind][0]
    if spec.kind == "roofline":
        return "Roofline"
    first, *others = (points.metric(name).label for name in spec.y)
    title = listed([first, *map(within_a_sentence, others)])
    return f"{title} against {x_metric(spec, points).label}" if spec.x else title


def _draw_spec(
    canvas: Canvas, spec: FigureSpec, points: Points, sources: Sequence[bars.Source]
) -> None:
    points = points.selected(spec.where)
    if points[0].arm and len({point.arm for point in points}) == 1:
        points = Points(replace(point, label_names_arm=False) for point in points)
    if spec.kind == "bars":
        bars.draw_bars(canvas, spec, points, sources)
    elif spec.kind in _WITHIN_POINTS:
        _WITHIN_POINTS[spec.kind][1](canvas, points)
    else:
        _ACROSS_POINTS[spec.kind](canvas, spec, points)
        if invalid := [point.short_label() for point in points if point.flaw()]:
            canvas.caption += f" Drawn, but invalid: {listed(invalid)}."


def _render_one(drawing: _Drawing) -> Rendered:
    name, title, draw = drawing
    with new_canvas(name) as canvas:
        try:
            draw(canvas)
        except (TooLittleDataError, ConfigError) as error:
            is_damaged = isinstance(error, ConfigError)
            return Rendered(name, title, str(error), has_damaged_file=is_damaged)
        canvas.draw_legend()
        return Rendered(name, title, canvas.caption.strip(), canvas.svg(), canvas.pdf())


def warm_up() -> None:
    """Loads the fonts and both back ends, which is half the cost of a first figure."""

    def draw(canvas: Canvas) -> None:
        [canvas.legend["line"]] = canvas.figure.add_subplot().plot([0, 1])

    _render_one(("warm-up", "", draw))


def _render_all(drawings: Sequence[_Drawing]) -> list[Rendered]:
    # Forking is unsafe in a notebook, and in a program that may have started CUDA.
    is_alone = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    can_fork = sys.platform == "linux" and is_alone and "torch" not in sys.modules
    if len(drawings) < 2 or not has_spare_cores() or not can_fork:
        return list(map(_render_one, drawings))
    count, context = min(len(drawings), _MAX_PROCESSES), multiprocessing.get_context("fork")
    try:
        pool = ProcessPoolExecutor(count, context, _start_worker, (drawings,))
    except (OSError, NotImplementedError):  # its semaphores need /dev/shm
        return list(map(_render_one, drawings))
    with pool:
        return list(pool.map(_render_inherited, range(len(drawings))))


def _start_worker(drawings: Sequence[_Drawing]) -> None:
    die_with_parent()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):  # the parent reports these
        signal.signal(stop, signal.SIG_DFL)
    _inherited.extend(drawings)


def _render_inherited(index: int) -> Rendered:
    return _render_one(_inherited[index])
