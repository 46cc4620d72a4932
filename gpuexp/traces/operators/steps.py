"""Builds the profile of a whole trace, or of the steps that gpuexp labelled in a trace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pandas as pd

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.peaks import find_card
from gpuexp.results.stored import Loss
from gpuexp.traces.events import Intervals, Trace
from gpuexp.traces.host import LABEL, OPERATOR
from gpuexp.traces.injected.gpuexp_capture import BOUNDARY_LABEL
from gpuexp.traces.injected.gpuexp_capture.host_samples import LOADER, LOGGING, OTHER
from gpuexp.traces.names import HOST
from gpuexp.traces.operators import call_times
from gpuexp.traces.operators.calls import Attribution, OperatorCall, Wait
from gpuexp.traces.operators.formulas import Work
from gpuexp.traces.operators.loss_messages import OF_IDLE
from gpuexp.traces.operators.losses import idle_losses_of, losses_of
from gpuexp.traces.operators.operands import Signature
from gpuexp.traces.operators.profile import Peaks, Profile

STEP_LABEL, UNCAPTURED_LABEL = "gpuexp: step", "gpuexp: the graph's step, run eagerly"
# NVML counts the GPU as busy between two queued kernels, which are 1 to 2 µs apart on Hopper.
_QUEUED_GAP_S = 2e-6
_LOADER_LABEL = "enumerate(DataLoader)"
# No launch takes this long, even under a profiler.
_LONG_GAP_NS = 10**6
_CODES = {LOADER: "data_starved", LOGGING: "slow_logging", OTHER: "slow_host_code"}
# A line with less of a loss than this is not worth naming.
_NAMED_SHARE = 0.15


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
    host_losses: Sequence[Loss] = ()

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
        idle_s = min(scale * self.gaps_s, room_s)
        left_s, limited = time_s if self.waits is None else idle_s, []  # a CPU also runs the loader
        for loss in self.host_losses:  # the later ones are those that a profiler slows more
            limited.append(loss | {"time_s": min(scale * loss["time_s"], left_s)})
            left_s -= limited[-1]["time_s"]
        profile = replace(profile, host_losses=limited)
        if idle_s <= 1e-9 * time_s:
            return profile
        return replace(profile, idle_s=idle_s, queued_gaps_s=max(0.0, idle_s - starved_s))


def traced_steps(
    trace: Trace, counted: Mapping[Signature, Work], is_on_gpu: bool, are_in_a_row: bool
) -> TracedSteps:
    """The time between two steps counts only if they `are_in_a_row`, that is, back to back."""
    attribution = Attribution(trace.host, counted)
    host, boundaries = trace.host, _labelled(attribution, BOUNDARY_LABEL)
    if not (labels := _labelled(attribution, STEP_LABEL) or boundaries[1:]):
        raise UnsupportedError("The profiler recorded none of the step's calls.")
    windows_ns = [(host.starts_ns[label], host.ends_ns[label]) for label in labels]
    if boundaries:  # a program's step cannot be wrapped in a label
        windows_ns = list(pairwise(host.starts_ns[label] for label in boundaries))
    if is_on_gpu:
        return _on_gpu(trace, attribution, windows_ns, are_in_a_row)
    # Other threads only help with an operator's work.
    own = [i for i in attribution.order if host.threads[i] == host.threads[labels[0]]]
    spans = (
        [i for i in own if a <= host.starts_ns[i] <= host.ends_ns[i] <= b] for a, b in windows_ns
    )
    calls = _in_one_list([call_times.calls_on_cpu(attribution, within) for within in spans])
    busy_ns, steps = sum(call.time_ns for call in calls), len(windows_ns)
    whole = Intervals(*(np.array(windows_ns, np.int64).T + trace.origin_ns))
    busy_s, gaps_s = (time_ns / steps / 1e9 for time_ns in (busy_ns, whole.total_ns - busy_ns))
    losses = host_losses(trace, whole, steps, is_on_gpu=False)
    return TracedSteps(calls, steps, None, busy_s, gaps_s, host_losses=losses)


def _labelled(attribution: Attribution, label: str) -> list[int]:
    descriptions = attribution.host.descriptions
    return [i for i in attribution.order if descriptions[i][:2] == (LABEL, label)]


def _in_one_list(by_step: list[list[OperatorCall]]) -> list[OperatorCall]:
    for step, calls in enumerate(by_step):
        for call in calls:
            call.step = step
    return [call for calls in by_step for call in calls]


def _on_gpu(
    trace: Trace, attribution: Attribution, windows_ns: list[tuple[int, int]], are_in_a_row: bool
) -> TracedSteps:
    host, steps = trace.host, len(windows_ns)
    work = call_times.with_overlaps_shared(trace.events[trace.events["kind"] != HOST])
    launches = map(attribution.launches.get, work["launch"].tolist())
    times_ns = [-1 if index is None else host.starts_ns[index] for index in launches]
    launched_ns = pd.Series(times_ns, work.index, "int64")

    each = [work[launched_ns.between(*window_ns)] for window_ns in windows_ns]
    if (all_work := pd.concat(each)).empty:
        raise UnsupportedError("The profiler saw no work of the step on the GPU.")
    by_step = [call_times.calls_on_gpu(attribution, rows) for rows in each]
    for label in _labelled(attribution, UNCAPTURED_LABEL):
        rows = work[launched_ns.between(host.starts_ns[label], host.ends_ns[label])]
        eager = call_times.calls_on_gpu(attribution, rows)
        by_step = [call_times.with_eager_operators(calls, eager) for calls in by_step]
    if are_in_a_row:  # start at the end of the lead-in call
        first_ns = all_work["start_ns"].min()
        before = work.loc[work["start_ns"] < first_ns, "end_ns"]
        bounds_ns = [(min(first_ns, max(before, default=first_ns)), all_work["end_ns"].max())]
    else:
        bounds_ns = [
            (start_ns + trace.origin_ns, max([end_ns + trace.origin_ns, *rows["end_ns"]]))
            for (start_ns, end_ns), rows in zip(windows_ns, each, strict=True)
        ]
    waits = [w for w in attribution.waits if any(a <= w.start_ns <= b for a, b in windows_ns)]
    gaps = gaps_between(all_work, bounds_ns)
    busy_s, gaps_s = (part.total_ns / steps / 1e9 for part in (Intervals.of(all_work), gaps))
    losses = host_losses(trace, gaps, steps, is_on_gpu=True)
    return TracedSteps(_in_one_list(by_step), steps, waits, busy_s, gaps_s, are_in_a_row, losses)


def profile_of(traces: Sequence[Trace]) -> tuple[Profile, list[Loss]]:
    """Covers the GPUs' work, or the host's if no GPU was used. Empty if there are no operators.

    The losses leave out the gaps between launches, which the profiler itself widens.
    """
    calls, waits, of_host, idle_s = list[OperatorCall](), list[Wait](), list[Loss](), 0.0
    works = [trace.events[trace.events["kind"] != HOST] for trace in traces]
    is_on_gpu = any(map(len, works))
    for trace, work in zip(traces, works, strict=True):
        attribution, host = Attribution(trace.host), trace.host
        if is_on_gpu:
            calls += call_times.calls_on_gpu(attribution, work)
            bounds_ns = [(work["start_ns"].min(), work["end_ns"].max())] if len(work) else []
        else:
            calls += call_times.calls_on_cpu(attribution, attribution.order)
            ends_ns = (min(host.starts_ns), max(host.ends_ns)) if len(host) else (0, 0)
            bounds_ns = [(ends_ns[0] + trace.origin_ns, ends_ns[1] + trace.origin_ns)]
        gaps = gaps_between(work, bounds_ns)
        of_host += host_losses(trace, gaps, 1, is_on_gpu)
        waits += attribution.waits if host.samples else ()
        idle_s += gaps.total_ns / 1e9
    if not any(call.what.category == OPERATOR for call in calls):
        return Profile([], Peaks()), []
    profile = Profile(calls, _peaks(traces) if is_on_gpu else Peaks())
    whole = replace(profile, idle_s=idle_s, host_losses=_added_up(of_host))
    if not is_on_gpu:  # there the gaps are the whole trace
        whole = replace(whole, idle_s=max(0.0, idle_s - profile.total_s))
    while_idle = idle_losses_of(whole, waits if is_on_gpu else None)
    losses = [loss | {"of_s": whole.total_s} for loss in while_idle if loss["code"] in OF_IDLE]
    losses += losses_of(profile, [] if is_on_gpu else None)
    return profile, sorted(losses, key=lambda loss: -loss["time_s"])


def _peaks(traces: Sequence[Trace]) -> Peaks:
    """The peaks are known only if all GPUs are of one model."""
    models = {model for trace in traces for model in trace.gpu_models}
    cards = [find_card({"name": name, "sm_count": sm_count}) for name, sm_count in models]
    card = cards[0] if len(cards) == 1 else None
    return Peaks(card.tflops, card.bandwidth_gb_s) if card else Peaks()


def gaps_between(work: pd.DataFrame, bounds_ns: Sequence[tuple[int, int]]) -> Intervals:
    """The parts of these stretches of time in which none of the work ran."""
    busy, parts = Intervals.of(work), [np.empty((2, 0), np.int64)]
    for start_ns, end_ns in bounds_ns:
        edges_ns = np.array([np.r_[start_ns, busy.ends_ns], np.r_[busy.starts_ns, end_ns]])
        parts.append(edges_ns.clip(start_ns, end_ns))
    starts_ns, ends_ns = np.concatenate(parts, axis=1)
    return Intervals(starts_ns[starts_ns < ends_ns], ends_ns[starts_ns < ends_ns])


def _added_up(losses: Sequence[Loss]) -> list[Loss]:
    """One loss for each code, from those of several ranks."""
    merged = {loss["code"]: loss for loss in sorted(losses, key=lambda loss: loss["time_s"])}
    totals_s = {
        code: sum(one["time_s"] for one in losses if one["code"] == code) for code in merged
    }
    return [merged[code] | {"time_s": s, "spent_s": s} for code, s in totals_s.items()]


def host_losses(trace: Trace, gaps: Intervals, steps: int, is_on_gpu: bool) -> list[Loss]:
    """On a CPU, pass the steps as the gaps, since nothing runs beside the host's code."""
    host, is_long = trace.host, gaps.ends_ns - gaps.starts_ns >= _LONG_GAP_NS
    long_gaps = Intervals(gaps.starts_ns[is_long], gaps.ends_ns[is_long])
    starts_ns = np.array([sample[0] for sample in host.samples], np.int64) + trace.origin_ns
    ends_ns = np.r_[starts_ns[1:], np.iinfo(np.int64).max][: len(starts_ns)]
    samples = pd.DataFrame(host.samples, columns=["start_ns", "activity", "place"])
    samples = samples.assign(start_ns=starts_ns, end_ns=ends_ns)
    # A loader's label is exact, and is in every trace. A sample may be a millisecond off.
    at = [i for i, what in enumerate(host.descriptions) if what.name.startswith(_LOADER_LABEL)]
    labelled = {"start_ns": np.take(host.starts_ns, at), "end_ns": np.take(host.ends_ns, at)}
    labels = pd.DataFrame(labelled, dtype="int64") + trace.origin_ns
    losses = []
    for activity in (LOADER, LOGGING, OTHER) if is_on_gpu else (LOADER, LOGGING):
        own = samples[samples["activity"] == activity]
        within = long_gaps if activity == OTHER else gaps
        spans = pd.concat([labels, own[list(labels)]]) if activity == LOADER else own
        if lost_ns := within.overlap_ns(Intervals.of(spans)):
            before, after = (within.covered_before(own[edge].to_numpy()) for edge in labels)
            by_place = pd.Series(after - before).groupby(own["place"].to_numpy()).sum()
            names = [p for p in by_place[by_place > _NAMED_SHARE * lost_ns].nlargest(3).index if p]
            code, time_s = _CODES[activity], lost_ns / steps / 1e9
            losses.append(Loss(code=code, time_s=time_s, spent_s=time_s, count=1, names=names))
    return losses
