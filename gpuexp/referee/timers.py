"""Timers that sample the candidate, and time the reference once beside each sample."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from time import monotonic

from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.referee.device_time import RESOLUTION_S, charged_times_s, traced_call
from gpuexp.referee.interleaved import Interleaver
from gpuexp.timers.activity import BEGIN, END, split_into_brackets
from gpuexp.timers.base import Sampling, Task, Traits
from gpuexp.timers.cupti import recording

# How long the turns without a profiler last, and the fewest of them that give an interval.
_UNPROFILED_S, _MIN_TURNS = 0.15, 4
# A profiler adds too little to matter to a call this long.
_LONG_CALL_S = 0.01

# The candidate's time and the reference's, turn by turn.
Times = list[tuple[float, float]]


class CallTimer:
    """A sample is a whole call, on the host's clock."""

    traits = Traits(is_host_clock=True)
    resolution_s = 0.0

    def __init__(self, interleaver: Interleaver) -> None:
        self._interleaver = interleaver
        self.times_s: Times = []
        # What an eager caller waits for.
        self.calls_s = self.times_s
        # How often the candidate was charged for its whole call, by the reason.
        self.host_work = Counter[str]()

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        self.times_s += self._time_turns(task, sampling.samples)
        return [candidate_s for candidate_s, _ in self.times_s[-sampling.samples :]]

    def _time_turns(self, task: Task, turns: int) -> Times:
        pairs = (self._interleaver.run_turn() for _ in range(turns))
        return [(candidate.total_s, reference.total_s) for candidate, reference in pairs]


class DeviceTimer(CallTimer):
    """A sample is the GPU's time for a call, from CUPTI."""

    traits = Traits(eager=False)
    resolution_s = RESOLUTION_S

    def __init__(self, interleaver: Interleaver) -> None:
        super().__init__(interleaver)
        self.calls_s, self._has_unprofiled_calls = [], False

    def time_unprofiled_calls(self, task: Task, call_s: float) -> None:
        """A profiler slows every later launch, so short calls get some turns before it starts."""
        self._has_unprofiled_calls, end_s = call_s < _LONG_CALL_S, monotonic() + _UNPROFILED_S
        while self._has_unprofiled_calls and (
            monotonic() < end_s or len(self.calls_s) < _MIN_TURNS
        ):
            self.calls_s += super()._time_turns(task, 2)

    def _time_turns(self, task: Task, turns: int) -> Times:
        bracket = partial(_between, Kernel(BEGIN, task.device), Kernel(END, task.device))
        first, times_s = self._interleaver.calls, []
        with recording(task.device, with_host=True) as activities:
            pairs = [self._interleaver.run_turn(bracket) for _ in range(turns)]
        brackets = split_into_brackets(activities, 2 * (self._interleaver.calls - first))
        of_calls = dict(enumerate(zip(brackets[::2], brackets[1::2], strict=True), first))
        for own, other in pairs:
            reference = traced_call(*of_calls[other.number], other.time_s, other.threads_s)
            idle_s = max(0, reference.call_s - reference.busy_s)
            candidate = traced_call(*of_calls[own.number], own.time_s, own.threads_s, idle_s)
            times_s.append(charged_times_s(candidate, reference))
            self.host_work.update([candidate.host_work] if candidate.host_work else [])
            if not self._has_unprofiled_calls:
                self.calls_s.append((own.total_s, other.total_s))
        return times_s


@contextmanager
def _between(begin: Kernel, end: Kernel) -> Iterator[None]:
    begin()
    yield
    end()
