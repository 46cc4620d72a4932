"""A process that runs beside a measurement, such as the poller or a disturbance."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

from gpuexp.hardware.host.affinity import move_to_spare_cpus
from gpuexp.support.processes import end_within, module_command, module_environment

_START_LIMIT_S, _STOP_LIMIT_S = 20, 2


class Helper:
    def __init__(self, process: subprocess.Popen[bytes], answers: IO[bytes], request: str) -> None:
        self.process, self._answers = process, answers
        # Its first answer, sent once it is ready.
        self.answer = self.ask(request)

    def ask(self, line: str, limit_s: float = _START_LIMIT_S) -> str:
        """Sends a line and returns the answer, which is empty if the helper hung or died."""
        _tell(self.process, line)
        has_answered = select.select([self._answers], [], [], limit_s)[0]
        return self._answers.read(2**16).decode() if has_answered else ""


@contextmanager
def helper_process(module: str, request: Mapping[str, object], output: IO[Any]) -> Iterator[Helper]:
    """Runs a module beside the measurement, and away from its CPUs.

    The module reads the request as a line of JSON, and must end when it is told "stop" or
    its standard input closes. Its arguments are the descriptors of `output` and of a pipe for its
    answers.
    """
    request = {**request, "import_folders": [os.path.abspath(folder) for folder in sys.path]}
    answer_read, answer_write = os.pipe()
    descriptors = output.fileno(), answer_write
    with open(answer_read, "rb", buffering=0) as answers:
        try:
            process = subprocess.Popen(
                module_command(module, *map(str, descriptors)),
                env=module_environment(),
                bufsize=0,
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
            )
        finally:
            os.close(answer_write)
        try:
            move_to_spare_cpus(process.pid)
            yield Helper(process, answers, json.dumps(request))
        finally:
            # Closing the pipe is not enough: a child that the step forked would keep it open.
            _tell(process, "stop")
            cast(IO[bytes], process.stdin).close()
            end_within(process, _STOP_LIMIT_S)


def _tell(process: subprocess.Popen[bytes], line: str) -> None:
    with suppress(BrokenPipeError):
        cast(IO[bytes], process.stdin).write(f"{line}\n".encode())
