"""Runs a plan before the user's eyes, or shows what it would run."""

import shlex
from collections import defaultdict
from datetime import timedelta
from functools import partial
from pathlib import Path

from rich.console import Console

from gpuexp.cli.main import EXIT_FAILED, EXIT_INTERRUPTED, print_error
from gpuexp.cli.summary import print_progress, print_summary
from gpuexp.cli.terminal import make_console, plain_table
from gpuexp.cli.verdicts import print_verdicts
from gpuexp.config.plan import Plan
from gpuexp.credentials import redact
from gpuexp.errors import ConfigError
from gpuexp.results.folder import REPORT_FILE, SweepFolder
from gpuexp.results.jobs import JOB_LOGS_DIR, job_shortfalls, read_jobs
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.runner.forecast import Forecast, forecast
from gpuexp.runner.server_process import ServerProcess
from gpuexp.runner.sweep import Outcome, run_plan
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
    counted = _points(len(plan.points))
    if repeats > 1 and len(plan.points) == repeats * len(seconds):
        counted = f"{_points(len(seconds))} × {repeats} repeats"
    console.print(f"\n{counted}. {_duration_text(plan, expected)} Nothing was run.")
    return 0


def _points(count: int) -> str:
    return f"{count} point{'s' * (count != 1)}"


def _duration_text(plan: Plan, expected: Forecast) -> str:
    total = timedelta(seconds=round(expected.total_s))
    text = f"It should take about {total} on {expected.gpu_name or 'this CPU'}"
    if expected.unknown_steps:
        text += ", or longer if a step is slow"
    if plan.study and not plan.study.quick and expected.total_s > 60:
        text += "; a study's short form is quick=true"
    return f"{text}."


def execute(
    plan: Plan,
    fail_on_claim: bool,
    server: ServerProcess | None = None,
    detach: bool = False,
    resumed: SweepFolder | None = None,
) -> tuple[SweepFolder, int]:
    """The sweep, and the exit code."""
    if fail_on_claim and not (plan.study and plan.study.claims):
        raise ConfigError(
            "--fail-on-claim: this run has no claims. Name a study, or drop the flag."
        )
    if detach and (fail_on_claim or not plan.launcher):
        raise ConfigError("--detach needs hydra/launcher=slurm, and no --fail-on-claim.")
    progress, console = make_console(stderr=True), make_console()
    progress.print(_opening(plan), style="dim")
    if plan.study and plan.points and not plan.launcher:
        progress.print(_duration_text(plan, forecast(plan)), style="dim")
    on_progress = partial(print_progress, progress)
    outcome = run_plan(plan, on_progress, server=server, resumed=resumed, detach=detach)
    sweep = outcome.sweep
    folder = _shortest_path(sweep.path) if resumed else _as_typed(plan, sweep)
    if outcome.has_live_jobs:
        _print_live_jobs(console, sweep, folder)
        return sweep, EXIT_INTERRUPTED if outcome.interrupted else 0
    points = list(sweep.finished())
    print_summary(console, points, plan.swept_keys)
    a_claim_fails = print_verdicts(console, sweep)
    _print_whereabouts(console, outcome, folder)
    is_incomplete = _print_what_is_left(outcome, len(points), folder)
    if outcome.interrupted:
        return sweep, EXIT_INTERRUPTED
    failed = is_incomplete or any(point.record.status in FAILURE_STATUSES for point in points)
    return sweep, EXIT_FAILED if failed or (fail_on_claim and a_claim_fails) else 0


def _opening(plan: Plan) -> str:
    if not plan.points:
        return "No point is left to start"
    config, total = plan.points[0].config, len(plan.points)
    if config.get("share_process") and total > 1:
        text = f"Running {_points(total)}, in shared processes where they are compatible"
    else:
        text = f"Running {_points(total)}{', each' * (total > 1)} in a fresh process"
    return text + ", one on each GPU at a time" * (config["placement"].get("devices") is not None)


def _as_typed(plan: Plan, sweep: SweepFolder) -> Path:
    return Path(plan.points[0].config["output_dir"], sweep.path.name)


def _shortest_path(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if Path.cwd() in path.parents else path


def _quoted(path: Path) -> str:
    return shlex.quote(str(path.expanduser()))


def _print_live_jobs(console: Console, sweep: SweepFolder, folder: Path) -> None:
    arrays = dict.fromkeys(job.id.partition("_")[0] for job in read_jobs(sweep) if job.is_live)
    console.print(
        f"The jobs go on, and write to {folder}.\n"
        f"Gather them with: gpuexp sync {_quoted(folder)}\n"
        f"Stop them with: scancel {' '.join(arrays)}",
        soft_wrap=True,
    )


def _print_whereabouts(console: Console, outcome: Outcome, folder: Path) -> None:
    argument = "" if folder.parent == Path("outputs") else f" {_quoted(folder.parent)}"
    console.print(f"\nResults: {folder}", soft_wrap=True)
    if outcome.report_problem:
        print_error(f"{outcome.report_problem}\nTry again with: gpuexp report {_quoted(folder)}")
    elif not outcome.disk_problem:
        console.print(f"Report: {folder / REPORT_FILE}", soft_wrap=True)
    if outcome.tracking_problem:
        print_error(
            f"{outcome.tracking_problem}\n"
            f"No result is lost. Log them later with: gpuexp sync{argument}"
        )
    elif outcome.logged_to:
        console.print(f"Compare in MLflow: gpuexp ui{argument}", soft_wrap=True)


def _print_what_is_left(outcome: Outcome, finished: int, folder: Path) -> bool:
    """Returns whether anything is."""
    planned, causes = len(outcome.sweep.plan["points"]), job_shortfalls(outcome.sweep)
    if causes:
        causes.append(f"The jobs' logs are in {folder / JOB_LOGS_DIR}.")
    if outcome.disk_problem:
        causes.append(outcome.disk_problem)
    if outcome.interrupted:
        causes.append("Interrupted.")
    if not causes and finished == planned:
        return False
    first_step = "Make room, then finish" if outcome.disk_problem else "Finish"
    print_error(
        f"{' '.join([*causes, str(finished)])} of {planned} points finished, and are kept.\n"
        f"{first_step} the sweep with: gpuexp resume {_quoted(folder)}"
    )
    return True
