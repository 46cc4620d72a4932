"""Starts and ends helper processes."""

import ctypes
import json
import multiprocessing
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.affinity import move_aside
from gpuexp.results.folder import LOG_FILE

_START_LIMIT_S, _STOP_LIMIT_S = 20, 2
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_Result = TypeVar("_Result")


def module_command(module: str, *arguments: str) -> list[str]:
    # -P: a file in the current folder must not stand in for a library.
    return [sys.executable, "-P", "-m", module, *arguments]


def module_environment() -> dict[str, str]:
    """Lets a helper import this very gpuexp, even from a checkout that is not installed."""
    root = Path(__file__).resolve().parents[1]
    if not (root / "pyproject.toml").exists():
        return dict(os.environ)
    paths = [str(root), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def kill_group(leader_pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader_pid, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), *[ctypes.c_ulong(0)] * 3)


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def describe_end(exit_code: int, oom_killer_ran: bool) -> tuple[str, str]:
    """The status and the error of a process that left no record."""
    if exit_code == -signal.SIGKILL and oom_killer_ran:
        return "oom", "The host ran out of memory, and its kernel killed the process."
    if exit_code >= 0:
        return "failed", f"The process exited with code {exit_code} and no result. See {LOG_FILE}."
    names = {member.value: member.name for member in signal.Signals}
    cause = f"{names.get(-exit_code, -exit_code)} ({signal.strsignal(-exit_code)})"
    return "failed", f"The process was killed by signal {cause}. See {LOG_FILE}."


def in_child(ask: Callable[[str], _Result], argument: str) -> _Result:
    """Asks CUDA from a fork that is thrown away, so that this process can still be placed."""
    context = multiprocessing.get_context("fork")
    answers, theirs = context.Pipe(duplex=False)

    def answer() -> None:
        try:
            theirs.send(ask(argument))
        except UnsupportedError as error:
            theirs.send(error)

    child = context.Process(target=answer)
    child.start()
    theirs.close()
    try:
        result: _Result = answers.recv()
    except EOFError as error:
        raise RuntimeError(f"The process that looks for GPUs failed. See {LOG_FILE}.") from error
    finally:
        child.join()
    if isinstance(result, UnsupportedError):
        raise result
    return result


@dataclass(frozen=True)
class Helper:
    process: subprocess.Popen[bytes]
    # What it said once it was ready. Empty if it hung or died first.
    answer: str


@contextmanager
def helper_process(module: str, request: dict[str, Any], output: IO[Any]) -> Iterator[Helper]:
    """Runs a module beside the measurement, and away from its CPUs.

    The module reads the request as a line of JSON, and must end when its standard input is
    readable again. Its arguments are the descriptors of `output` and of a pipe for its answer.
    """
    request = request | {"import_folders": [os.path.abspath(folder) for folder in sys.path]}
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
            move_aside(process.pid)
            _tell(process, json.dumps(request))
            is_ready = select.select([answers], [], [], _START_LIMIT_S)[0]
            yield Helper(process, answers.read(2**16).decode() if is_ready else "")
        finally:
            _stop(process)


def _tell(process: subprocess.Popen[bytes], line: str) -> None:
    assert process.stdin is not None
    with suppress(BrokenPipeError):
        process.stdin.write(f"{line}\n".encode())


def _stop(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin is not None
    _tell(process, "stop")  # a child that the step forked would keep the pipe open
    process.stdin.close()
    try:
        process.wait(_STOP_LIMIT_S)
    except subprocess.TimeoutExpired:  # what it wrote before it got stuck is safe
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_STOP_LIMIT_S)
