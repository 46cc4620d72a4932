"""Runs a point in a process of the fork server's, and makes sure that it ends with a record."""

import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from gpuexp.hardware.host.system import oom_kill_count
from gpuexp.measuring.environment import now
from gpuexp.planning.rules import is_stateless, sharing_key
from gpuexp.results.folder import attempts
from gpuexp.results.folder.attempts import describe_end, describe_timeout
from gpuexp.results.folder.sweep import RESULT_FILE, STARTED_FILE, read_record
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.results.stored import Config
from gpuexp.runner.workers.server_process import (
    AbortedError,
    RunPoint,
    ServerDiedError,
    ServerProcess,
)
from gpuexp.support.credentials import forms, redact_file, stand_ins
from gpuexp.support.files import write_json

# A scheduler signals every process of a job, and the runner need not be the first.
_OWN_SIGNAL_WAIT_S = 1.0
_STOP_CODES = (-signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT)


class PointRunner:
    def __init__(self, import_folders: list[str], server: ServerProcess) -> None:
        self._import_folders = [*import_folders, *filter(None, map(str, sys.path))]
        self.server = server
        # If a worker has stayed: which points it can take, and how many it has run.
        self._sharing_key: str | None = None
        self._points_before = 0

    def end_worker(self) -> None:
        """Returns once the last point's worker is gone, even if it could take another."""
        self.server.end_worker()
        self._points_before = 0

    def make_way_for(self, config: Config, repeat: int) -> None:
        """Ends the last point's worker, unless it has stayed and can take this point too."""
        key = sharing_key(config, repeat)
        if key != self._sharing_key or not self._points_before:
            self.end_worker()
        self._sharing_key = key

    def run(
        self,
        record: Record,
        folder: Path,
        timeout_s: float | None = None,
        device: str | None = None,
    ) -> Record:
        """Call `make_way_for` first. `device` is the GPU that a sweep over several assigned."""
        if (folder / RESULT_FILE).exists():  # as when Slurm has requeued a job
            return read_record(folder / RESULT_FILE)
        had_company = self._points_before > 0
        result = self._attempt(record, folder, timeout_s or record.config["timeout_s"], device)
        if had_company and _may_be_caused_by_earlier_point(result):
            self.end_worker()
            attempts.set_aside(folder)
            return self.run(record, folder, timeout_s, device)
        return result

    def _attempt(
        self, record: Record, folder: Path, timeout_s: float, device: str | None
    ) -> Record:
        attempts.clear(folder)
        is_shared = self._sharing_key is not None
        process = record.method.setdefault("process", {})
        process["shared"], process["points_before"] = is_shared, self._points_before
        job: RunPoint = {
            "kind": "run_point",
            "record": record.as_stored(),
            "folder": str(folder),
            "import_folders": self._import_folders,
            "timeout_s": timeout_s,
            "device": device,
            "may_stay": is_shared,
            "secrets": dict(stand_ins()),
        }
        try:
            failure = self._run_worker(job)
        finally:
            _redact_files(folder)
        if not (folder / RESULT_FILE).exists():
            started = folder / STARTED_FILE
            ended = read_record(started) if started.exists() else Record(**record.to_dict())
            ended.status, ended.error = failure
            ended.environment["ended"] = now()
            write_json(folder / RESULT_FILE, ended.as_stored())
        (folder / STARTED_FILE).unlink(missing_ok=True)
        result = read_record(folder / RESULT_FILE)
        if result.status in FAILURE_STATUSES:
            attempts.require_room(folder, result)
        return result

    def _run_worker(self, job: RunPoint) -> tuple[str, str]:
        """Returns the status and the error to store if the worker leaves no record."""
        points_before, self._points_before = self._points_before, 0
        oom_kills_before = oom_kill_count()
        try:
            reply = self.server.run(job)
        except ServerDiedError as error:
            self._await_own_signal()
            return "failed", f"The process that starts points died. {error}".strip()
        if reply["stays"]:
            self._points_before = points_before + 1
        if reply["exit_code"] is None:
            return describe_timeout(job["timeout_s"], Path(job["folder"]))
        if reply["exit_code"] in _STOP_CODES:
            self._await_own_signal()
        return describe_end(reply["exit_code"], oom_kill_count() > oom_kills_before)

    def _await_own_signal(self) -> None:
        """Waits for the signal to reach the runner too: a point stopped with it has not failed."""
        time.sleep(_OWN_SIGNAL_WAIT_S)
        if self.server.is_aborted:
            raise AbortedError


def _redact_files(folder: Path) -> None:
    """Those that the user's code has filled. A record is redacted as it is written."""
    for pattern in ("*.log", "*.csv", "trace/*.json") if forms() else ():
        for path in folder.glob(pattern):
            with suppress(OSError):
                redact_file(path)


def _may_be_caused_by_earlier_point(result: Record) -> bool:
    """Where no earlier point can be the cause, a second try would only hide a card's rare fault."""
    return result.status == "oom" or (result.status == "failed" and not is_stateless(result.config))
