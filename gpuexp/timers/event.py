"""CUDA events on the current stream, optionally behind a blocking kernel."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import torch

from gpuexp.errors import TimerRefusedError
from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.timers.base import Sampling, Task, Traits

_BLOCK_TIMEOUT_S = 1.0
_Pairs = list[tuple[torch.cuda.Event, torch.cuda.Event]]
_event = partial(torch.cuda.Event, enable_timing=True)


class BlockingKernel:
    """Blocks the current stream with a spinning kernel, while the host queues work behind it.

    Synchronize the device before dropping this object, since the kernel reads its memory.
    """

    def __init__(self, device: torch.device, timeout_s: float) -> None:
        self._kernel = Kernel("gpuexp_gate", device)
        self._timeout_ns = round(timeout_s * 1e9)
        # The host writes the last ticket released into [0]. The kernel sets [1] if it times out.
        self._pinned = torch.zeros(2, dtype=torch.int64, device="cpu", pin_memory=True)
        self._flags = self._pinned.numpy()
        self._ticket = 0

    @contextmanager
    def blocking(self) -> Iterator[None]:
        self._ticket += 1
        self._kernel(self._pinned.data_ptr(), self._ticket, self._timeout_ns)
        try:
            yield
        finally:
            self._flags[0] = self._ticket

    @property
    def timed_out(self) -> bool:
        """Whether the kernel gave up, as it does if the host waits for the blocked GPU."""
        return bool(self._flags[1])


@dataclass
class EventTimer:
    # Holds the GPU back until a whole sample is queued, so that launching it is not timed.
    blocking_kernel: bool = True
    traits = Traits(needs_gpu=True, follows_one_stream=True)

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        if sampling.continuous and task.prepare is None:
            pairs = _record_window(task, sampling)
        else:
            pairs = self._record_each_sample(task, sampling)
        return [start.elapsed_time(end) / 1000 / sampling.calls for start, end in pairs]

    def _record_each_sample(self, task: Task, sampling: Sampling) -> _Pairs:
        blocker = BlockingKernel(task.device, _BLOCK_TIMEOUT_S) if self.blocking_kernel else None
        pairs = []
        try:
            for _ in range(sampling.samples):
                start, end = _event(), _event()
                if task.prepare:
                    task.prepare()
                with blocker.blocking() if blocker else nullcontext():
                    start.record()
                    for _ in range(sampling.calls):
                        task.run()
                    end.record()
                pairs.append((start, end))
                if not sampling.continuous:
                    task.synchronize()
                if blocker and blocker.timed_out:
                    break
        finally:
            task.synchronize()
        if blocker and blocker.timed_out:
            raise TimerRefusedError(
                "The step cannot be queued behind a blocking kernel: it synchronizes, loads a "
                "kernel on its first call, or launches more than the GPU's queue holds. "
                "Use timer=cupti, timer=wall or timer.blocking_kernel=false."
            )
        return pairs


def _record_window(task: Task, sampling: Sampling) -> _Pairs:
    """Records an event between samples and never waits, so each starts where the last ended."""
    run, calls = task.run, range(sampling.calls)
    events = [_event() for _ in range(sampling.samples + 1)]
    events[0].record()
    for event in events[1:]:
        for _ in calls:
            run()
        event.record()
    task.synchronize()
    return list(pairwise(events))
