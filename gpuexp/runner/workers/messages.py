"""The messages between the runner, its fork server and a worker, and the channel for them."""

import json
import socket
from contextlib import suppress
from typing import Any, Generic, Literal, NotRequired, TypedDict, TypeVar, cast

Sent = TypeVar("Sent")
Received = TypeVar("Received")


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
