"""Turns a sweep's records into its table, its report and its MLflow runs."""

import csv
import json
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.analysis.points import finished_with_derived
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.planning.plan import Plan
from gpuexp.reporting.verdict_files import VERDICT_FILES, verdict_files
from gpuexp.results.folder.rows import write_results_csv
from gpuexp.results.folder.sweep import REPORT_FILE, TABLE_FILE, SweepFolder
from gpuexp.results.statistics import load_scipy
from gpuexp.runner.overview import overview_of
from gpuexp.runner.slurm.queue import refresh_jobs
from gpuexp.runner.sweep_lock import SweepBusyError, lock_sweep
from gpuexp.support.credentials import redact
from gpuexp.support.files import write_atomically
from gpuexp.support.processes import has_spare_cores
from gpuexp.tracking.messages import Overview
from gpuexp.tracking.tracker import LoggedSweep, Tracker, TrackingError


@dataclass
class Outcome:
    sweep: SweepFolder
    interrupted: bool = False
    logged_to: str | None = None
    tracking_problem: str | None = None
    report_problem: str | None = None
    disk_problem: str | None = None
    # Whether Slurm's jobs, or another process, are still at work on the sweep.
    is_running: bool = False
    logged: LoggedSweep | None = None
    # The server that tracking.uri named in this run, redacted. A later command must name it again.
    named_server: str | None = None

    @cached_property
    def results(self) -> LoadedSweep:
        """For use after the last point."""
        return LoadedSweep.of(self.sweep)


def prepare_to_gather(plan: Plan, sweep: SweepFolder, tracker: Tracker, uri: str | None) -> None:
    """Does ahead what needs no result. The tracker works on until the caller pauses it."""
    if uri:
        tracker.prepare(uri)
    if not has_spare_cores():  # the first point would have to wait
        return
    if plan.study or any(point.repeat for point in plan.points):
        load_scipy()
    if sweep.settings["report"]:
        with suppress(Exception):  # writing the report meets it again, and says so
            from gpuexp.reporting.report import prepare_report

            prepare_report()


def gather(
    outcome: Outcome, tracker: Tracker, uri: str | None, show: Callable[[LoadedSweep], None]
) -> None:
    """Calls `show` before any file is written. The tracker logs the points meanwhile."""
    try:
        if uri:
            tracker.begin(outcome.sweep, uri)
        show(outcome.results)
    except KeyboardInterrupt:
        outcome.interrupted = True
    finally:  # a closed pipe or terminal must not cost the files
        _write_files(outcome)
        try:
            if uri:
                log(outcome, tracker, uri, False, _overview(outcome))
        except KeyboardInterrupt:
            outcome.interrupted = True
            outcome.tracking_problem = "Logging to MLflow was interrupted."


def catch_up(sweep: SweepFolder, tracker: Tracker, uri: str, experiment: str) -> Outcome:
    """Gathers a sweep that another process ran, or is running."""
    outcome = Outcome(sweep)
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_sweep(sweep, "gpuexp sync"))
            outcome.is_running = any(job.is_live for job in refresh_jobs(sweep))
        except SweepBusyError:
            outcome.is_running = True
        tracker.begin(sweep, uri, experiment)
        try:
            if not outcome.is_running and _is_out_of_date(outcome.results):
                _write_files(outcome)
        except ConfigError:  # as for a later format: the next sweep must not wait behind this one
            tracker.stop()
            raise
        if outcome.interrupted:
            raise KeyboardInterrupt
        log(outcome, tracker, uri, outcome.is_running, _overview(outcome))
    return outcome


def _overview(outcome: Outcome) -> Overview | None:
    with suppress(Exception):  # the report has met it too, and the points must still be logged
        return overview_of(outcome.results)
    return None


def log(
    outcome: Outcome, tracker: Tracker, uri: str, running: bool, overview: Overview | None = None
) -> None:
    try:
        outcome.logged = tracker.log(outcome.sweep, uri, running, overview)
    except TrackingError as error:
        outcome.tracking_problem = str(error)
    else:
        outcome.logged_to, outcome.tracking_problem = redact(uri), None


def _is_out_of_date(sweep: LoadedSweep) -> bool:
    """Goes by what the table lists, since copying a folder changes the times of its files."""
    try:
        with (sweep.path / TABLE_FILE).open(newline="", encoding="utf-8-sig") as file:
            listed = [(row["folder"].split("/")[-1], row["status"]) for row in csv.DictReader(file)]
    except (OSError, ValueError, KeyError, AttributeError, csv.Error):
        return True
    if listed != [(point.folder.name, point.record.status) for point in sweep.finished()]:
        return True
    if sweep.settings["report"] and not (sweep.path / REPORT_FILE).exists():
        return True
    return not all(_is_readable(sweep.path / name) for name in verdict_files(sweep))


def _is_readable(path: Path) -> bool:
    try:
        return bool(json.loads(path.read_bytes()) is not None)
    except (OSError, ValueError):
        return False


def _write_files(outcome: Outcome) -> None:
    sweep = outcome.results
    try:
        # These may be of fewer points, and `sync` writes again whatever is missing.
        sweep.outdate_report()
        for name in VERDICT_FILES:
            (sweep.path / name).unlink(missing_ok=True)
        write_results_csv(sweep, finished_with_derived(sweep))
        for name, text in verdict_files(sweep).items():
            write_atomically(sweep.path / name, text)
        if sweep.settings["report"]:
            from gpuexp.reporting.report import write_report  # matplotlib is slow to import

            write_report(sweep)
    except KeyboardInterrupt:
        outcome.interrupted, outcome.report_problem = True, "The report was interrupted."
    except DiskFullError as error:
        outcome.disk_problem = f"{error}."
    except Exception as error:  # a figure that fails must not keep the sweep out of MLflow
        outcome.report_problem = f"The report failed ({type(error).__name__}: {error})."
