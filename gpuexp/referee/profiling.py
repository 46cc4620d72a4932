"""Profiles both implementations. It runs after the timing, as a profiler slows later launches."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import torch

from gpuexp.errors import TimerRefusedError
from gpuexp.referee.referee import Referee
from gpuexp.timers.activity import Bracket
from gpuexp.timers.base import Sampling, Task
from gpuexp.timers.cupti import trace_samples

_LOAD_S, _MAX_SAMPLES = 0.003, 9
# A candidate with this share of its time in the reference's kernels adds none that matters.
_BORROWED_SHARE = 0.95
_MAX_NAMES = 5


@dataclass(frozen=True)
class KernelProfile:
    # If the candidate only runs the reference's kernels (on a CPU, operators), their names.
    borrowed: list[str]
    reference_device_time_s: float | None = None
    reference_kernels: int | None = None
    extra_memory_bytes: int | None = None


def profile_kernels(referee: Referee, call_s: float) -> KernelProfile:
    if referee.caller.device.type != "cuda":
        return KernelProfile(_borrowed_operators(referee))
    extra_bytes = _extra_memory_bytes(referee.untimed_calls(referee.candidate))
    with suppress(TimerRefusedError):
        samples = min(max(1, int(_LOAD_S / call_s)), _MAX_SAMPLES)
        reference_trace = trace_samples(referee.untimed_calls(referee.reference), Sampling(samples))
        borrowed = _borrowed_kernels(referee, reference_trace[0])
        busy_s = median(bracket.busy_s for bracket in reference_trace)
        return KernelProfile(borrowed, busy_s, len(reference_trace[0].work), extra_bytes)
    return KernelProfile(_borrowed_operators(referee), extra_memory_bytes=extra_bytes)


def _borrowed_operators(referee: Referee) -> list[str]:
    own = referee.candidate_operators
    if own is None or referee.candidate_is_reference:
        return []
    names = list(dict.fromkeys(own.names))
    return names[:_MAX_NAMES] if set(names) <= set(referee.reference_operators.names) else []


def _borrowed_kernels(referee: Referee, reference_trace: Bracket) -> list[str]:
    if referee.candidate_is_reference:
        return []
    known, times_ns = {work.name for work in reference_trace.work}, Counter[str]()
    for work in trace_samples(referee.untimed_calls(referee.candidate), Sampling(1))[0].work:
        times_ns[work.name] += work.end_ns - work.start_ns
    names = [name for name, _ in times_ns.most_common() if name in known]
    is_all = sum(times_ns[name] for name in names) >= _BORROWED_SHARE * times_ns.total()
    return names[:_MAX_NAMES] if is_all else []


def _extra_memory_bytes(task: Task) -> int:
    assert task.prepare
    task.prepare()
    torch.cuda.reset_peak_memory_stats(task.device)
    before = torch.cuda.memory_allocated(task.device)
    task.run()
    return int(torch.cuda.max_memory_allocated(task.device) - before)
