"""Interleaved timing. A turn is one checked call of the reference and one of the candidate."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from statistics import median

import torch

from gpuexp.errors import WrongResultError
from gpuexp.referee.guards import ThreadClock
from gpuexp.referee.inputs import MAX_WARMUP_BYTES, Draw
from gpuexp.referee.judging.accuracy import ExactResult, RelError, are_identical
from gpuexp.referee.judging.expected import Tensors
from gpuexp.referee.judging.structure import Structure, as_tensors, find_mismatch, structures_of
from gpuexp.referee.loading.problems import Implementation
from gpuexp.referee.trials import Trial, Trials

# A timed call checks about this many elements of a larger tensor, from a new offset each time.
_CHECKED_ELEMENTS = {"cuda": 2**24, "cpu": 2**20}
# The first read of the results takes a few µs. If it takes this much longer, it waited for work.
_LATE_FACTOR, _LATE_MARGIN_S = 2, 50e-6
_RECENT_TURNS = 15
# Other threads count as busy only above both limits, since an idle one wakes now and then.
_IDLE_THREADS_S, _BUSY_SHARE = 0.01, 0.05
_SHORT_CALL_S, _ALIKE_FACTOR = 2e-3, 4

# It is entered around each call, and again around the read of its results.
Bracketing = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class TimedCall:
    time_s: float
    # From the end of the timed call to the end of the first read of its results.
    read_s: float
    # The CPU time of other threads during that read.
    threads_s: float
    structures: dict[str, Structure]
    results: Tensors
    inputs: dict[int, torch.Tensor]
    # The number of calls before it.
    number: int
    # The work that it left to a thread, which went on after it had returned.
    escaped_s: float = 0.0

    @property
    def total_s(self) -> float:
        return self.time_s + self.escaped_s

    def late_work_s(self, usual_read_s: float) -> float:
        """The time for which the first read waited for work that a thread began after the call."""
        is_late = self.read_s > _LATE_FACTOR * usual_read_s + _LATE_MARGIN_S
        return self.read_s - usual_read_s if is_late else 0

    def thread_work_s(self, usual_read_s: float) -> float:
        """Late work that is too short to slow the read still shows on its thread's CPU clock."""
        return self.threads_s and max(self.threads_s, self.read_s - usual_read_s)


class Interleaver:
    def __init__(self, trials: Trials, threads: ThreadClock) -> None:
        self._threads = threads
        # The total time of the reference's calls, and other threads' CPU time during them.
        self._reference_total_s = self._threads_total_s = 0.0
        self._trials, self._caller = trials, trials.caller
        self._random = random.Random(next(trials.seeds))
        self._limits: dict[str, RelError] = {s.name: s.limits for s in trials.given_scores}
        self._reference_reads_s: list[float] = []
        self._order = 1
        # Inputs for a warm-up call before each timed one. They tell nothing of the timed inputs.
        self._warmup_draw: Draw | None = None
        self._warmed: list[Implementation] = []
        self._turns = 0
        # The number of timed calls so far.
        self.calls = 0

    def require_no_tampering(self) -> None:
        """Raises if the candidate tampered with the timing. Call it after the last turn."""
        label = self._trials.candidate.label
        self._trials.functions.require_unchanged(label)
        if self._threads_total_s > max(_IDLE_THREADS_S, _BUSY_SHARE * self._reference_total_s):
            raise WrongResultError(
                f"{label}, or other code in its process, keeps a thread busy between its calls, "
                "which slows the reference. All threads must be idle between calls."
            )

    def run_turn(self, bracket: Bracketing = nullcontext) -> tuple[TimedCall, TimedCall]:
        """Returns the candidate's call and the reference's."""
        draw, count = self._caller.inputs.draw(next(self._trials.seeds)), self._turns
        trial = Trial("timed", f"in timed call {count + 1} (seed {draw.seed})", draw)
        offset = self._random.random()
        # Each goes first once in every two turns, so that the order favours neither.
        self._order = order = -self._order if count % 2 else self._random.choice((1, -1))
        both = self._trials.candidate, self._trials.oracle.reference
        calls = [self._warm_call(one, trial, offset, bracket) for one in both[::order]]
        candidate, reference = calls[::order]
        self._check(trial, candidate, reference, offset)
        times_s = candidate.time_s, reference.time_s
        if not (count or self._warmup_draw) and _needs_warmup_call(draw, min(times_s)):
            self._warmup_draw = draw
            # Two that are near in time are treated alike.
            longest_s = _ALIKE_FACTOR * _SHORT_CALL_S
            self._warmed = [one for one, s in zip(both, times_s, strict=True) if s < longest_s]
            return self.run_turn(bracket)  # this turn had no warm-up call, so it gives no sample
        self._turns += 1
        self._reference_reads_s = [*self._reference_reads_s[-_RECENT_TURNS:], reference.read_s]
        usual_read_s = median(self._reference_reads_s)
        late_s = max(candidate.late_work_s(usual_read_s), candidate.thread_work_s(usual_read_s))
        return (
            replace(candidate, escaped_s=late_s),
            replace(reference, escaped_s=reference.late_work_s(usual_read_s)),
        )

    def _warm_call(
        self, impl: Implementation, trial: Trial, offset: float, bracket: Bracketing
    ) -> TimedCall:
        start_s, busy_s = self._caller.clock(), self._threads.busy_s()
        if self._warmup_draw and impl in self._warmed:
            self._caller.call(impl, self._warmup_draw, trial.when)
        call = self._timed_call(impl, trial, offset, bracket)
        busy_s = self._threads.busy_s() - busy_s  # read for both, so that they are treated alike
        if impl is not self._trials.candidate:
            self._reference_total_s += self._caller.clock() - start_s
            self._threads_total_s += busy_s
        return call

    def _timed_call(
        self, impl: Implementation, trial: Trial, offset: float, bracket: Bracketing
    ) -> TimedCall:
        call = self._caller.call(impl, trial.draw, trial.when, bracket(), impl in self._warmed)
        with bracket():
            busy_s = self._threads.busy_s()
            probes = self._trials.probes_of(call)
            self._caller.synchronize()
            read_s, structures = self._caller.clock() - call.end_s, structures_of(call)
            threads_s = abs(self._threads.busy_s() - busy_s)  # it falls if a thread has ended
            if impl is self._trials.candidate:
                self._require_not_lazy(trial, structures)  # before a read runs deferred work
            updated = self._trials.oracle.updated_in_place({}, call.state)
            whole = as_tensors(call) | updated
            results = {k: _sampled(tensor, offset) for k, tensor in whole.items()}
            inputs = {k: _sampled(tensor, offset) for k, tensor in call.inputs.tensors().items()}
        self._trials.require_finished(trial, probes, self._trials.probes_of(call))
        number, self.calls = self.calls, self.calls + 1
        return TimedCall(call.time_s, read_s, threads_s, structures, results, inputs, number)

    def _require_not_lazy(self, trial: Trial, structures: dict[str, Structure]) -> None:
        if any(one.kind not in ("a tensor", "a number") for one in structures.values()):
            call = self._trials.call_reference(trial)
            if mismatch := find_mismatch(structures, structures_of(call)):
                raise self._trials.rejection(trial, mismatch)

    def _check(self, trial: Trial, own: TimedCall, reference: TimedCall, offset: float) -> None:
        trials, updated = self._trials, self._trials.oracle.updated_in_place
        if mismatch := find_mismatch(own.structures, reference.structures):
            raise trials.rejection(trial, mismatch)
        trials.require_inputs_unchanged(trial, reference.inputs, own.inputs)
        got, expected = (call.results | updated(call.inputs, {}) for call in (own, reference))
        if all(self._is_close(name, got[name], tensor) for name, tensor in expected.items()):
            return
        # Compute the float64 result only after the cheap check fails. Unsampled elements pass.
        whole = trials.oracle.run(trial.draw, trial.when)
        seen = {name: _with_sampled(tensor, got[name], offset) for name, tensor in whole.items()}
        trials.require_correct(trial, whole, seen)

    def _is_close(self, name: str, got: torch.Tensor, expected: torch.Tensor) -> bool:
        if are_identical(got, expected):
            return True
        limits = self._limits.get(name)
        return limits is not None and ExactResult(expected).error_of(got).is_within(limits)


def _needs_warmup_call(draw: Draw, call_s: float) -> bool:
    """Making inputs and checking results evict a call's code from the caches, costing µs."""
    return call_s < _SHORT_CALL_S and sum(one.nbytes for one in draw.storages) <= MAX_WARMUP_BYTES


def _sample_slice(tensor: torch.Tensor, offset: float) -> slice | None:
    """The elements to check, or None for all. An odd step reaches every column of 2ⁿ-wide rows."""
    step = tensor.numel() // _CHECKED_ELEMENTS.get(tensor.device.type, 2**20)
    return slice(int(offset * (step | 1)), None, step | 1) if step > 1 else None


def _sampled(tensor: torch.Tensor, offset: float) -> torch.Tensor:
    part = _sample_slice(tensor, offset)
    return (tensor if part is None else tensor.reshape(-1)[part]).clone()


def _with_sampled(whole: torch.Tensor, sampled: torch.Tensor, offset: float) -> torch.Tensor:
    if (part := _sample_slice(whole, offset)) is None:
        return sampled
    seen = whole.clone(memory_format=torch.contiguous_format)
    seen.view(-1)[part] = sampled
    return seen
