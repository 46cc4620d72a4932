"""Timers that sample the candidate, and time the reference once beside each sample."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from time import monotonic

from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.referee.interleaved import Interleaver
from gpuexp.timers.activity import BEGIN, END, HOST, Bracket, split_into_brackets
from gpuexp.timers.base import Sampling, Task, Traits
from gpuexp.timers.cupti import recording

# How long the turns without a profiler last, and the fewest of them that give an interval.
_UNPROFILED_S, _MIN_TURNS = 0.15, 4
# A profiler adds too little to matter to a call this long.
_LONG_CALL_S = 0.01
# CUPTI's timestamps come in steps of 32 ns, and a short kernel reads the same step each time.
RESOLUTION_S = 3.2e-8
# The caller's own syncs, before and after a call.
_OWN_SYNCS = 2
# Even through Python and autograd, a launch takes less than this. A call gets two to spare.
_LAUNCH_S, _SPARE_LAUNCHES = 2.5e-4, 2
# A slow host earns a candidate at most this much more.
_MAX_USUAL_IDLE_S = 2e-3
_COPIES_OF_HOST = ("Memcpy DtoH", "Memcpy HtoD")

# The candidate's time and the reference's, turn by turn.
Times = list[tuple[float, float]]


@dataclass(frozen=True)
class TracedCall:
    """What a call costs: the GPU's busy time, unless a part of its work is on the host."""

    # On the host's clock, from an idle GPU to an idle GPU.
    call_s: float
    busy_s: float
    # Why the GPU's time is not the whole of its work. None if it is.
    host_work: str | None

    @property
    def charged_s(self) -> float:
        return max(self.call_s, self.busy_s) if self.host_work else self.busy_s


def traced_call(
    call: Bracket, reading: Bracket, call_s: float, threads_s: float, usual_idle_s: float = 0
) -> TracedCall:
    """`reading` is around the read of its results, in which other threads ran for `threads_s`.

    `usual_idle_s` is the GPU's idle time in the reference's call, which shows how slow the host is.
    """
    work = [one for one in call.work if one.device != HOST]
    of_others = (one for one in reading.work if one.thread not in (None, call.begin.thread))
    late = [one for one in of_others if one.device != HOST]
    busy_s = replace(call, work=work + late).busy_s
    why, launches_s = None, _LAUNCH_S * (len(work) + _SPARE_LAUNCHES)
    if late or threads_s > _LAUNCH_S:
        why = "leaves work to another thread"
    elif not work:
        why = "runs nothing on the GPU"
    elif any(one.name.startswith(_COPIES_OF_HOST) for one in work):
        why = "copies between the host and the GPU"
    elif len(call.work) - len(work) > _OWN_SYNCS:
        why = "waits for the GPU within its call"
    elif call_s - busy_s > launches_s + min(usual_idle_s, _MAX_USUAL_IDLE_S):
        why = "spends more time on the host than its launches explain"
    return TracedCall(call_s + max(threads_s, replace(call, work=late).busy_s), busy_s, why)


def charged_times_s(candidate: TracedCall, reference: TracedCall) -> tuple[float, float]:
    """The reference's host time counts only if the candidate's does.

    Otherwise a candidate's kernels would be set against the reference's whole call.
    """
    is_whole = candidate.host_work or not reference.busy_s
    return candidate.charged_s, reference.charged_s if is_whole else reference.busy_s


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
