"""What the two sides ran, learnt after the timing, since a profiler slows later launches."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from statistics import median

import torch

from gpuexp.errors import TimerRefusedError
from gpuexp.referee.match import Match
from gpuexp.referee.sides import Side
from gpuexp.timers.activity import Bracket
from gpuexp.timers.base import Sampling, Task
from gpuexp.timers.cupti import trace_samples

_LOAD_S, _MAX_SAMPLES = 0.003, 9
# A candidate that spends this much of its time in the reference's kernels has none that matters.
_BORROWED_SHARE = 0.95
_MAX_NAMES = 5


@dataclass(frozen=True)
class Profile:
    # The reference's kernels, or on a CPU its operators, if they do all of the candidate's work.
    borrowed: list[str]
    reference_device_time_s: float | None = None
    reference_kernels: int | None = None
    extra_memory_bytes: int | None = None


def profile(match: Match, call_s: float) -> Profile:
    if match.arena.device.type != "cuda":
        return Profile(_borrowed_operators(match))
    extra_bytes = _extra_memory_bytes(match)
    with suppress(TimerRefusedError):
        samples = min(max(1, int(_LOAD_S / call_s)), _MAX_SAMPLES)
        theirs = _trace(match, match.reference, samples)
        is_itself = match.candidate.entrant is match.reference.entrant
        borrowed = [] if is_itself else _borrowed(_trace(match, match.candidate, 1)[0], theirs[0])
        busy_s = median(bracket.busy_s for bracket in theirs)
        return Profile(borrowed, busy_s, len(theirs[0].work), extra_bytes)
    return Profile(_borrowed_operators(match), extra_memory_bytes=extra_bytes)


def _borrowed_operators(match: Match) -> list[str]:
    own = match.candidate_operators
    if own is None or match.candidate.entrant is match.reference.entrant:
        return []
    names = list(dict.fromkeys(own.names))
    return names[:_MAX_NAMES] if set(names) <= set(match.reference_operators.names) else []


def _trace(match: Match, side: Side, samples: int) -> list[Bracket]:
    prepare, run = match.plain_calls(side)
    task = Task(run, match.arena.device, match.arena.synchronize, prepare)
    return trace_samples(task, Sampling(samples))


def _borrowed(own: Bracket, theirs: Bracket) -> list[str]:
    known, times_ns = {work.name for work in theirs.work}, Counter[str]()
    for work in own.work:
        times_ns[work.name] += work.end_ns - work.start_ns
    names = [name for name, _ in times_ns.most_common() if name in known]
    is_all = sum(times_ns[name] for name in names) >= _BORROWED_SHARE * times_ns.total()
    return names[:_MAX_NAMES] if is_all else []


def _extra_memory_bytes(match: Match) -> int:
    (prepare, run), device = match.plain_calls(match.candidate), match.arena.device
    prepare()
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    run()
    return int(torch.cuda.max_memory_allocated(device) - before)
