"""A process that runs beside a measurement, such as the poller or a disturbance."""

import json
import os
import select
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO, Any

from gpuexp.hardware.host.affinity import move_to_spare_cpus
from gpuexp.support.processes import module_command, module_environment

_START_LIMIT_S, _STOP_LIMIT_S = 20, 2


@dataclass(frozen=True)
class Helper:
    process: subprocess.Popen[bytes]
    # Its first answer, sent once it is ready. Empty if it hung or died before that.
    answer: str
    answers: IO[bytes]

    def ask(self, line: str, limit_s: float = _START_LIMIT_S) -> str:
        """Sends a line and returns the answer, which is empty if the helper hung or died."""
        _tell(self.process, line)
        return _answer(self.answers, limit_s)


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
            _tell(process, json.dumps(request))
            yield Helper(process, _answer(answers, _START_LIMIT_S), answers)
        finally:
            _stop(process)


def _answer(answers: IO[bytes], limit_s: float) -> str:
    return answers.read(2**16).decode() if select.select([answers], [], [], limit_s)[0] else ""


def _tell(process: subprocess.Popen[bytes], line: str) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):
        process.stdin.write(f"{line}\n".encode())


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    # Closing the pipe is not enough: a child that the step forked would keep it open.
    _tell(process, "stop")
    process.stdin.close()
    try:
        process.wait(_STOP_LIMIT_S)
    except subprocess.TimeoutExpired:  # its output so far is kept
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_LIMIT_S)
