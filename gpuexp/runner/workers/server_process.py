"""Starts a fork server from the runner, and defines the messages between them and a worker."""

import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from gpuexp.hardware.gpu import Gpu
from gpuexp.support.processes import end_within, kill_group, receive, start_connected

# The fork server replies to this request once the worker has released its GPU.
END_WORKER = "end_worker"
_CLEAN_UP_LIMIT_S = 30


class Prepare(NamedTuple):
    """The runner's first request.

    The reply is the GPUs, or None if listing them failed, and whether a library started CUDA.
    """

    modules: Sequence[str] = ()
    # Modules of optional libraries. If one cannot be imported, each point reports that itself.
    libraries: Sequence[str] = ()
    list_gpus: bool = False


class RunPoint(NamedTuple):
    """The fork server passes it to a worker, and replies with the worker's pid and then Ended."""

    # As in result.json, before anything is measured. So a point sees what its rerun would.
    record_json: str
    folder: Path
    import_folders: list[str]
    timeout_s: float
    # The GPU that a sweep over several has assigned to this point.
    device: str | None
    # Each secret that the runner knows, and the text that replaces it in files.
    secrets: Mapping[str, str]


class Ended(NamedTuple):
    # 0 if the worker replied, and None if it timed out.
    exit_code: int | None
    stays: bool


class ServerDiedError(Exception):
    pass


class AbortedError(Exception):
    """Another thread has ended the sweep."""


class ServerProcess:
    """Starts when it is entered, so that torch is imported while the caller plans."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._preparation, self._gpus = Prepare(), list[Gpu]()
        self._has_preparation = self._is_ready = self._is_aborted = False

    def __enter__(self) -> Self:
        self._spawn()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def prepare(self, preparation: Prepare) -> None:
        """Has the fork server import in the background. Only its first preparation counts."""
        if not self._has_preparation:
            self._spawn()
            self._send(preparation)
            self._preparation, self._has_preparation = preparation, True

    @property
    def gpus(self) -> list[Gpu]:
        """The GPUs that a point will see. If CUDA is broken, each point reports the cause."""
        self.wait_until_ready()
        return self._gpus

    def wait_until_ready(self) -> None:
        """If the fork server has died, the next point starts another, and reports any failure."""
        with suppress(ServerDiedError):
            self._require_ready()

    def _require_ready(self) -> None:
        while not self._is_ready:
            self.prepare(self._preparation)
            gpus, started_cuda = self._receive()
            if started_cuda:  # no fork could use it, so each point must import the libraries itself
                self.stop()
                self._preparation = self._preparation._replace(libraries=())
                continue
            if gpus is None:
                print("gpuexp: CUDA did not list its GPUs, so none can be locked.", file=sys.stderr)
            self._gpus, self._is_ready = gpus or self._gpus, True
            self._preparation = self._preparation._replace(list_gpus=False)

    def run(self, job: RunPoint) -> Ended:
        """The worker may still be ending when this returns: see `end_worker`."""
        self._require_ready()
        self._send(job)
        pid = self._receive()
        try:
            return Ended(*self._receive())
        except ServerDiedError:
            kill_group(pid)
            raise

    def end_worker(self) -> None:
        """Returns once the last point's worker is gone, and so has released its GPU."""
        if self._is_ready:
            with suppress(ServerDiedError):
                self._send(END_WORKER)
                self._receive()

    def abort(self) -> None:
        """Tells the fork server to end, and returns at once. Safe to call from any thread.

        A thread that waits for a point gets an AbortedError.
        """
        self._is_aborted = True
        with suppress(OSError), socket.socket(fileno=socket.dup(self._server.fileno())) as ours:
            ours.shutdown(socket.SHUT_RDWR)

    def raise_if_aborted(self) -> None:
        if self._is_aborted:
            raise AbortedError

    def stop(self) -> None:
        """Returns once the fork server and all that it started are gone."""
        process, self._process = self._process, None
        if process:
            with self._log:
                self._server.close()
                # Until it is ready no point has run, so there is nothing to clean up.
                end_within(process, _CLEAN_UP_LIMIT_S if self._is_ready else 0)
        self._has_preparation = self._is_ready = False

    def _spawn(self) -> None:
        if self._process:
            return
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process, self._server = start_connected(
            "gpuexp.runner.workers.fork_server",
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,  # Ctrl-C is for the runner to handle
        )

    def _send(self, request: Prepare | RunPoint | str) -> None:
        self.raise_if_aborted()
        with suppress(ConnectionError):  # the next read reports it
            self._server.send(request)

    def _receive(self) -> Any:
        if (reply := receive(self._server)) is not None:
            return reply
        self.raise_if_aborted()
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.stop()
        raise ServerDiedError(*last_line)
