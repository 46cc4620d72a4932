"""The profile of a step, from a trace in which gpuexp has marked its calls."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from gpuexp.errors import UnsupportedError
from gpuexp.traces.event_kinds import HOST
from gpuexp.traces.events import Trace
from gpuexp.traces.intervals import Intervals
from gpuexp.traces.operators.accounts import Profile, Roofs
from gpuexp.traces.operators.calls import Attribution, OperatorCall, Wait
from gpuexp.traces.operators.formulas import Work
from gpuexp.traces.operators.host import LABEL
from gpuexp.traces.operators.operands import Signature
from gpuexp.traces.operators.timing import (
    calls_on_cpu,
    calls_on_gpu,
    named_as,
    with_overlaps_shared,
)

STEP_LABEL, UNCAPTURED_LABEL = "gpuexp: step", "gpuexp: the graph's step, run eagerly"
# NVML counts the GPU as busy between two queued kernels, which are 1 to 2 µs apart on Hopper.
_QUEUED_GAP_S = 2e-6


@dataclass(frozen=True)
class TracedSteps:
    calls: list[OperatorCall]
    steps: int
    # Within all of the steps. None on a CPU.
    waits: list[Wait] | None
    # For one step, under the profiler: the operators' time, and the time between them.
    busy_s: float
    gaps_s: float
    are_in_a_row: bool = True

    def scale_to(self, time_s: float) -> float:
        """On a CPU, the factor on the traced times at which they fit the timed step.

        There the profiler's own work lies within the operators, whereas kernels are timed apart.
        """
        if self.waits is not None:
            return 1.0
        return time_s / (self.busy_s + self.gaps_s)

    def profile(self, time_s: float, roofs: Roofs, gpu_busy: float = 0) -> Profile:
        """Call it once. A profiler slows the host, so gaps count only as far as they fit.

        They also let a card at its power limit raise its clock. The time that its kernels gain
        would then pass for idle time, unless `gpu_busy` of the timed steps bounds that.
        """
        scale = self.scale_to(time_s)
        for call in self.calls:
            call.time_ns *= scale
        profile = Profile(self.calls, roofs, self.steps)
        unfed_s = (1 - gpu_busy) * time_s
        room_s = min(time_s - scale * self.busy_s, unfed_s + _QUEUED_GAP_S * profile.kernels)
        if (idle_s := min(scale * self.gaps_s, room_s)) <= 1e-9 * time_s:
            return profile
        return replace(profile, idle_s=idle_s, queued_gaps_s=max(0.0, idle_s - unfed_s))


def traced_steps(
    trace: Trace, counted: Mapping[Signature, Work], is_on_gpu: bool, are_in_a_row: bool
) -> TracedSteps:
    """Unless the steps `are_in_a_row`, the time between two is no part of either."""
    attribution = Attribution(trace.host, counted)
    if not (marks := _marks(attribution, STEP_LABEL)):
        raise UnsupportedError("The profiler recorded none of the step's calls.")
    if is_on_gpu:
        return _on_gpu(trace, attribution, marks, are_in_a_row)
    spans: dict[int, list[int]] = {mark: [] for mark in marks}
    mark_of = {mark: mark for mark in marks}
    for index in attribution.order:  # other threads only share an operator's work
        if (parent := attribution.parents[index]) in mark_of:
            mark_of[index] = mark_of[parent]
            spans[mark_of[index]].append(index)
    calls = _in_one_list([calls_on_cpu(attribution, within) for within in spans.values()])
    busy_ns = sum(call.time_ns for call in calls)
    total_ns = sum(trace.host.ends_ns[mark] - trace.host.starts_ns[mark] for mark in marks)
    steps = len(marks)
    return TracedSteps(
        calls, steps, None, busy_ns / steps / 1e9, (total_ns - busy_ns) / steps / 1e9
    )


def _marks(attribution: Attribution, label: str) -> list[int]:
    descriptions = attribution.host.descriptions
    return [i for i in attribution.order if descriptions[i][:2] == (LABEL, label)]


def _in_one_list(by_step: list[list[OperatorCall]]) -> list[OperatorCall]:
    for step, calls in enumerate(by_step):
        for call in calls:
            call.step = step
    return [call for calls in by_step for call in calls]


def _on_gpu(
    trace: Trace, attribution: Attribution, marks: list[int], are_in_a_row: bool
) -> TracedSteps:
    host, steps = trace.host, len(marks)
    work = with_overlaps_shared(trace.events[trace.events["kind"] != HOST])
    launches = map(attribution.launches.get, work["launch"].tolist())
    times_ns = [-1 if index is None else host.starts_ns[index] for index in launches]
    launched_ns = pd.Series(times_ns, work.index, "int64")

    def work_of(mark: int) -> pd.DataFrame:
        return work[launched_ns.between(host.starts_ns[mark], host.ends_ns[mark])]

    each = [work_of(mark) for mark in marks]
    if (all_work := pd.concat(each)).empty:
        raise UnsupportedError("The profiler saw no work of the step on the GPU.")
    by_step = [calls_on_gpu(attribution, rows) for rows in each]
    for mark in _marks(attribution, UNCAPTURED_LABEL):
        eager = calls_on_gpu(attribution, work_of(mark))
        by_step = [named_as(calls, eager) for calls in by_step]
    if are_in_a_row:  # from the end of the call that leads in
        first_ns = all_work["start_ns"].min()
        before = work.loc[work["start_ns"] < first_ns, "end_ns"]
        total_ns = all_work["end_ns"].max() - min(first_ns, max(before, default=first_ns))
    else:
        total_ns = sum(
            max(host.ends_ns[mark] + trace.origin_ns, rows["end_ns"].max() if len(rows) else 0)
            - (host.starts_ns[mark] + trace.origin_ns)
            for mark, rows in zip(marks, each, strict=True)
        )
    waits = [
        wait
        for wait in attribution.waits
        if any(host.starts_ns[mark] <= wait.start_ns <= host.ends_ns[mark] for mark in marks)
    ]
    busy_ns = Intervals.of(all_work).total_ns
    gaps_s = max(0, int(total_ns) - busy_ns) / steps / 1e9
    busy_s = busy_ns / steps / 1e9
    return TracedSteps(_in_one_list(by_step), steps, waits, busy_s, gaps_s, are_in_a_row)
