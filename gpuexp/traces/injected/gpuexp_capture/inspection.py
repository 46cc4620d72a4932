"""What follows a program's timed steps: it traces a few, counts one, and then waits to be ended."""

import gc
import importlib
import io
import json
import os
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from . import BOUNDARY_LABEL, INSPECT_FILE, STOP_FILE, TRACE_SUFFIX
from .recorder import Recorder
from .step_log import Step, StepLog, compiled_graphs

# An evaluation may fall into the step that is counted.
_MAX_COUNTED_STEPS = 3
# Each `yield` lets the program run one step, and gives what it did.
_Steps = Generator[None, Step, None]


class Inspection:
    def __init__(self, folder: Path, log: StepLog, request: dict[str, Any]) -> None:
        self._folder, self._log, self._request = folder, log, request
        self._steps = self._run()
        next(self._steps)

    @classmethod
    def asked_in(cls, folder: Path, log: StepLog, kind: str) -> "Inspection | None":
        request = json.loads((folder / INSPECT_FILE).read_text())
        return cls(folder, log, request) if request["kind"] == kind else None

    def advance(self, step: Step) -> None:
        self._steps.send(step)

    def _run(self) -> _Steps:
        self._log.close()
        if self._request["traced_steps"]:
            yield from self._reporting_failure("trace", self._trace())
        yield from self._reporting_failure("counted", self._count())
        self._log.write({"is_inspected": True})
        if not self._request["may_stop"]:
            while True:
                yield
        # A rank goes on until all are done, since the others need it for their steps.
        while torch.distributed.is_available() and torch.distributed.is_initialized():
            if (self._folder / STOP_FILE).exists():
                break
            yield
        _flush_files()
        self._log.write({"has_stopped": True})
        while self._folder.exists():  # gpuexp ends the process meanwhile
            time.sleep(0.1)
        os._exit(1)

    def _reporting_failure(self, name: str, steps: _Steps) -> _Steps:
        try:
            yield from steps
        except Exception as error:
            self._log.write({f"why_no_{name}": f"{type(error).__name__}: {error}"})

    def _trace(self) -> _Steps:
        if torch.autograd._profiler_enabled():
            raise RuntimeError("the program runs a profiler of its own")
        recorder, path = Recorder(torch), self._folder / f"{os.getpid()}{TRACE_SUFFIX}"
        # A hook would make compiled code compile again.
        recorder.start(labels_modules=not compiled_graphs())
        try:
            for _ in range(self._request["traced_steps"] + 1):  # the first fills the GPU's queue
                yield
                with torch.autograd.profiler.record_function(BOUNDARY_LABEL):
                    pass
            recorder.wait_for_gpus()
            recorder.save(path, {})
        finally:
            recorder.discard()
        self._log.write({"trace": str(path)})

    def _count(self) -> _Steps:
        counter, tries = _import_from_gpuexp("counting.flop_counter"), []
        device = torch.device("cpu" if self._log.device is None else f"cuda:{self._log.device}")
        with ExitStack() as stack:
            if "torch._dynamo" in sys.modules:
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            if compiled_graphs():
                _mute()  # eager code rounds differently, so its losses are not the program's
            for _ in range(_MAX_COUNTED_STEPS):
                with counter.counting_flops(device) as counted:
                    step = (yield).summary()
                tries.append(counted | step)
                if step["calls"] == self._request["calls"]:
                    tries = tries[-1:]
                    break
        self._log.write({"counted": min(tries, key=lambda one: sum(one["calls"]))})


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
