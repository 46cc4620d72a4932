"""Copies a sweep's folder to MLflow, through a separate logging process.

That process can be killed when a store hangs, has telemetry off whatever the caller imported,
and leaves the caller's own MLflow state alone.
"""

import os
import signal
import subprocess
import tempfile
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from gpuexp.results.folder.sweep import URI_VARIABLE, SweepFolder, local_store
from gpuexp.results.stored import DEFAULT_EXPERIMENT
from gpuexp.support.credentials import redact
from gpuexp.support.processes import receive, start_connected

# Heartbeats. Only the silence after ASKING_STORE counts against tracking.timeout_s, since importing
# MLflow, creating a database or waiting for another sweep is not the store's fault.
ASKING_STORE, BUSY_HERE = "asking the store", "busy here"
DATABASE_FILE = "mlflow.db"
NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_START_LIMIT_S, _VIEW_LIMIT_S = 120, 30
# Every Databricks workspace has this folder.
_ON_DATABRICKS = f"/Shared/{DEFAULT_EXPERIMENT}"


class Overview(TypedDict):
    """The summary of a sweep, for its parent run and its saved view."""

    answer: list[str]
    # The columns of its table. The first one ranks the points.
    metrics: list[str]
    is_lower_better: bool
    # The parent run's metrics.
    figures: dict[str, float]


class TrackingError(RuntimeError):
    """The store could not be updated. The sweep's folder is not affected."""


@dataclass(frozen=True)
class Columns:
    """What a view shows, as MLflow keys."""

    params: list[str]
    # The one that ranks the points comes first.
    metrics: list[str]
    is_lower_better: bool
    tags: list[str]
    shortest_time_s: float = 0


@dataclass(frozen=True)
class LoggedSweep:
    experiment_id: str
    parent_run_id: str
    run_ids: list[str]
    # Matches the points' runs, without the parent run.
    search_filter: str
    columns: Columns
    # None if the store refused to save the view.
    view_key: str | None


def embedded_uri(output_dir: Path) -> str:
    return sqlite_uri(output_dir.absolute() / DATABASE_FILE)


def sqlite_uri(database: Path) -> str:
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")


def uri_for_stored(sweep: SweepFolder) -> str:
    """The store for a sweep, unless this command names one."""
    named = local_store(sweep.tracking) or os.environ.get(URI_VARIABLE)
    return named or embedded_uri(sweep.path.parent)


class Tracker(AbstractContextManager["Tracker"]):
    """One logging process, for any number of sweeps and stores. It starts at its first use."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._has_begun = False
        # The stores that the user has named. Any other may have come with someone else's folder.
        self.named_uris = {os.environ.get(URI_VARIABLE)}

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Starts to import MLflow in the background."""
        with suppress(OSError):  # `log` tries again, and reports the error
            self._spawn()

    def prepare(self, uri: str) -> None:
        """Starts to import what this store needs in the background, without touching the store."""
        with suppress(OSError):
            self._send("prepare", uri)

    def pause(self) -> None:
        """Suspends the process until the next request.

        Call it only after `start` or `prepare`, when the process holds no lock on a store.
        """
        if (process := self._process) is None:
            return
        # A paused orphan would never end. Its heartbeat shows that it will die with this process.
        self._connection.poll(_START_LIMIT_S)
        process.send_signal(signal.SIGSTOP)
        with suppress(ChildProcessError):  # it has ended, which `log` reports
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def begin(self, sweep: SweepFolder, uri: str, experiment: str | None = None) -> None:
        """Starts to log the sweep's points in the background. `log` must be the next call."""
        experiment = experiment or stored_experiment(sweep)
        with suppress(OSError):
            self._send("log_points", uri, uri in self.named_uris, sweep.path, experiment)
            self._has_begun = True

    def log(
        self, sweep: SweepFolder, uri: str, running: bool = False, overview: Overview | None = None
    ) -> LoggedSweep:
        """Adds whatever the store lacks, so it is safe to repeat."""
        try:
            if not self._has_begun:
                self._spawn()  # unlike `begin`, this raises if the process cannot start
                self.begin(sweep, uri)
            timeout_s = sweep.tracking.get("timeout_s", 30)
            logged: LoggedSweep = self._ask(timeout_s, "log_parent", running, overview)
        except (OSError, TrackingError) as error:
            self.stop()
            cause = redact(str(error))
            raise TrackingError(f"MLflow at {redact(uri)} was not updated: {cause}") from None
        except KeyboardInterrupt:  # or its late reply would be mistaken for the next request's
            self.stop()
            raise
        self._has_begun = False
        return logged

    def save_view(self, key: str, view: str) -> bool:
        """Call it straight after `log`. Returns False if the store refused the view."""
        with suppress(TrackingError):
            return bool(self._ask(_VIEW_LIMIT_S, "save_view", key, view))
        return False

    def stop(self) -> None:
        process, self._process, self._has_begun = self._process, None, False
        if process:
            with self._output, self._connection, process:
                process.kill()

    def _spawn(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            self._output = output = tempfile.TemporaryFile()  # noqa: SIM115
            self._process, self._connection = start_connected(
                "gpuexp.tracking.process", stdout=output, stderr=output, start_new_session=True
            )
        return self._process

    def _send(self, *request: object) -> None:
        """A request is a name that the process knows, and its arguments."""
        self._spawn().send_signal(signal.SIGCONT)
        with suppress(ConnectionError):  # it has ended, and its last reply may say why
            self._connection.send(request)

    def _ask(self, store_timeout_s: float, *request: object) -> Any:
        """Sends the request, and reads heartbeats until the reply comes."""
        self._send(*request)
        limit_s: float = _START_LIMIT_S
        while self._connection.poll(limit_s):
            if (reply := receive(self._connection)) is None:
                self._output.seek(0)
                lines = self._output.read().decode(errors="replace").strip().splitlines()
                raise TrackingError(lines[-1] if lines else "the logging process died")
            if isinstance(reply, TrackingError):
                raise reply
            if reply not in (ASKING_STORE, BUSY_HERE):
                return reply
            limit_s = store_timeout_s if reply == ASKING_STORE else _START_LIMIT_S
        raise TrackingError(f"it gave no answer for {limit_s:g} s (tracking.timeout_s)")


def stored_experiment(sweep: SweepFolder) -> str:
    return str(sweep.tracking.get("experiment", DEFAULT_EXPERIMENT))


def experiment_to_sync(sweep: SweepFolder, uri: str) -> str:
    """MLFLOW_EXPERIMENT_NAME applies to a sweep that has no experiment of its own in this store."""
    stored = stored_experiment(sweep)
    has_own = stored != DEFAULT_EXPERIMENT and name_in_store(stored, uri) is not None
    return stored if has_own else os.environ.get("MLFLOW_EXPERIMENT_NAME", "").strip() or stored


def name_in_store(name: str, uri: str) -> str | None:
    """None for a name that the store cannot have."""
    if uri.partition(":")[0] != "databricks" or name.startswith("/"):
        return name
    return _ON_DATABRICKS if name == DEFAULT_EXPERIMENT else None
