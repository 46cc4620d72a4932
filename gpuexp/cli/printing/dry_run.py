"""Shows what a plan would run, and how long it would take."""

from collections import defaultdict
from dataclasses import replace
from datetime import timedelta
from statistics import fmean

from rich.console import Console

from gpuexp.cli.printing.terminal import make_console, print_columns
from gpuexp.planning.forecast import Forecast, forecast
from gpuexp.planning.plan import Plan
from gpuexp.results.repeats import AUTO, MOST_AUTO
from gpuexp.runner.slurm.submission import divide_among_jobs
from gpuexp.support.credentials import redact
from gpuexp.support.units import counted, format_seconds

_MAX_ROWS = 1000
_OUTCOMES = {"timeout": "would time out", "oom": "would not fit"}


def print_dry_run(plan: Plan) -> int:
    console, expected = make_console(), forecast(plan)
    if not plan.points:
        console.print("No point is left to start.")
        return 0
    seconds = defaultdict[tuple[int, str], float](float)
    for point, point_s in zip(plan.points, expected.seconds, strict=True):
        seconds[point.index, redact(point.label)] += point_s
    listed = list(seconds)[:_MAX_ROWS]
    labels = {"point": [label for _, label in listed]}
    times = {"about": [format_seconds(seconds[point], 2) for point in listed]}
    outcomes = [
        _OUTCOMES[expected.warnings[i][0]] if i in expected.warnings else "" for i, _ in listed
    ]
    trailing = {"warning": outcomes} if any(outcomes) else {}
    print_columns(console, labels, times, trailing)
    if len(seconds) > len(listed):
        console.print(f"and {len(seconds) - len(listed)} more")
    _print_warnings(console, plan, expected)
    repeats = len(plan.points) // len(seconds)
    extent = counted(len(plan.points), "point")
    if repeats > 1 and len(plan.points) == repeats * len(seconds):
        extent = f"{counted(len(seconds), 'point')} × {repeats} repeats"
    outlook = _jobs_text(plan, expected) if plan.launcher else duration_text(plan, expected)
    if tuning := plan.tuning:
        runs, trials = tuning.planned_runs, sum(tuning.trials_by_size.values())
        extent += f", of which {trials} would be tried, and the best measured again"
        outlook = duration_text(plan, replace(expected, seconds=[fmean(expected.seconds)] * runs))
    if plan.settings["repeats"] == AUTO:
        outlook += f" A noisy point takes longer, with up to {MOST_AUTO} repeats."
    console.print(f"\n{extent}. {outlook} Nothing was run.")
    return 0


def _print_warnings(console: Console, plan: Plan, expected: Forecast) -> None:
    labels = {point.index: redact(point.label) for point in plan.points}
    if expected.warnings:
        console.print()
    for status, outcome in _OUTCOMES.items():
        if found := [index for index, (kind, _) in expected.warnings.items() if kind == status]:
            others = f" and {len(found) - 1} more" if found[1:] else ""
            console.print(f"{labels[found[0]]}{others} {outcome}. {expected.warnings[found[0]][1]}")


def _jobs_text(plan: Plan, expected: Forecast) -> str:
    limit_min = (plan.launcher or {})["timeout_min"]
    jobs_s = [sum(points_s) for points_s in divide_among_jobs(plan, expected.seconds)]
    return (
        f"Slurm would get {counted(len(jobs_s), 'job')}, with {limit_min} minutes "
        f"each. On {expected.gpu_name or 'this CPU'}, the longest one's points would take about "
        f"{timedelta(seconds=round(max(jobs_s)))}."
    )


def duration_text(plan: Plan, expected: Forecast) -> str:
    total = timedelta(seconds=round(expected.total_s))
    text = f"It should take about {total} on {expected.gpu_name or 'this CPU'}"
    if expected.unknown_steps:
        text += ", or longer if a step is slow to build or to run"
    if plan.study and not plan.study.quick and expected.total_s > 60:
        text += "; a study's short form is quick=true"
    return f"{text}."
