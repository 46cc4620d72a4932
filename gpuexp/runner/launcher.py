"""Runs each point in a fresh process, and makes sure that it ends with a record."""

import json
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Self

from gpuexp.hardware.host import oom_kill_count
from gpuexp.processes import (
    describe_end,
    describe_timeout,
    kill_group,
    module_command,
    module_environment,
)
from gpuexp.results.folder import RESULT_FILE, STARTED_FILE, read_record, write_json
from gpuexp.results.record import Record
from gpuexp.runner.environment import now

_CLEAN_UP_LIMIT_S = 30


class _ServerDiedError(Exception):
    pass


class Launcher:
    def __init__(self, import_folders: list[str], preload: list[str]) -> None:
        self._import_folders = [*import_folders, *filter(None, map(str, sys.path))]
        self._preload = preload
        self._resources: ExitStack | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()

    def start(self) -> None:
        """Waits until the fork server has imported torch. If it cannot, `run` says why."""
        with suppress(_ServerDiedError):
            self._ensure_server()

    def run(self, record: Record, folder: Path, timeout_s: float | None = None) -> Record:
        folder.mkdir()
        timeout_s, oom_kills_before = timeout_s or record.config["timeout_s"], oom_kill_count()
        try:
            exit_code = self._run_worker(record, folder, timeout_s)
            failure = _describe_end(exit_code, timeout_s, oom_kill_count() > oom_kills_before)
        except _ServerDiedError as error:
            failure = "failed", f"The process that starts points died. {error}".strip()
        if not (folder / RESULT_FILE).exists():
            if (folder / STARTED_FILE).exists():
                record = read_record(folder / STARTED_FILE)
            record.status, record.error = failure
            record.environment["ended"] = now()
            write_json(folder / RESULT_FILE, record.to_dict())
        (folder / STARTED_FILE).unlink(missing_ok=True)
        return read_record(folder / RESULT_FILE)

    def _run_worker(self, record: Record, folder: Path, timeout_s: float) -> int | None:
        self._ensure_server()
        job = {
            "record": record.to_dict(),
            "folder": str(folder),
            "import_folders": self._import_folders,
            "timeout_s": timeout_s,
        }
        with suppress(ConnectionError):  # the next read reports it
            self._socket.sendall(json.dumps(job).encode() + b"\n")
        pid = self._receive()["pid"]
        try:
            exit_code: int | None = self._receive()["exit_code"]
        except _ServerDiedError:
            kill_group(pid)
            raise
        return exit_code

    def _ensure_server(self) -> None:
        if self._resources is not None:
            return
        self._resources = resources = ExitStack()
        self._log = resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._socket, theirs = socket.socketpair()
        with theirs:
            server = subprocess.Popen(
                module_command("gpuexp.runner.fork_server", str(theirs.fileno()), *self._preload),
                env=module_environment(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for the runner to handle
            )
        resources.callback(_wait_for_exit, server)
        resources.enter_context(self._socket)
        self._replies = resources.enter_context(self._socket.makefile("rb"))
        self._receive()

    def _receive(self) -> dict[str, Any]:
        with suppress(ConnectionError):
            if line := self._replies.readline():
                return dict(json.loads(line))
        self._log.seek(0)
        last_words = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self._stop()
        raise _ServerDiedError(*last_words)

    def _stop(self) -> None:
        resources, self._resources = self._resources, None
        if resources is not None:
            resources.close()


def _wait_for_exit(server: subprocess.Popen[bytes]) -> None:
    try:
        server.wait(_CLEAN_UP_LIMIT_S)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()


def _describe_end(exit_code: int | None, timeout_s: float, oom_killer_ran: bool) -> tuple[str, str]:
    """The status and the error of a worker that left no record."""
    if exit_code is None:
        return describe_timeout(timeout_s)
    return describe_end(exit_code, oom_killer_ran)
