"""Times a program's steps without waiting for its GPU, and reports them as lines of JSON."""

import ctypes
import json
import os
import sys
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch

from . import REPORTS_FILE

# A report takes the host 0.3 ms. Holding back many more steps would set off the garbage collector.
_REPORT_PERIOD_S, _REPORT_STEPS = 0.2, 64
_seen_shapes = set[torch.Size]()
# A time on the host's clock, and the event at which the GPU's stream gets there.
Moment = tuple[float, Any]


class _Event(torch.cuda.Event):
    """A forked child, such as a loader's worker, never frees it: that calls CUDA, and aborts."""

    # Attributes of the class, since the module's names are gone while Python exits.
    _getpid, _keep = staticmethod(os.getpid), ctypes.pythonapi.Py_IncRef
    _as_argument = ctypes.py_object

    def __init__(self, **options: bool) -> None:
        self._pid = self._getpid()

    def __del__(self) -> None:
        if self._pid != self._getpid():
            self._keep(self._as_argument(self))


class Model(NamedTuple):
    """A module that the program calls itself. The larger one sorts last."""

    parameters: int
    identity: int
    embeds: bool
    # So many ranks work on the same input.
    tensor_parallel_size: int


@dataclass
class Step:
    """What the program has done since its last step ended."""

    training_calls: int = 0
    # Calls of a model without gradients, as in an evaluation, and checkpoints.
    pauses: int = 0
    optimizer_calls: int = 0
    waits: list[tuple[Moment, Moment]] = field(default_factory=list)
    loaded_items: int = 0
    has_new_shape: bool = False
    hook_time_s: float = 0.0
    # The tokens or items that each model was given, by whether they are tokens.
    inputs: dict[tuple[bool, Model], int] = field(default_factory=dict)

    def count_pause(self) -> None:
        self.pauses += 1

    def add_call(self, model: Model, first: torch.Tensor | None) -> None:
        self.training_calls += torch.is_grad_enabled()
        self.pauses += not torch.is_grad_enabled()
        if first is not None:
            self.has_new_shape |= first.shape not in _seen_shapes
            _seen_shapes.add(first.shape)
            key = (has_ids := model.embeds and first.dtype in (torch.int32, torch.int64)), model
            self.inputs[key] = self.inputs.get(key, 0) + (first.numel() if has_ids else len(first))

    def summary(self) -> dict[str, Any]:
        """A loader knows best how many items there are, since a GAN sees each several times."""
        (has_ids, model), count = max(self.inputs.items(), default=((False, None), 0))
        source = "tokens" if has_ids else "loader" if self.loaded_items else "input"
        size = self.loaded_items if source == "loader" else count
        size_of_rank = size / model.tensor_parallel_size if model else size
        calls = [self.training_calls, self.pauses, self.optimizer_calls]
        return {"calls": calls, "size": size_of_rank, "source": source}


class StepLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / REPORTS_FILE
        self._pending = deque[tuple[Moment, Step, dict[str, Any]]]()
        self.device: int | None = None
        # The last step's end that is known, with the time at which the GPU really got there.
        self._last: Moment = 0.0, None
        self._report_at_s, self._graphs = 0.0, 0

    def is_capturing(self) -> bool:
        """Work that goes into a CUDA graph does not run now."""
        return self.device is not None and torch.cuda.is_current_stream_capturing()

    def now(self) -> Moment:
        event = None
        if self.device is not None and not self.is_capturing():
            event = _Event(enable_timing=True)
            event.record(torch.cuda.current_stream(self.device))
        return time.monotonic(), event

    def add(self, step: Step, kind: str, may_train: bool) -> bool:
        """Returns whether it has reported, which it does only now and then to save time."""
        graphs = compiled_graphs()
        facts = {"kind": kind, "may_train": may_train, "has_compiled": graphs > self._graphs}
        facts |= {"has_new_shape": step.has_new_shape, "hook_time_s": step.hook_time_s}
        self._graphs, end = graphs, self.now()
        self._pending.append((end, step, facts))
        if end[0] < self._report_at_s and len(self._pending) % _REPORT_STEPS:
            return False
        self._report_at_s = end[0] + _REPORT_PERIOD_S
        self._report()
        if self.device is None and torch.cuda.is_initialized():
            self._find_gpu()
        return True

    def _find_gpu(self) -> None:
        """Waits for the GPU this once, to relate its clock to the host's."""
        device = max(range(torch.cuda.device_count()), key=torch.cuda.memory_allocated)
        if torch.cuda.memory_allocated(device) and not torch.cuda.is_current_stream_capturing():
            self.device, event = device, _Event(enable_timing=True)
            event.record(torch.cuda.current_stream(device))
            event.synchronize()
            self._last = time.monotonic(), event

    def _report(self) -> None:
        reports = []
        while self._pending and ((event := self._pending[0][0][1]) is None or event.query()):
            end, step, facts = self._pending.popleft()
            start_s, end_s = self._last[0], self._last[0] + _between_s(self._last, end)
            # On a GPU this is how long its stream had nothing to do, not how long the host waited.
            wait_s = sum(_between_s(*wait) for wait in step.waits) if step.waits else None
            times = {"start_s": start_s, "end_s": end_s, "data_wait_s": wait_s}
            reports.append(times | facts | step.summary())
            self._last = end_s, event
        self.write("step", *reports)

    def close(self) -> None:
        """Reports the remaining steps, and what is known of the process."""
        if not self._report_at_s:  # it has no steps
            return
        with suppress(RuntimeError, OSError):  # after a CUDA error, or once gpuexp has gone
            if self.device is not None and not hasattr(sys, "last_value"):
                torch.cuda.synchronize(self.device)
            self._report()
            self.write("facts", self._facts())
        self._report_at_s = 0.0

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"torch": str(torch.__version__), "cuda": torch.version.cuda}
        if self.device is not None:
            facts["peak_memory_bytes"] = torch.cuda.max_memory_allocated(self.device)
        if self._graphs:
            times_s = sys.modules["torch._dynamo.utils"].calculate_time_spent()
            facts["compile_time_s"] = times_s.get("total_wall_time")
        return facts

    def write(self, name: str, *values: object) -> None:
        lines = "".join(json.dumps([os.getpid(), name, value]) + "\n" for value in values)
        with self._path.open("ab", buffering=0) as file:  # one write, which no other rank's splits
            file.write(lines.encode())


def compiled_graphs() -> int:
    counters = getattr(sys.modules.get("torch._dynamo.utils"), "counters", None)
    return int(counters["stats"]["unique_graphs"]) if counters else 0


def _between_s(start: Moment, end: Moment) -> float:
    return float(start[1].elapsed_time(end[1]) / 1e3 if start[1] and end[1] else end[0] - start[0])
