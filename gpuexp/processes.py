"""Starts and ends helper processes."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path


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
