"""Runs a plan before the user's eyes, or shows what it would run."""

import shlex
from collections import defaultdict
from datetime import timedelta

from rich.console import Console

from gpuexp.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, print_error
from gpuexp.cli.summary import print_progress, print_summary
from gpuexp.cli.terminal import make_console, plain_table
from gpuexp.cli.verdicts import print_verdicts
from gpuexp.config.plan import Plan
from gpuexp.credentials import redact
from gpuexp.errors import ConfigError
from gpuexp.results.folder import REPORT_FILE, SweepFolder
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.runner.forecast import Forecast, forecast
from gpuexp.runner.sweep import Outcome, run_plan
from gpuexp.units import format_seconds


def print_dry_run(plan: Plan) -> int:
    console, expected = make_console(), forecast(plan)
    seconds = defaultdict[tuple[int, str], float](float)
    for point, point_s in zip(plan.points, expected.seconds, strict=True):
        seconds[point.index, redact(point.label)] += point_s
    labels = {"point": [label for _, label in seconds]}
    times = {"about": [format_seconds(point_s, 2) for point_s in seconds.values()]}
    console.print(plain_table(console, labels, times, {}), crop=False)
    repeats = len(plan.points) // len(seconds)
    counted = f"{len(seconds)} point{'s' * (len(seconds) > 1)}" + f" × {repeats} repeats" * (
        repeats > 1
    )
    console.print(f"\n{counted}. {_duration_text(plan, expected)} Nothing was run.")
    return 0


def _duration_text(plan: Plan, expected: Forecast) -> str:
    total = timedelta(seconds=round(expected.total_s))
    text = f"It should take about {total} on {expected.gpu_name or 'this CPU'}"
    if expected.unknown_steps:
        text += ", or longer if a step is slow"
    if plan.study and not plan.study.quick and expected.total_s > 60:
        text += "; a study's short form is quick=true"
    return f"{text}."


def execute(plan: Plan, fail_on_claim: bool) -> tuple[SweepFolder, int]:
    """The sweep, and the exit code."""
    if fail_on_claim and not (plan.study and plan.study.claims):
        raise ConfigError(
            "--fail-on-claim: this run has no claims. Name a study, or drop the flag."
        )
    progress, console, total = make_console(stderr=True), make_console(), len(plan.points)
    counted = f"{total} points, each" if total > 1 else "1 point"
    progress.print(f"Running {counted} in a fresh process", style="dim")
    if plan.study:
        progress.print(_duration_text(plan, forecast(plan)), style="dim")
    outcome = run_plan(plan, lambda update: print_progress(progress, update))
    points = list(outcome.sweep.finished())
    print_summary(console, points, plan.swept_keys)
    a_claim_fails = print_verdicts(console, outcome.sweep)
    _print_whereabouts(console, plan, outcome)
    if outcome.interrupted:
        print_error(f"Interrupted. {len(points)} of {total} points finished, and are kept.")
        return outcome.sweep, EXIT_INTERRUPTED
    failed = any(point.record.status in FAILURE_STATUSES for point in points)
    return outcome.sweep, EXIT_FAILED if failed or (fail_on_claim and a_claim_fails) else 0


def _print_whereabouts(console: Console, plan: Plan, outcome: Outcome) -> None:
    output_dir = plan.points[0].config["output_dir"]
    argument = "" if output_dir == "outputs" else f" {shlex.quote(output_dir)}"
    folder = f"{output_dir.rstrip('/')}/{outcome.sweep.path.name}"
    console.print(f"\nResults: {folder}", soft_wrap=True)
    if outcome.report_problem:
        print_error(
            f"{outcome.report_problem}\nTry again with: gpuexp report {shlex.quote(folder)}"
        )
    else:
        console.print(f"Report: {folder}/{REPORT_FILE}", soft_wrap=True)
    if outcome.tracking_problem:
        print_error(
            f"{outcome.tracking_problem}\n"
            f"No result is lost. Log them later with: gpuexp sync{argument}"
        )
    elif outcome.logged_to:
        console.print(f"Compare in MLflow: gpuexp ui{argument}", soft_wrap=True)
