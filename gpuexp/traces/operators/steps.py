"""Builds the profile of a whole trace, or of the steps that gpuexp labelled in a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.peaks import find_card
from gpuexp.traces.events import Intervals, Trace
from gpuexp.traces.host import LABEL, OPERATOR
from gpuexp.traces.names import HOST
from gpuexp.traces.operators import call_times
from gpuexp.traces.operators.calls import Attribution, OperatorCall, Wait
from gpuexp.traces.operators.formulas import Work
from gpuexp.traces.operators.operands import Signature
from gpuexp.traces.operators.profile import Peaks, Profile

STEP_LABEL, UNCAPTURED_LABEL = "gpuexp: step", "gpuexp: the graph's step, run eagerly"
# NVML counts the GPU as busy between two queued kernels, which are 1 to 2 µs apart on Hopper.
_QUEUED_GAP_S = 2e-6


@dataclass(frozen=True)
class TracedSteps:
    calls: list[OperatorCall]
    steps: int
    # The waits of all steps together. None on a CPU.
    waits: list[Wait] | None
    # Per step, under the profiler: the time in operators, and the time between them.
    busy_s: float
    gaps_s: float
    are_in_a_row: bool = True

    def scale_to(self, time_s: float) -> float:
        """The factor that fits traced CPU times, with the profiler's overhead, to the step."""
        return time_s / (self.busy_s + self.gaps_s) if self.waits is None else 1.0

    def profile(self, time_s: float, peaks: Peaks, gpu_busy: float = 0) -> Profile:
        """Call it only once. A profiler slows the host, so gaps count only up to the timed step.

        Gaps also let a power-limited card raise its clock. `gpu_busy`, of the timed steps, keeps
        the time that the kernels gain this way from being counted as idle.
        """
        scale = self.scale_to(time_s)
        for call in self.calls:
            call.time_ns *= scale
        profile = Profile(self.calls, peaks, self.steps)
        starved_s = (1 - gpu_busy) * time_s
        room_s = min(time_s - scale * self.busy_s, starved_s + _QUEUED_GAP_S * profile.kernels)
        if (idle_s := min(scale * self.gaps_s, room_s)) <= 1e-9 * time_s:
            return profile
        return replace(profile, idle_s=idle_s, queued_gaps_s=max(0.0, idle_s - starved_s))


def traced_steps(
    trace: Trace, counted: Mapping[Signature, Work], is_on_gpu: bool, are_in_a_row: bool
) -> TracedSteps:
    """The time between two steps counts only if they `are_in_a_row`, that is, back to back."""
    attribution = Attribution(trace.host, counted)
    if not (labels := _labelled(attribution, STEP_LABEL)):
        raise UnsupportedError("The profiler recorded none of the step's calls.")
    if is_on_gpu:
        return _on_gpu(trace, attribution, labels, are_in_a_row)
    spans: dict[int, list[int]] = {label: [] for label in labels}
    label_of = {label: label for label in labels}
    for index in attribution.order:  # other threads only help with an operator's work
        if (parent := attribution.parents[index]) in label_of:
            label_of[index] = label_of[parent]
            spans[label_of[index]].append(index)
    calls = _in_one_list(
        [call_times.calls_on_cpu(attribution, within) for within in spans.values()]
    )
    busy_ns = sum(call.time_ns for call in calls)
    total_ns = sum(trace.host.ends_ns[label] - trace.host.starts_ns[label] for label in labels)
    busy_s, gaps_s = (time_ns / len(labels) / 1e9 for time_ns in (busy_ns, total_ns - busy_ns))
    return TracedSteps(calls, len(labels), None, busy_s, gaps_s)


def _labelled(attribution: Attribution, label: str) -> list[int]:
    descriptions = attribution.host.descriptions
    return [i for i in attribution.order if descriptions[i][:2] == (LABEL, label)]


def _in_one_list(by_step: list[list[OperatorCall]]) -> list[OperatorCall]:
    for step, calls in enumerate(by_step):
        for call in calls:
            call.step = step
    return [call for calls in by_step for call in calls]


def _on_gpu(
    trace: Trace, attribution: Attribution, labels: list[int], are_in_a_row: bool
) -> TracedSteps:
    host, steps = trace.host, len(labels)
    work = call_times.with_overlaps_shared(trace.events[trace.events["kind"] != HOST])
    launches = map(attribution.launches.get, work["launch"].tolist())
    times_ns = [-1 if index is None else host.starts_ns[index] for index in launches]
    launched_ns = pd.Series(times_ns, work.index, "int64")

    def work_of(label: int) -> pd.DataFrame:
        return work[launched_ns.between(host.starts_ns[label], host.ends_ns[label])]

    each = [work_of(label) for label in labels]
    windows_ns = [(host.starts_ns[label], host.ends_ns[label]) for label in labels]
    if (all_work := pd.concat(each)).empty:
        raise UnsupportedError("The profiler saw no work of the step on the GPU.")
    by_step = [call_times.calls_on_gpu(attribution, rows) for rows in each]
    for label in _labelled(attribution, UNCAPTURED_LABEL):
        eager = call_times.calls_on_gpu(attribution, work_of(label))
        by_step = [call_times.with_eager_operators(calls, eager) for calls in by_step]
    if are_in_a_row:  # start at the end of the lead-in call
        first_ns = all_work["start_ns"].min()
        before = work.loc[work["start_ns"] < first_ns, "end_ns"]
        total_ns = all_work["end_ns"].max() - min(first_ns, max(before, default=first_ns))
    else:
        total_ns = sum(
            max([end_ns + trace.origin_ns, *rows["end_ns"]]) - (start_ns + trace.origin_ns)
            for (start_ns, end_ns), rows in zip(windows_ns, each, strict=True)
        )
    waits = [w for w in attribution.waits if any(a <= w.start_ns <= b for a, b in windows_ns)]
    busy_ns = Intervals.of(all_work).total_ns
    gaps_s = max(0, int(total_ns) - busy_ns) / steps / 1e9
    busy_s = busy_ns / steps / 1e9
    return TracedSteps(_in_one_list(by_step), steps, waits, busy_s, gaps_s, are_in_a_row)


def profile_of(traces: Sequence[Trace]) -> Profile:
    """Covers the GPUs' work, or the host's if no GPU was used. Empty if there are no operators."""
    calls: list[OperatorCall] = []
    works = [trace.events[trace.events["kind"] != HOST] for trace in traces]
    is_on_gpu = any(map(len, works))
    for trace, work in zip(traces, works, strict=True):
        attribution = Attribution(trace.host)
        if is_on_gpu:
            calls += call_times.calls_on_gpu(attribution, work)
        else:
            calls += call_times.calls_on_cpu(attribution, attribution.order)
    has_operators = any(call.what.category == OPERATOR for call in calls)
    return Profile(calls if has_operators else [], _peaks(traces) if is_on_gpu else Peaks())


def _peaks(traces: Sequence[Trace]) -> Peaks:
    """The peaks are known only if all GPUs are of one model."""
    models = {model for trace in traces for model in trace.gpu_models}
    if len(models) != 1:
        return Peaks()
    [(name, sm_count)] = models
    card = find_card({"name": name, "sm_count": sm_count})
    return Peaks(card.tflops, card.bandwidth_gb_s) if card else Peaks()
