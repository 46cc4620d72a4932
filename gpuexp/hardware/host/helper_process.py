"""A process that runs beside a measurement, such as the poller or a disturbance."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import IO, Any, NamedTuple

from gpuexp.hardware.host.affinity import move_to_spare_cpus
from gpuexp.support.processes import end_within, receive, start_connected

_START_LIMIT_S, _STOP_LIMIT_S = 20, 2


class Helper(NamedTuple):
    process: subprocess.Popen[bytes]
    connection: Connection

    def ask(self, request: object, limit_s: float = _START_LIMIT_S) -> Any:
        """Returns the answer, or None if the helper hung or died."""
        with suppress(ConnectionError):
            self.connection.send(request)
        return receive(self.connection) if self.connection.poll(limit_s) else None


@contextmanager
def helper_process(module: str, output: IO[Any]) -> Iterator[Helper]:
    """Runs a module beside the measurement, and away from its CPUs.

    The module first receives the folders to import from, and must end when it receives None. Its
    second argument is the descriptor of `output`.
    """
    helper = Helper(*start_connected(module, output.fileno()))
    try:
        move_to_spare_cpus(helper.process.pid)
        with suppress(ConnectionError):
            helper.connection.send([os.path.abspath(folder) for folder in sys.path])
        yield helper
    finally:
        with suppress(OSError), helper.connection:
            # Closing it is not enough: a child that the step forked would keep it open.
            helper.connection.send(None)
        end_within(helper.process, _STOP_LIMIT_S)
