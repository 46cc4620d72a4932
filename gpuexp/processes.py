"""Starts and ends processes."""

import ctypes
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from gpuexp.errors import UnsupportedError
from gpuexp.results.folder import LOG_FILE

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


def outlive_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, 0)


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


def describe_timeout(timeout_s: float) -> tuple[str, str]:
    return "timeout", f"Killed after {timeout_s:g} s. If it needs longer, raise timeout_s."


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
