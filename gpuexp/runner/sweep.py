"""Runs a plan, on this machine or through Slurm, reports its progress and writes its outputs."""

import shutil
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.hardware.host.system import read_text
from gpuexp.planning.devices import position_in_sweep
from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder import attempts
from gpuexp.results.folder.jobs import read_jobs
from gpuexp.results.folder.sweep import LOG_FILE, RESULT_FILE, SweepFolder, local_store
from gpuexp.results.labels import file_name
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.results.repeats import AUTO
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.local import LocalRun
from gpuexp.runner.outputs import Outcome, lock_sweep, log, prepare_outputs, write_outputs
from gpuexp.runner.resuming import require_same_devices
from gpuexp.runner.rounds import AutoRepeats, Tuner
from gpuexp.runner.slurm.queue import awaited_records
from gpuexp.runner.slurm.submission import require_usable, submit
from gpuexp.runner.workers.server_process import ServerProcess
from gpuexp.support.credentials import redact
from gpuexp.support.torchrun import torchrun_position
from gpuexp.support.words import without_controls
from gpuexp.tracking.tracker import Tracker, uri_for_stored

# A long sweep shows up in MLflow as it goes. Logging happens between points, never beside one.
_LOG_EVERY_S = 120
_MAX_LOGGING_SHARE = 0.05


class Listener:
    """Ignores every event. The command line overrides these to print them."""

    def on_start(self) -> None:
        pass

    def on_record(self, record: Record, done: int, total: int, elapsed_s: float) -> None:
        """`total` may change, if further points are chosen from the records."""

    def on_results(self, sweep: LoadedSweep) -> None:
        """Called straight after the last point, before the report is written."""


def run_plan(
    plan: Plan,
    helpers: Helpers,
    listener: Listener,
    *,
    resumed: SweepFolder | None = None,
    detach: bool = False,
) -> Outcome | None:
    """Returns None in torchrun's ranks other than rank 0, which keep no results.

    The caller must hold the lock of a `resumed` sweep. `detach` does not wait for Slurm's jobs.
    """
    if _run_if_later_rank(plan, helpers.server, is_resumed=bool(resumed)):
        return None
    if resumed and plan.points and not plan.launcher:
        require_same_devices(resumed, plan, helpers.server)
    listener.on_start()
    with ExitStack() as stack:
        tuner = Tuner(plan, plan.tuning) if plan.tuning else None
        outcome = Outcome(resumed or _new_sweep(plan, tuner))
        if not resumed:
            stack.enter_context(lock_sweep(outcome.sweep))
        typed = None if resumed else plan.settings["tracking"].get("uri")
        if outcome.sweep.tracking["name"] != "none":
            outcome.uri = typed or uri_for_stored(outcome.sweep)
        if typed:
            is_file = local_store(plan.settings["tracking"]) is not None
            outcome.named_server = None if is_file else redact(typed)
            if not (is_file and plan.rerun_of):  # a rerun takes over only a stored SQLite file
                helpers.tracker.named_uris.add(typed)
        if outcome.uri is None or plan.launcher:
            helpers.tracker.stop()
        if plan.launcher or not plan.points:
            helpers.server.stop()
        try:
            if plan.launcher:
                _run_through_slurm(plan, outcome, listener, detach)
            elif plan.points:
                local_run = stack.enter_context(LocalRun(plan, outcome.sweep.path, helpers.server))
                _run_here(plan, local_run, outcome, listener, helpers.tracker, tuner)
        except KeyboardInterrupt:
            outcome.interrupted = True
        except DiskFullError as error:
            outcome.disk_problem = f"{error}."
        except ConfigError:
            if not resumed and not any(outcome.sweep.finished()) and not read_jobs(outcome.sweep):
                shutil.rmtree(outcome.sweep.path)
            raise
        outcome.is_running = any(job.is_live for job in read_jobs(outcome.sweep))
        if outcome.is_running:
            return outcome
        if outcome.disk_problem:
            listener.on_results(outcome.results)
        else:
            write_outputs(outcome, helpers.tracker, listener.on_results)
    return outcome


def _new_sweep(plan: Plan, tuner: Tuner | None) -> SweepFolder:
    workloads = dict.fromkeys(point.config["workload"]["name"] for point in plan.points)
    name = file_name(plan.study.name if plan.study else "-".join(workloads))
    stored = replace(plan, points=[tuner.first_trial()]) if tuner else plan
    sweep = SweepFolder.create(plan.output_dir, name, stored.to_dict())
    if tuner:
        sweep.write_choices(plan.to_dict()["points"])
    return sweep


def _set_failures_aside(plan: Plan, sweep: SweepFolder) -> dict[Path, Path]:
    points = plan.pending if plan.tuning else plan.points
    folders = (sweep.path / point.folder for point in points)
    finished = (folder for folder in folders if (folder / RESULT_FILE).exists())
    return {old: new for folder in finished for old, new in attempts.set_aside(folder).items()}


def _run_here(
    plan: Plan,
    local_run: LocalRun,
    outcome: Outcome,
    listener: Listener,
    tracker: Tracker,
    tuner: Tuner | None,
) -> None:
    local_run.start(meanwhile=partial(prepare_outputs, plan, tracker, outcome.uri))
    tracker.pause()  # nothing may run beside a point
    outcome.sweep.outdate_report()
    _set_failures_aside(plan, outcome.sweep)
    chooser = tuner or (AutoRepeats(plan) if plan.settings["repeats"] == AUTO else None)
    if chooser:
        finished = {point.folder.name: point.record for point in outcome.sweep.finished()}
        for stored in outcome.sweep.plan["points"]:
            if stored["folder"] in finished:
                chooser.add(stored["index"], stored["repeat"], finished[stored["folder"]])
    done, start_s = 0, time.monotonic()
    log_at_s = start_s + _LOG_EVERY_S

    def on_record(point: Point, record: Record) -> None:
        nonlocal done, log_at_s
        done, total = done + 1, len(plan.points)
        if chooser:
            chooser.add(point.index, point.repeat, record)
            total = done + max(0, chooser.points_left)
        listener.on_record(record, done, total, time.monotonic() - start_s)
        is_due = (now_s := time.monotonic()) > log_at_s and done < total
        if outcome.uri and is_due and not local_run.is_spread and outcome.tracking_problem is None:
            log(outcome, tracker, is_between_points=True)
            tracker.stop()
            end_s = time.monotonic()
            log_at_s = end_s + max(_LOG_EVERY_S, (end_s - now_s) / _MAX_LOGGING_SHARE)

    local_run.run(on_record, chooser.rounds(outcome.sweep) if chooser else None)


def _run_through_slurm(plan: Plan, outcome: Outcome, listener: Listener, detach: bool) -> None:
    if plan.points:
        require_usable(plan, outcome.sweep)
        moved = _set_failures_aside(plan, outcome.sweep)
        try:
            submit(plan, outcome.sweep)
        except ConfigError:
            for old, new in moved.items():
                new.rename(old)
            raise
        outcome.sweep.outdate_report()
    if not detach:
        live = [job for job in read_jobs(outcome.sweep) if job.is_live]
        total, start_s = sum(len(job.folders) for job in live), time.monotonic()
        for done, record in enumerate(awaited_records(outcome.sweep, live), start=1):
            listener.on_record(record, done, total, time.monotonic() - start_s)


def is_later_rank() -> bool:
    """Whether torchrun started this process as any rank but the first."""
    position = torchrun_position()
    return position is not None and position.rank > 0


def _run_if_later_rank(plan: Plan, server: ServerProcess, is_resumed: bool) -> bool:
    """Under torchrun, a rank other than 0 runs every point and keeps nothing. Else False."""
    position = position_in_sweep(point.config for point in plan.points)
    if position is None and is_resumed and is_later_rank():  # the folder is rank 0's
        if plan.points:
            raise ConfigError("This sweep has no collectives. Resume it without torchrun.")
        return True
    if position is None or position.rank == 0:
        return False

    def print_failure(point: Point, record: Record) -> None:
        if record.status in FAILURE_STATUSES:  # its log is about to be thrown away
            log = read_text(Path(scratch, point.folder, LOG_FILE))
            text = f"Rank {position.rank}, {point.label}: {record.error}\n{log}"
            print(without_controls(text), file=sys.stderr)

    with tempfile.TemporaryDirectory() as scratch, LocalRun(plan, Path(scratch), server) as here:
        here.start()
        here.run(print_failure)
    return True
