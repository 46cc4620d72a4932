"""Computes the times of samples from CUPTI's list of GPU activities."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from gpuexp.errors import TimerRefusedError

BEGIN, END = "gpuexp_begin", "gpuexp_end"
# The device of an activity that is the host's wait for the GPU.
HOST = -1


@dataclass(frozen=True)
class Activity:
    """A kernel, copy or memset. CUPTI numbers launches in the order that the host made them."""

    name: str
    launch_id: int
    device: int
    stream: int
    start_ns: int
    end_ns: int
    # The host thread that launched it, if that was recorded.
    thread: int | None = None


@dataclass(frozen=True)
class Bracket:
    """One sample's GPU work: all that was launched between two marker kernels, on any stream."""

    begin: Activity
    work: list[Activity]
    end: Activity

    @property
    def busy_s(self) -> float:
        """The time for which any of the work was running; an overlap counts once."""
        busy_ns, covered_to_ns = 0, 0
        for activity in sorted(self.work, key=lambda activity: activity.start_ns):
            busy_ns += max(0, activity.end_ns - max(activity.start_ns, covered_to_ns))
            covered_to_ns = max(covered_to_ns, activity.end_ns)
        return busy_ns / 1e9

    @property
    def escapes_stream(self) -> bool:
        """Whether another stream's work ran outside the markers, where events would miss it."""
        return any(
            activity.start_ns < self.begin.start_ns or activity.end_ns > self.end.end_ns
            for activity in self.work
            if activity.stream != self.begin.stream
        )


def split_into_brackets(activities: Iterable[Activity], expected: int) -> list[Bracket]:
    """Groups activities by the markers around them. Refuses unless there are `expected` groups."""
    brackets, begin = [], None
    work: list[Activity] = []
    for activity in sorted(activities, key=lambda activity: activity.launch_id):
        if activity.name == BEGIN:
            begin, work = activity, []
        elif begin and activity.name == END:
            brackets.append(Bracket(begin, work, activity))
            begin = None
        elif begin:
            work.append(activity)
    if len(brackets) != expected:
        raise TimerRefusedError(
            f"CUPTI recorded {len(brackets)} of {expected} samples: another profiler holds it, "
            "or its buffers overflowed. Use another timer."
        )
    return brackets


def elapsed_s(brackets: Sequence[Bracket]) -> list[float]:
    """The time from the end of each bracket's work to the end of the next's, gaps included."""
    ends_ns = [max(activity.end_ns for activity in (*b.work, b.end)) for b in brackets]
    edges_ns = accumulate([brackets[0].begin.start_ns, *ends_ns], max)
    return [(end_ns - start_ns) / 1e9 for start_ns, end_ns in pairwise(edges_ns)]
