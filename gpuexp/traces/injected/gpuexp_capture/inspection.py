"""What follows a program's timed steps: it traces a few, counts one, and then waits to be ended."""

import atexit
import gc
import importlib
import io
import json
import os
import sys
import time
from collections.abc import Callable, Generator
from contextlib import nullcontext, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from . import BOUNDARY_LABEL, INSPECT_FILE, STOP_FILE, TRACE_SUFFIX
from .recorder import Recorder
from .step_log import Step, StepLog, compiled_graphs

# An evaluation may fall into the step that is counted.
_MAX_COUNTED_STEPS = 5
# Each `yield` lets the program run one step, and gives what it did.
Steps = Generator[None, Step, None]


def inspect(folder: Path, log: StepLog) -> Steps:
    request = json.loads((folder / INSPECT_FILE).read_text())
    log.close()

    def is_usual(step: Step) -> bool:
        return bool(step.summary()["calls"] == request["calls"])

    passes = {"trace": _trace(folder, log, request["traced_steps"], is_usual)}
    for name, steps in (passes | {"counted": _count(log, is_usual)}).items():
        try:
            yield from steps
        except Exception as error:
            log.write(f"why_no_{name}", f"{type(error).__name__}: {error}")
    log.write("is_inspected", True)
    # A rank goes on until all are done, since the others need it for their steps.
    is_rank = torch.distributed.is_available() and torch.distributed.is_initialized()
    while (is_rank or not request["may_stop"]) and not (folder / STOP_FILE).exists():
        yield
    _flush_files()
    log.write("has_stopped", True)
    while folder.exists():  # gpuexp ends the process meanwhile
        time.sleep(0.1)
    os._exit(1)


def _trace(folder: Path, log: StepLog, steps: int, is_usual: Callable[[Step], bool]) -> Steps:
    if not steps:
        return
    if torch.autograd._profiler_enabled():
        raise RuntimeError("the program runs a profiler of its own")
    recorder, path = Recorder(torch), folder / f"{os.getpid()}{TRACE_SUFFIX}"
    recorder.start(labels_modules=not compiled_graphs())  # a hook would make it compile again
    atexit.register(recorder.discard)
    for index in range(steps + 1):  # the first fills the GPU's queue
        if not is_usual((yield)) and index > 1:
            break
        with torch.autograd.profiler.record_function(BOUNDARY_LABEL):
            pass
    recorder.wait_for_gpus()
    recorder.save(path, {})
    log.write("trace", str(path))


def _count(log: StepLog, is_usual: Callable[[Step], bool]) -> Steps:
    counter = _import_from_gpuexp("counting.mode")
    device = torch.device("cpu" if log.device is None else f"cuda:{log.device}")
    if compiled_graphs():
        _mute()  # eager code rounds differently, so its losses are not the program's
    has_compiler, earlier_calls = "torch._dynamo" in sys.modules, None
    for _ in range(_MAX_COUNTED_STEPS):
        stance = torch.compiler.set_stance("force_eager") if has_compiler else nullcontext()
        with stance, counter.counting_flops(device) as counted:
            step = yield
        counted |= step.summary()
        # Calls inside compiled code show only here, so two equal steps are usual too.
        if is_usual(step) or counted["calls"] == earlier_calls:
            return log.write("counted", counted)
        earlier_calls = counted["calls"]
        while not is_usual((yield)):
            pass
    raise RuntimeError("the steps differ too much in the models that they call")


def _import_from_gpuexp(name: str) -> Any:
    """Skips the package's __init__.py, whose libraries the program's Python may lack."""
    package = ModuleType("gpuexp")
    package.__path__ = [str(Path(__file__).parents[3])]
    sys.modules.setdefault("gpuexp", package)
    return importlib.import_module(f"gpuexp.{name}")


def _mute() -> None:
    _flush_files()
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)


def _flush_files() -> None:
    """So that the program's logs hold all that it has written."""
    for file in (one for one in gc.get_objects() if type(one) is io.TextIOWrapper):
        with suppress(OSError, ValueError):
            if file.writable():
                file.flush()
