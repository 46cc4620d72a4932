"""Copies a sweep's folder to MLflow, from a process of its own.

That process can be killed when a store hangs, has telemetry off whatever the caller imported,
and leaves the caller's own MLflow state alone.
"""

import json
import os
import select
import signal
import subprocess
import tempfile
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

import msgspec

from gpuexp.results.folder.stores import URI_VARIABLE, local_store
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.credentials import redact
from gpuexp.support.processes import module_command, module_environment
from gpuexp.tracking.experiment_name import stored_experiment
from gpuexp.tracking.messages import ASKING_STORE, BUSY_HERE, Overview, Request
from gpuexp.tracking.ui.views import Columns

DATABASE_FILE = "mlflow.db"
QUIET_MLFLOW = {"MLFLOW_DISABLE_TELEMETRY": "true", "DO_NOT_TRACK": "true"}
_START_LIMIT_S, _VIEW_LIMIT_S = 120, 30


class TrackingError(RuntimeError):
    """The store could not be updated. The folder is whole."""


@dataclass(frozen=True)
class LoggedSweep:
    experiment_id: str
    parent_run_id: str
    run_ids: list[str]
    # It finds the points' runs alone.
    search_filter: str
    columns: Columns
    # Of the saved view. None if the store took none.
    view_key: str | None


def tracking_uri(configured: str | None, output_dir: Path) -> str:
    return configured or os.environ.get(URI_VARIABLE) or embedded_uri(output_dir)


def embedded_uri(output_dir: Path) -> str:
    return sqlite_uri(output_dir.absolute() / DATABASE_FILE)


def sqlite_uri(database: Path) -> str:
    return "sqlite:///" + str(database).replace("%", "%25").replace("?", "%3F")


def uri_for_stored(sweep: SweepFolder) -> str:
    """Where a sweep that was read back belongs."""
    return tracking_uri(local_store(sweep.tracking), sweep.path.parent)


class Tracker:
    """One logging process, for any number of sweeps and stores. It starts at its first use."""

    def __init__(self) -> None:
        self._resources: ExitStack | None = None
        self._has_begun = False
        # The stores that the user has named. Any other may have come with someone else's folder.
        self.named_uris = {os.environ.get(URI_VARIABLE)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        """Begins to import MLflow, and returns at once."""
        with suppress(OSError):  # `log` tries again, and says why
            self._spawn()

    def prepare(self, uri: str) -> None:
        """Begins to load what this store needs, without touching it, and returns at once."""
        with suppress(OSError):
            self._send({"kind": "prepare", "uri": uri})

    def pause(self) -> None:
        """Returns once the process has stopped running. The next request continues it.

        It is for a process that has been started or prepared, and so holds no lock on a store.
        """
        if self._resources is None:
            return
        assert self._process.stdout is not None
        # Its first line shows that it will die with this process. A paused orphan would never end.
        select.select([self._process.stdout], [], [], _START_LIMIT_S)
        self._process.send_signal(signal.SIGSTOP)
        with suppress(ChildProcessError):  # it has ended, which `log` reports
            os.waitid(os.P_PID, self._process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)

    def begin(self, sweep: SweepFolder, uri: str, experiment: str | None = None) -> None:
        """Begins to log the sweep's points, and returns at once. `log` must be the next call."""
        with suppress(OSError):
            self._log_points(sweep, uri, experiment)

    def log(
        self, sweep: SweepFolder, uri: str, running: bool = False, overview: Overview | None = None
    ) -> LoggedSweep:
        """Adds whatever the store lacks, so it is safe to repeat."""
        try:
            if not self._has_begun:
                self._log_points(sweep, uri)
            self._send({"kind": "conclude", "running": running, "overview": overview})
            answer = self._answer(sweep.tracking.get("timeout_s", 30))
        except OSError as error:
            answer = {"error": str(error)}
        except KeyboardInterrupt:  # or its late answer would be taken for the next request's
            self.stop()
            raise
        self._has_begun = False
        if "error" in answer:
            self.stop()
            raise TrackingError(
                f"MLflow at {redact(uri)} was not updated: {redact(answer['error'])}"
            )
        return msgspec.convert(answer, LoggedSweep)

    def save_view(self, key: str, view: str) -> str | None:
        """Straight after `log`. Returns the key, or None if the store took no view."""
        self._send({"kind": "save_view", "key": key, "view": view})
        return self._answer(_VIEW_LIMIT_S).get("key")

    def stop(self) -> None:
        resources, self._resources, self._has_begun = self._resources, None, False
        if resources is not None:
            resources.close()

    def _log_points(self, sweep: SweepFolder, uri: str, experiment: str | None = None) -> None:
        name = experiment or stored_experiment(sweep)
        self._send(
            {
                "kind": "log_points",
                "uri": uri,
                "is_named": uri in self.named_uris,
                "sweep": str(sweep.path),
                "experiment": name,
            }
        )
        self._has_begun = True

    def _spawn(self) -> None:
        if self._resources is not None:
            return
        environment = module_environment() | QUIET_MLFLOW
        # MLflow's default retries take minutes to report a server that is down.
        environment.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        with ExitStack() as resources:
            self._errors = resources.enter_context(tempfile.TemporaryFile())
            process = subprocess.Popen(
                module_command("gpuexp.tracking.process"),
                env=environment,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                start_new_session=True,
            )
            self._process = resources.enter_context(process)
            resources.callback(process.kill)
            self._resources = resources.pop_all()

    def _send(self, request: Request) -> None:
        self._spawn()
        self._process.send_signal(signal.SIGCONT)
        assert self._process.stdin is not None
        with suppress(BrokenPipeError):  # it may have said why it ended
            self._process.stdin.write(json.dumps(request).encode() + b"\n")

    def _answer(self, silence_limit_s: float) -> dict[str, Any]:
        assert self._process.stdout is not None
        if answer := _await_answer(self._process.stdout, silence_limit_s):
            return answer
        self._errors.seek(0)
        lines = self._errors.read().decode(errors="replace").strip().splitlines()
        return {"error": lines[-1] if lines else "the logging process died"}


def log_sweep(sweep: SweepFolder, uri: str, running: bool = False) -> LoggedSweep:
    with Tracker() as tracker:
        return tracker.log(sweep, uri, running)


def _await_answer(messages: IO[bytes], silence_limit_s: float) -> dict[str, Any]:
    """The answer is a line of JSON. Lines before it are signs of life."""
    limit_s: float = _START_LIMIT_S
    while select.select([messages], [], [], limit_s)[0]:
        line = messages.readline().decode()
        if line not in (ASKING_STORE, BUSY_HERE):
            return dict(json.loads(line)) if line.endswith("\n") else {}
        limit_s = silence_limit_s if line == ASKING_STORE else _START_LIMIT_S
    return {"error": f"it gave no answer for {limit_s:g} s (tracking.timeout_s)"}
