"""Runs an unmodified program, and collects a trace from each of its processes."""

import json
import os
import shlex
import signal
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.support.process_tree import ProcessTree
from gpuexp.traces import cupti
from gpuexp.traces.injected import gpuexp_capture as protocol

_INJECTED = Path(__file__).with_name("injected")
_POLL_S = 0.1
# The wait between Ctrl-C and SIGTERM. The program got the Ctrl-C too, and may exit by itself.
_OWN_EXIT_S = 2.0
# The wait between SIGTERM and SIGKILL.
_TERMINATE_S = 5.0
# Replaces either wait while a process is saving its trace.
_SAVE_S = 300.0
# The wait after all ranks have saved, in case another one starts late.
_LATECOMER_S = 1.0


@dataclass(frozen=True)
class _ProcessState:
    """The content of the state file of one process of the captured program."""

    state: str
    note: str
    pid: int
    rank: int | None
    used_gpu: bool
    exiting: bool
    trace: str

    @property
    def problem(self) -> str:
        """Why its trace is missing or cut short, or "" if it is complete."""
        who = f"Process {self.pid}" if self.rank is None else f"Rank {self.rank}"
        if self.state == protocol.SAVED:
            return self.note and f"{who} stopped recording early: {self.note}."
        cause = "it was killed, or crashed outside Python, before it could save"
        if self.state == protocol.WAITING:
            cause = "it ended before recording started. Lower --delay"
        return f"{who} left no trace: {self.note or cause}."


@dataclass(frozen=True)
class Capture:
    traces: list[Path]
    problems: list[str]
    # Negative for a signal, and None if gpuexp ended the program.
    exit_code: int | None
    interrupted: bool
    # Why a program that does not use torch could not have been captured.
    why_only_torch: str


def capture(
    command: Sequence[str],
    folder: Path,
    delay_s: float,
    duration_s: float,
    *,
    stop: bool = False,
    stdout_to_stderr: bool = False,
    on_saved: Callable[[], None] = lambda: None,
) -> Capture:
    """Runs `command`, and has each of its ranks save a trace into `folder`, which must be empty.

    With `stop`, the program is ended once its traces are saved.
    """
    settings = {"folder": str(folder.resolve()), "delay_s": delay_s, "duration_s": duration_s}
    variables, why_only_torch = {protocol.SETTINGS_VARIABLE: json.dumps(settings)}, ""
    variables["PYTHONPATH"] = python_path_with_hooks(os.environ)
    try:
        variables |= cupti.variables(folder, delay_s, duration_s)
    except UnsupportedError as error:
        why_only_torch = str(error)
    try:
        stdout = sys.stderr if stdout_to_stderr else None
        program = ProcessTree(command, os.environ | variables, stdout=stdout)
    except OSError as error:
        raise ConfigError(
            f"Cannot run {shlex.quote(command[0])}: {error.strerror}. Give the whole command, as "
            "in: gpuexp trace -- python train.py"
        ) from error
    exit_code, interrupted = None, False
    try:
        if _wait_until_saved(program, folder):
            on_saved()
            while not stop and _is_running(program):
                time.sleep(_POLL_S)
        exit_code = program.leader.poll()
    except KeyboardInterrupt:
        interrupted = True
    finally:
        if exit_code != 0:
            _end(program, folder, _OWN_EXIT_S if interrupted else 0)
    return Capture(*collect(folder), exit_code, interrupted, why_only_torch)


def python_path_with_hooks(variables: Mapping[str, str]) -> str:
    return os.pathsep.join([str(_INJECTED), *filter(None, [variables.get("PYTHONPATH")])])


def _read_states(folder: Path) -> list[_ProcessState]:
    paths = sorted(folder.glob(f"*{protocol.STATE_SUFFIX}"))
    return [_ProcessState(**json.loads(path.read_text())) for path in paths]


def collect(folder: Path) -> tuple[list[Path], list[str]]:
    """Returns the traces and the problems, and deletes every other file in the folder."""
    cupti.complete_traces(folder)
    everyone = _read_states(folder)
    # Without a GPU, every process that imports torch records, even one that only starts ranks.
    workers = [one for one in everyone if one.rank is not None or one.used_gpu] or everyone
    traces = [folder / one.trace for one in workers if one.state == protocol.SAVED]
    for path in set(folder.iterdir()) - set(traces):
        path.unlink()
    return traces, [one.problem for one in workers if one.problem]


def _is_running(program: ProcessTree) -> bool:
    program.alive()  # it remembers the processes, which may outlive their parent
    return program.leader.poll() is None


def _wait_until_saved(program: ProcessTree, folder: Path) -> bool:
    """Returns False if the program ends first."""
    saved_since_s = time.monotonic()
    while _is_running(program):
        states = {one.state for one in _read_states(folder) if not one.exiting}
        if not states or states - {protocol.SAVED, protocol.FAILED}:
            saved_since_s = time.monotonic()
        elif time.monotonic() - saved_since_s > _LATECOMER_S:
            return True
        time.sleep(_POLL_S)
    return False


def _end(program: ProcessTree, folder: Path, own_exit_s: float) -> None:
    """Each signal follows a wait, which is longer while a process is saving its trace."""
    with suppress(KeyboardInterrupt):  # a second Ctrl-C skips the waiting
        for wait_s, number in (own_exit_s, signal.SIGTERM), (_TERMINATE_S, signal.SIGKILL):
            began_s = time.monotonic()
            while alive := {process.pid for process in program.alive()}:
                saving = {p.pid for p in _read_states(folder) if p.state == protocol.SAVING}
                if time.monotonic() - began_s >= (_SAVE_S if saving & alive else wait_s):
                    break
                time.sleep(_POLL_S)
            program.signal(number)
    program.kill()
    program.leader.wait()
