"""Traces a step on the GPU, to check that its timer saw all of its work.

This comes after the timing, because a profiler slows every later launch in its process.
"""

import statistics
import time
from dataclasses import dataclass

from gpuexp.errors import TimerRefusedError, UnsupportedError
from gpuexp.timers.activity import Bracket, split_into_brackets
from gpuexp.timers.base import Sampling, Task, Traits
from gpuexp.timers.cupti import marked, recording, trace_samples
from gpuexp.timers.event import BlockingKernel

_LOAD_S = 0.005
_MAX_SAMPLES = 25
_MIN_BLOCK_TIMEOUT_S = 0.02
# How long the stream stays blocked after the call, so that work on other streams can start.
_ESCAPE_WAIT_S = 5e-4
_MAX_KERNEL_NAMES = 20


@dataclass(frozen=True)
class Inspection:
    device_time_s: float
    # Kernels, copies and memsets in one call.
    activities: int
    kernel_names: list[str]
    streams: int
    escapes_stream: bool
    other_devices: list[int]

    def require_suits(self, traits: Traits) -> None:
        """Raises unless a timer with these traits sees all of the step's work."""
        if self.other_devices:
            raise UnsupportedError(
                f"The step also runs on cuda:{self.other_devices[0]}, which is not timed. "
                "Use the device that the factory is given, or set placement.device."
            )
        if traits.needs_gpu and self.activities == 0:
            raise TimerRefusedError("The step ran nothing on the GPU. Use timer=wall.")
        if traits.follows_one_stream and self.escapes_stream:
            raise TimerRefusedError(
                "The step runs work on another stream that is not tied to the current one at "
                "both ends, and this timer would miss it. Use timer=cupti or timer=wall, or "
                "fork and join with wait_stream."
            )


def inspect_step(task: Task, call_time_s: float) -> Inspection:
    samples = min(max(1, int(_LOAD_S / call_time_s)), _MAX_SAMPLES)
    brackets = trace_samples(task, Sampling(samples))
    first = brackets[0]
    uses_other_streams = any(work.stream != first.begin.stream for work in first.work)
    return summarize(brackets, _trace_held(task, call_time_s) if uses_other_streams else first)


def summarize(brackets: list[Bracket], held: Bracket) -> Inspection:
    """Takes the device's time from `brackets`, and all else from the single call in `held`."""
    return Inspection(
        device_time_s=statistics.median(bracket.busy_s for bracket in brackets),
        activities=len(held.work),
        kernel_names=list(dict.fromkeys(work.name for work in held.work))[:_MAX_KERNEL_NAMES],
        streams=len({work.stream for work in held.work}),
        escapes_stream=held.escapes_stream,
        other_devices=sorted({work.device for work in held.work} - {held.begin.device}),
    )


def _trace_held(task: Task, call_time_s: float) -> Bracket:
    """Traces one call while a blocking kernel holds the current stream.

    Work on another stream then stays between the markers only if it is tied to the current one.
    """
    blocker = BlockingKernel(task.device, max(_MIN_BLOCK_TIMEOUT_S, 2 * call_time_s))
    run_marked = marked(task, calls=1)
    with recording(task.device) as activities:
        if task.prepare:
            task.prepare()
        with blocker.blocking():
            run_marked()
            time.sleep(_ESCAPE_WAIT_S)
    return split_into_brackets(activities, expected=1)[0]
