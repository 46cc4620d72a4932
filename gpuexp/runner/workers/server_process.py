"""Starts a fork server from the runner, and defines the messages between them and a worker."""

import json
import socket
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Generic, Literal, NotRequired, Self, TypedDict, TypeVar, cast

from gpuexp.hardware.gpu import Gpu
from gpuexp.support.processes import kill_group, module_command, module_environment

Sent = TypeVar("Sent")
Received = TypeVar("Received")
_CLEAN_UP_LIMIT_S = 30


class Prepare(TypedDict):
    """The runner's first request. The fork server replies with Prepared."""

    kind: Literal["prepare"]
    modules: list[str]
    # Modules of optional libraries. If one cannot be imported, each point reports that itself.
    libraries: list[str]
    list_gpus: bool


class RunPoint(TypedDict):
    """The fork server passes it to a worker, and replies with the worker's pid and then Ended."""

    kind: Literal["run_point"]
    # As in result.json, before anything is measured.
    record: dict[str, Any]
    folder: str
    import_folders: list[str]
    timeout_s: float
    # The GPU that a sweep over several has assigned to this point.
    device: str | None
    # Whether the worker may take another point after this one.
    may_stay: bool
    # Each secret that the runner knows, and the text that replaces it in files.
    secrets: dict[str, str]


class Command(TypedDict):
    """The fork server replies to "end_worker" once the worker has released its GPU.

    It sends "list_gpus" to a worker, since it must not start CUDA itself.
    """

    kind: Literal["end_worker", "list_gpus"]


class WorkerReply(TypedDict):
    stays: bool
    gpus: NotRequired[list[dict[str, Any]]]


class Prepared(TypedDict):
    # The fields of each Gpu. None if listing them failed.
    gpus: list[dict[str, Any]] | None
    # Importing the libraries started CUDA, which no fork of this process can then use.
    started_cuda: bool


class Ended(TypedDict):
    # 0 if the worker replied, and None if it timed out.
    exit_code: int | None
    stays: bool


Request = Prepare | RunPoint | Command
Reply = Prepared | Ended | int
Job = RunPoint | Command


class Channel(Generic[Sent, Received]):
    """Lines of JSON. The two sides alternate, so `select` never misses a buffered line."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection, self._lines = connection, connection.makefile("rb")

    def fileno(self) -> int:
        return self._connection.fileno()

    def send(self, message: Sent) -> None:
        self._connection.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Received | None:
        """None once the other side has gone."""
        with suppress(ConnectionError):
            if (line := self._lines.readline()).endswith(b"\n"):
                return cast(Received, json.loads(line))
        return None

    def hang_up(self) -> None:
        """Safe to call from any thread. Both sides then receive None."""
        with suppress(OSError):
            self._connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._lines.close()
        self._connection.close()


class ServerDiedError(Exception):
    pass


class AbortedError(Exception):
    """Another thread has ended the sweep."""


class ServerProcess:
    """Starts when it is entered, so that torch is imported while the caller plans."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._preparation = Prepare(kind="prepare", modules=[], libraries=[], list_gpus=False)
        self._gpus: list[Gpu] = []
        self._is_preparing = self._is_ready = self.is_aborted = False

    def __enter__(self) -> Self:
        self._spawn()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def prepare(
        self, modules: list[str], list_gpus: bool = False, libraries: Sequence[str] = ()
    ) -> None:
        """Has the fork server import these in the background. Only the first call counts."""
        if not (self._is_preparing or self._is_ready):
            self._preparation = Prepare(
                kind="prepare", modules=modules, libraries=list(libraries), list_gpus=list_gpus
            )
            self._send_preparation()

    @property
    def gpus(self) -> list[Gpu]:
        """The GPUs that a point will see. If CUDA is broken, each point reports the cause."""
        with suppress(ServerDiedError):
            self.wait_until_ready()
        return self._gpus

    def wait_until_ready(self) -> None:
        """Starts a new fork server if the last has died."""
        if self._is_ready:
            return
        if not self._is_preparing:
            self._send_preparation()
        prepared = cast(Prepared, self._receive())
        if prepared["started_cuda"]:  # so each point will have to import them itself
            self.stop()
            self._preparation["libraries"] = []
            self._send_preparation()
            prepared = cast(Prepared, self._receive())
        gpus = prepared["gpus"]
        self._is_preparing, self._is_ready = False, True
        if gpus is None:
            print("gpuexp: CUDA did not list its GPUs, so none can be locked.", file=sys.stderr)
        elif self._preparation["list_gpus"]:
            self._gpus = [Gpu(**gpu) for gpu in gpus]
        self._preparation["list_gpus"] = False

    def run(self, job: RunPoint) -> Ended:
        """The worker may still be ending when this returns: see `end_worker`."""
        self.wait_until_ready()
        self._send(job)
        pid = cast(int, self._receive())
        try:
            return cast(Ended, self._receive())
        except ServerDiedError:
            kill_group(pid)
            raise

    def end_worker(self) -> None:
        """Returns once the last point's worker is gone, and so has released its GPU."""
        if self._is_ready:
            with suppress(ServerDiedError):
                self._send({"kind": "end_worker"})
                self._receive()

    def abort(self) -> None:
        """Tells the fork server to end, and returns at once. Safe to call from any thread.

        A thread that waits for a point gets an AbortedError.
        """
        self.is_aborted = True
        self._channel.hang_up()

    def stop(self) -> None:
        """Returns once the fork server and all that it started are gone."""
        process, self._process = self._process, None
        if process:
            with self._log:
                self._channel.close()
                try:
                    # Until it is ready no point has run, so there is nothing to clean up.
                    process.wait(_CLEAN_UP_LIMIT_S if self._is_ready else 0)
                except subprocess.TimeoutExpired:
                    process.kill()
                    process.wait()
        self._is_preparing = self._is_ready = False

    def _send_preparation(self) -> None:
        self._spawn()
        self._send(self._preparation)
        self._is_preparing = True

    def _spawn(self) -> None:
        if self._process:
            return
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        self._channel = Channel[Request, Reply](ours)
        with theirs:
            self._process = subprocess.Popen(
                module_command("gpuexp.runner.workers.fork_server", str(theirs.fileno())),
                env=module_environment(),
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # Ctrl-C is for the runner to handle
            )

    def _send(self, request: Request) -> None:
        if self.is_aborted:
            raise AbortedError
        with suppress(ConnectionError):  # the next read reports it
            self._channel.send(request)

    def _receive(self) -> Reply:
        if (reply := self._channel.receive()) is not None:
            return reply
        if self.is_aborted:
            raise AbortedError
        self._log.seek(0)
        last_line = self._log.read().decode(errors="replace").strip().splitlines()[-1:]
        self.stop()
        raise ServerDiedError(*last_line)
