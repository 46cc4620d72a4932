"""Runs a point in a process of the fork server's, and makes sure that it ends with a record."""

import json
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from gpuexp.hardware.gpu import Gpu
from gpuexp.hardware.host.system import oom_kill_count
from gpuexp.measuring.environment import now
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.planning.rules import is_stateless, sharing_key
from gpuexp.results.folder import attempts
from gpuexp.results.folder.sweep import RESULT_FILE, STARTED_FILE, read_record
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.runner.workers.server_process import RunPoint, ServerDiedError, ServerProcess
from gpuexp.support.credentials import forms, redact_file, stand_ins
from gpuexp.support.files import write_json

# A scheduler signals every process of a job, and the runner need not be the first.
_OWN_SIGNAL_WAIT_S = 1.0
_STOP_CODES = (-signal.SIGTERM, -signal.SIGHUP, -signal.SIGINT)


@dataclass
class PointRunner:
    """Runs one point at a time. A sweep has one of these, or one for each of placement.devices."""

    server: ServerProcess
    import_folders: list[str]
    gpu_lock: GpuLock
    # None where each point names its own device.
    gpu: Gpu | None
    # If a worker has stayed: which points it can take, and how many it has run.
    _sharing_key: str | None = None
    _points_before = 0

    def end_worker(self) -> None:
        """Returns once the last point's worker is gone, even if it could take another."""
        self.server.end_worker()
        self._points_before = 0

    def run(self, record: Record, folder: Path, timeout_s: float) -> Record:
        """Ends the last point's worker first, unless it has stayed and can take this point too."""
        key = sharing_key(record.config, record.repeat)
        if key != self._sharing_key or not self._points_before:
            self.end_worker()
        self._sharing_key = key
        attempts.clear(folder)
        process, had_company = record.method["process"], self._points_before > 0
        process["shared"] = self._sharing_key is not None
        process["points_before"] = self._points_before
        try:
            failure = self._run_worker(record, folder, timeout_s)
        finally:
            _redact_files(folder)
        started = folder / STARTED_FILE
        if not (folder / RESULT_FILE).exists():
            write_failure(read_record(started) if started.exists() else record, folder, *failure)
        started.unlink(missing_ok=True)
        result = read_record(folder / RESULT_FILE)
        if result.status in FAILURE_STATUSES:
            attempts.require_room(folder, result)
        if had_company and _may_be_caused_by_earlier_point(result):
            self.end_worker()
            attempts.set_aside(folder)
            return self.run(record, folder, timeout_s)
        return result

    def _run_worker(self, record: Record, folder: Path, timeout_s: float) -> tuple[str, str]:
        """Returns the status and the error to store if the worker leaves no record."""
        import_folders = [*self.import_folders, *filter(None, map(str, sys.path))]
        record_json, device = json.dumps(record.as_stored()), self.gpu.device if self.gpu else None
        job = RunPoint(record_json, folder, import_folders, timeout_s, device, stand_ins)
        points_before, self._points_before = self._points_before, 0
        oom_kills_before = oom_kill_count()
        try:
            exit_code, stays = self.server.run(job)
        except ServerDiedError as error:
            self._await_own_signal()
            return "failed", f"The process that starts points died. {error}".strip()
        if stays:
            self._points_before = points_before + 1
        if exit_code is None:
            return attempts.describe_timeout(timeout_s, folder)
        if exit_code in _STOP_CODES:
            self._await_own_signal()
        return attempts.describe_end(exit_code, oom_kill_count() > oom_kills_before)

    def _await_own_signal(self) -> None:
        """Waits for the signal to reach the runner too: a point stopped with it has not failed."""
        time.sleep(_OWN_SIGNAL_WAIT_S)
        self.server.raise_if_aborted()


def write_failure(record: Record, folder: Path, status: str, error: str) -> Record:
    failed = replace(record, status=status, error=error)
    failed.environment = record.environment | {"ended": now()}
    write_json(folder / RESULT_FILE, failed.as_stored())
    return failed


def _redact_files(folder: Path) -> None:
    """Those that the user's code has filled. A record is redacted as it is written."""
    for pattern in ("*.log", "*.csv", "trace/*.json") if forms() else ():
        for path in folder.glob(pattern):
            with suppress(OSError):
                redact_file(path)


def _may_be_caused_by_earlier_point(result: Record) -> bool:
    """Where no earlier point can be the cause, a second try would only hide a card's rare fault."""
    return result.status == "oom" or (result.status == "failed" and not is_stateless(result.config))
