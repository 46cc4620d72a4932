"""Runs a plan, on this machine or through Slurm, and writes its outputs."""

import shutil
import time
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder import attempts
from gpuexp.results.folder.jobs import read_jobs
from gpuexp.results.folder.stores import local_store
from gpuexp.results.folder.sweep import RESULT_FILE, SweepFolder
from gpuexp.results.labels import file_name
from gpuexp.results.record import Record
from gpuexp.results.repeats import AUTO
from gpuexp.runner.follower import run_if_later_rank
from gpuexp.runner.gathering import Outcome, gather, log, prepare_to_gather
from gpuexp.runner.helpers import Helpers
from gpuexp.runner.local import LocalRun
from gpuexp.runner.progress import Listener, Progress
from gpuexp.runner.resuming import require_same_devices
from gpuexp.runner.rounds import AutoRepeats, Tuner
from gpuexp.runner.slurm.queue import JobWatcher
from gpuexp.runner.slurm.submission import require_usable, submit
from gpuexp.runner.sweep_lock import lock_sweep
from gpuexp.support.credentials import redact
from gpuexp.tracking.tracker import Tracker, tracking_uri, uri_for_stored

# A long sweep shows up in MLflow as it goes. Logging happens between points, never beside one.
_LOG_EVERY_S = 120
_MAX_LOGGING_SHARE = 0.05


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
    if run_if_later_rank(plan, helpers.server, is_resumed=bool(resumed)):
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
        uri = None
        if outcome.sweep.tracking["name"] != "none":
            uri = uri_for_stored(resumed) if resumed else tracking_uri(typed, plan.output_dir)
        if typed:
            is_file = local_store(plan.settings["tracking"]) is not None
            outcome.named_server = None if is_file else redact(typed)
            if not (is_file and plan.rerun_of):  # a rerun takes over only a stored SQLite file
                helpers.tracker.named_uris.add(typed)
        if uri is None or plan.launcher:
            helpers.tracker.stop()
        if plan.launcher or not plan.points:
            helpers.server.stop()
        try:
            if plan.launcher:
                _run_through_slurm(plan, outcome, listener, detach)
            elif plan.points:
                local_run = stack.enter_context(LocalRun(plan, outcome.sweep.path, helpers.server))
                _run_here(plan, local_run, outcome, listener, helpers.tracker, uri, tuner)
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
            gather(outcome, helpers.tracker, uri, listener.on_results)
    return outcome


def _new_sweep(plan: Plan, tuner: Tuner | None) -> SweepFolder:
    workloads = dict.fromkeys(point.config["workload"]["name"] for point in plan.points)
    name = file_name(plan.study.name if plan.study else "-".join(workloads))
    if tuner is None:
        return SweepFolder.create(plan.output_dir, name, plan.to_dict())
    first = replace(plan, points=[tuner.first_trial()])
    sweep = SweepFolder.create(plan.output_dir, name, first.to_dict())
    sweep.write_choices(plan.to_dict()["points"])
    return sweep


def _set_failures_aside(plan: Plan, sweep: SweepFolder) -> dict[Path, Path]:
    folders = (
        sweep.path / point.folder for point in (plan.pending if plan.tuning else plan.points)
    )
    finished = (folder for folder in folders if (folder / RESULT_FILE).exists())
    return {old: new for folder in finished for old, new in attempts.set_aside(folder).items()}


def _run_here(
    plan: Plan,
    local_run: LocalRun,
    outcome: Outcome,
    listener: Listener,
    tracker: Tracker,
    uri: str | None,
    tuner: Tuner | None,
) -> None:
    local_run.start(meanwhile=partial(prepare_to_gather, plan, outcome.sweep, tracker, uri))
    tracker.pause()  # nothing may run beside a point
    outcome.sweep.outdate_report()
    _set_failures_aside(plan, outcome.sweep)
    chooser = tuner or (AutoRepeats(plan) if plan.settings["repeats"] == AUTO else None)
    if chooser:
        finished = {point.folder.name: point.record for point in outcome.sweep.finished()}
        for stored in outcome.sweep.plan["points"]:
            if stored["folder"] in finished:
                chooser.add(stored["index"], stored["repeat"], finished[stored["folder"]])
    progress = Progress(len(plan.points), listener)
    log_at_s = time.monotonic() + _LOG_EVERY_S

    def on_record(point: Point, record: Record) -> None:
        nonlocal log_at_s
        if chooser:
            chooser.add(point.index, point.repeat, record)
            progress.total = progress.done + 1 + max(0, chooser.points_left)
        progress.count(record)
        is_due = (start_s := time.monotonic()) > log_at_s and progress.done < progress.total
        if uri and is_due and not local_run.is_spread and outcome.tracking_problem is None:
            log(outcome, tracker, uri, running=True)
            tracker.stop()
            end_s = time.monotonic()
            log_at_s = end_s + max(_LOG_EVERY_S, (end_s - start_s) / _MAX_LOGGING_SHARE)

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
        watch = JobWatcher(outcome.sweep)
        progress = Progress(watch.point_count, listener)
        for record in watch.records():
            progress.count(record)
