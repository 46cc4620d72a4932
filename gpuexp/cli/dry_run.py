"""Shows what a plan would run, and how long it would take."""

from collections import defaultdict
from datetime import timedelta

from gpuexp.cli.terminal import make_console, plain_table
from gpuexp.config.plan import Plan
from gpuexp.credentials import redact
from gpuexp.runner.forecast import Forecast, forecast
from gpuexp.units import format_seconds


def print_dry_run(plan: Plan) -> int:
    console, expected = make_console(), forecast(plan)
    if not plan.points:
        console.print("No point is left to run.")
        return 0
    seconds = defaultdict[tuple[int, str], float](float)
    for point, point_s in zip(plan.points, expected.seconds, strict=True):
        seconds[point.index, redact(point.label)] += point_s
    labels = {"point": [label for _, label in seconds]}
    times = {"about": [format_seconds(point_s, 2) for point_s in seconds.values()]}
    console.print(plain_table(console, labels, times, {}), crop=False)
    repeats = len(plan.points) // len(seconds)
    counted = points_text(len(plan.points))
    if repeats > 1 and len(plan.points) == repeats * len(seconds):
        counted = f"{points_text(len(seconds))} × {repeats} repeats"
    console.print(f"\n{counted}. {duration_text(plan, expected)} Nothing was run.")
    return 0


def points_text(count: int) -> str:
    return f"{count} point{'s' * (count != 1)}"


def duration_text(plan: Plan, expected: Forecast) -> str:
    total = timedelta(seconds=round(expected.total_s))
    text = f"It should take about {total} on {expected.gpu_name or 'this CPU'}"
    if expected.unknown_steps:
        text += ", or longer if a step is slow"
    if plan.study and not plan.study.quick and expected.total_s > 60:
        text += "; a study's short form is quick=true"
    return f"{text}."
