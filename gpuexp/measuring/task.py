"""The step as policies and timers see it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.accelerators import Accelerator, other_accelerators
from gpuexp.hardware.cuda.device_memory import make_cache_flush, wait_for_freed_memory
from gpuexp.timers.base import Task
from gpuexp.workloads.base import Group, Step
from gpuexp.workloads.unfinished import require_finished, require_plain_function


class AcceleratorWait:
    """On a CPU point, it waits for any accelerator that the step may have queued work on."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self.accelerators: list[Accelerator] = []

    def __call__(self) -> None:
        for accelerator in self.accelerators:
            accelerator.wait()

    def look(self) -> None:
        if self._device.type == "cpu":
            self.accelerators = other_accelerators(self._device)

    def require_none_missed(self, devices_used: frozenset[str]) -> None:
        """After the timing. Operators were seen on `devices_used`, which omits the CPU."""
        waited = {str(self._device), *(accelerator.device for accelerator in self.accelerators)}
        self.look()
        started_late = {accelerator.device for accelerator in self.accelerators} - waited
        if started_late:
            raise UnsupportedError(
                f"The step first used {min(started_late)} while it was timed, so its work there "
                "was not waited for. Give it a warm-up, or put its tensors there in the factory."
            )
        if missed := devices_used - waited:
            raise UnsupportedError(
                f"The step's tensors are on {min(missed)}, where gpuexp cannot time their work. "
                "Use the device that the factory is given, or set placement.device."
            )


@dataclass(frozen=True, kw_only=True)
class CheckedTask(Task):
    """Does its checks in the warm-up, so that the timed calls are the step's alone."""

    elsewhere: AcceleratorWait
    # It is a part of `prepare` too.
    flush_cache: Callable[[], object] | None = None

    def run_untimed(self, calls: int) -> None:
        result = None
        for _ in range(calls):
            result = None  # as in a timed loop, one result's memory serves the next
            if self.prepare:
                self.prepare()
            result = self.run()
        self.elsewhere.look()
        self.synchronize()
        require_finished(result)
        wait_for_freed_memory(self.device)  # autotuners and compilers empty torch's cache


def make_task(step: Step, device: torch.device, is_cold: bool, group: Group | None) -> CheckedTask:
    """What the step declares is checked first."""
    for name, amount in (("flops", step.flops), ("bytes", step.bytes)):
        if amount is not None and not 0 < amount < math.inf:
            raise ValueError(f"The step declares {name}={amount}. It must be positive and finite.")
    if step.tolerance is not None and not step.tolerance >= 0:
        raise ValueError(f"The step declares tolerance={step.tolerance}. It must be 0 or more.")
    require_plain_function(step.run)
    if step.prepare:
        require_plain_function(step.prepare, "The step's prepare")
    elsewhere = AcceleratorWait(device)
    elsewhere.look()
    flush = make_cache_flush(device) if is_cold else None
    return CheckedTask(
        step.run,
        device,
        partial(torch.cuda.synchronize, device) if device.type == "cuda" else elsewhere,
        _with_flush(step.prepare, flush, group) if flush else step.prepare,
        group.agree if group else float,
        elsewhere=elsewhere,
        flush_cache=flush,
    )


def _with_flush(
    prepare: Callable[[], object] | None, flush: Callable[[], object], group: Group | None
) -> Callable[[], object]:
    if prepare is None:
        return flush
    if group:  # their prepare lines the ranks up, and a flush after it would scatter them
        return partial(_call_each, flush, prepare)
    return partial(_call_each, prepare, flush)


def _call_each(*actions: Callable[[], object]) -> None:
    for action in actions:
        action()
