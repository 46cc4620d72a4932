"""Starts and ends processes."""

import ctypes
import os
import signal
import subprocess
import sys
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_KILL_LIMIT_S = 2
_ROOT = Path(__file__).resolve().parents[2]


def module_command(module: str, *arguments: str) -> list[str]:
    # -P: a file in the current folder must not shadow a library.
    return [sys.executable, "-P", "-m", module, *arguments]


def module_environment() -> dict[str, str]:
    """Lets a child process import this copy of gpuexp, even from an uninstalled checkout."""
    if not (_ROOT / "pyproject.toml").exists():
        return dict(os.environ)
    paths = [str(_ROOT), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


def start_connected(
    module: str, *descriptors: int, **more: Any
) -> tuple[subprocess.Popen[bytes], Connection]:
    """Runs a module. Its arguments are the descriptor of its end of the connection, and these."""
    ours, theirs = Pipe()
    with theirs:
        passed = (theirs.fileno(), *descriptors)
        command, variables = module_command(module, *map(str, passed)), module_environment()
        more |= {"stdin": subprocess.DEVNULL, "pass_fds": passed}
        return subprocess.Popen(command, env=variables, **more), ours


def receive(connection: Connection) -> Any:
    """None once the other side has gone."""
    with suppress(EOFError, OSError):
        return connection.recv()
    return None


def user_environment() -> dict[str, str]:
    """Undoes `module_environment`, for a program of the user's."""
    variables = dict(os.environ)
    paths = variables.pop("PYTHONPATH", "").split(os.pathsep)
    own = os.pathsep.join(paths[1:] if paths[0] == str(_ROOT) else paths)
    return variables | ({"PYTHONPATH": own} if own else {})


def end_within(process: subprocess.Popen[bytes], limit_s: float) -> None:
    """Waits for a process that was told to end, and kills it at the limit."""
    try:
        process.wait(limit_s)
    except subprocess.TimeoutExpired:
        process.kill()
        with suppress(subprocess.TimeoutExpired):  # a driver's call may not be interruptible
            process.wait(_KILL_LIMIT_S)


def kill_group(leader_pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader_pid, signal.SIGKILL)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), *[ctypes.c_ulong(0)] * 3)


die_with_parent = partial(_prctl, _PR_SET_PDEATHSIG, signal.SIGKILL)
outlive_parent = partial(_prctl, _PR_SET_PDEATHSIG, 0)
adopt_orphans = partial(_prctl, _PR_SET_CHILD_SUBREAPER, 1)


def usable_cpu_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_spare_cores() -> bool:
    """Whether further processes can run without slowing the runner and the point."""
    return usable_cpu_count() > 2


def is_serving(url: str) -> bool:
    import urllib.request  # it is slow to import, and most processes never need it
    from http.client import HTTPException

    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError, HTTPException), without_proxy.open(url, timeout=2):
        return True
    return False
