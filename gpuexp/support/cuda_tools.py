"""Finds and runs the programs of the CUDA Toolkit."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.support.process_tree import ProcessTree
from gpuexp.support.processes import module_environment


def toolkit_homes() -> list[str]:
    return [*filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda"])]


def cache_folder() -> Path:
    """What a compiler builds is kept beneath it."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")


def find_tool(name: str, title: str) -> str:
    folders = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in toolkit_homes())]
    if not (found := shutil.which(name, path=os.pathsep.join(folders))):
        raise UnsupportedError(
            f"{title} is not installed. It comes with the CUDA Toolkit. Put its {name} on PATH."
        )
    return found


def run_tool(
    command: Sequence[str], limit_s: float | None = None, variables: Mapping[str, str] = {}
) -> tuple[int | None, str]:
    """Returns the exit code, or None if it was killed at the limit, and all that it printed."""
    environment = {**module_environment(), **variables}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            tree = ProcessTree(command, environment, stdout=output, stderr=output)
        except OSError as error:
            raise UnsupportedError(f"{command[0]} cannot be run: {error.strerror}.") from None
        try:
            exit_code = tree.leader.wait(limit_s)
        except subprocess.TimeoutExpired:
            exit_code = None
            tree.kill()
        output.seek(0)
        return exit_code, output.read()
