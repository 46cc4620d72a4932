"""Runs a plan, one point at a time."""

import copy
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gpuexp.config.labels import file_name
from gpuexp.config.plan import Plan, Point
from gpuexp.config.ranks import seat_in_sweep
from gpuexp.credentials import redact
from gpuexp.hardware.host import read_text
from gpuexp.results.folder import LOG_FILE, SweepFolder
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.results.rows import write_results_csv
from gpuexp.results.tracking import TrackingError, log_sweep, tracking_uri
from gpuexp.runner.environment import host_environment, now
from gpuexp.runner.launcher import Launcher

# A long sweep shows up in MLflow as it goes. Logging happens between points, never beside one.
_LOG_EVERY_S = 120


@dataclass(frozen=True)
class Progress:
    done: int
    total: int
    record: Record
    time_left_s: float


@dataclass
class Outcome:
    sweep: SweepFolder
    interrupted: bool = False
    logged_to: str | None = None
    tracking_problem: str | None = None
    report_problem: str | None = None


def follow_rank_zero(plan: Plan) -> bool:
    """Under torchrun, any rank but the first takes part in each point, and keeps nothing.

    Returns whether this process was such a rank.
    """
    seat = seat_in_sweep(point.config for point in plan.points)
    if seat is None or seat.rank == 0:
        return False
    environment = host_environment()
    with (
        tempfile.TemporaryDirectory() as scratch,
        Launcher(plan.import_folders, _modules_to_preload(plan)) as launcher,
    ):
        for point in plan.points:
            folder = Path(scratch, point.folder)
            limit_s = seat.time_limit_s(point.config["timeout_s"])
            record = launcher.run(new_record(point, environment), folder, limit_s)
            if record.status in FAILURE_STATUSES:  # its log is about to be thrown away
                log = read_text(folder / LOG_FILE)
                print(f"Rank {seat.rank}, {point.label}: {record.error}\n{log}", file=sys.stderr)
    return True


def run_plan(plan: Plan, on_progress: Callable[[Progress], None] = lambda _: None) -> Outcome:
    workloads = dict.fromkeys(point.config["workload"]["name"] for point in plan.points)
    name = file_name(plan.study.name if plan.study else "-".join(workloads))
    outcome = Outcome(SweepFolder.create(plan.output_dir, name, asdict(plan)))
    try:
        _run_points(plan, outcome, on_progress)
    except KeyboardInterrupt:
        outcome.interrupted = True
    write_results_csv(outcome.sweep)
    _report(outcome)
    try:
        _log(plan, outcome, running=False)
    except KeyboardInterrupt:
        outcome.interrupted, outcome.tracking_problem = True, "Logging to MLflow was interrupted."
    return outcome


def _run_points(plan: Plan, outcome: Outcome, on_progress: Callable[[Progress], None]) -> None:
    environment, total = host_environment(), len(plan.points)
    with Launcher(plan.import_folders, _modules_to_preload(plan)) as launcher:
        launcher.start()
        start_s = logged_s = time.monotonic()
        for done, point in enumerate(plan.points, start=1):
            folder = outcome.sweep.path / point.folder
            record = launcher.run(new_record(point, environment), folder)
            time_left_s = (time.monotonic() - start_s) / done * (total - done)
            on_progress(Progress(done, total, record, time_left_s))
            overdue = time.monotonic() - logged_s > _LOG_EVERY_S
            if overdue and done < total and outcome.tracking_problem is None:
                _log(plan, outcome, running=True)
                logged_s = time.monotonic()


def new_record(point: Point, environment: dict[str, Any]) -> Record:
    return Record(
        point.label,
        copy.deepcopy(point.config),
        arm=point.arm,
        repeat=point.repeat,
        environment=environment | {"started": now()},
    )


def _modules_to_preload(plan: Plan) -> list[str]:
    """What many points import is imported once. The user's modules are not: they may use CUDA."""
    options = (option for point in plan.points for option in point.config.values())
    targets = {option.get("_target_", "") for option in options if isinstance(option, dict)}
    modules = {target.rpartition(".")[0] for target in targets if target.startswith("gpuexp.")}
    return sorted(modules)


def _report(outcome: Outcome) -> None:
    try:
        from gpuexp.analysis.report import write_report  # matplotlib would delay the first point

        write_report(outcome.sweep)
    except KeyboardInterrupt:
        outcome.interrupted, outcome.report_problem = True, "The report was interrupted."
    except Exception as error:  # the table and MLflow must not depend on a figure
        outcome.report_problem = f"The report failed ({type(error).__name__}: {error})."


def _log(plan: Plan, outcome: Outcome, running: bool) -> None:
    if plan.tracking["name"] == "none":
        return
    uri = tracking_uri(plan.tracking.get("uri"), plan.output_dir)
    try:
        log_sweep(outcome.sweep, uri, running)
    except TrackingError as error:
        outcome.tracking_problem = str(error)
    else:
        outcome.logged_to, outcome.tracking_problem = redact(uri), None
