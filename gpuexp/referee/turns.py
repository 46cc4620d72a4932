"""Times the reference and the candidate in turns, and checks each of those calls."""

import random
from dataclasses import dataclass
from statistics import median

import torch

from gpuexp.errors import WrongResultError
from gpuexp.referee.bits import are_identical, probes_of
from gpuexp.referee.guards import Threads
from gpuexp.referee.inputs import Draw
from gpuexp.referee.judging.distance import Distance, Yardstick
from gpuexp.referee.judging.form import as_tensors, fault_of_form, forms_of
from gpuexp.referee.judging.truth import Tensors
from gpuexp.referee.sides import Side
from gpuexp.referee.trials import Trial, Trials
from gpuexp.timers.base import Sampling, Task, Traits

# Of a larger tensor, each timed call has about this many elements checked, at other places.
_CHECKED_ELEMENTS = {"cuda": 2**24, "cpu": 2**20}
# A first look at the results takes a few µs. If it takes this much more, it waited for work.
_LATE_FACTOR, _LATE_MARGIN_S = 2, 50e-6
_RECENT_TURNS = 15
# A thread that waits may still wake now and then.
_IDLE_THREADS_S, _BUSY_SHARE = 0.01, 0.05
_BRIEF_CALL_S, _SPARE_BYTES = 2e-3, 2**29


@dataclass(frozen=True)
class _Turn:
    time_s: float
    # From the end of the timed call to the end of the first look at its results.
    look_s: float
    # The CPU time of other threads during that look.
    threads_s: float
    forms: dict[str, tuple[object, ...]]
    results: Tensors
    inputs: dict[int, torch.Tensor]


class TurnTimer:
    """Each sample is a call of the candidate, beside which the reference is called and timed."""

    traits = Traits(is_host_clock=True)

    def __init__(self, trials: Trials, threads: Threads) -> None:
        self._threads = threads
        # While the reference had its turns: their time, and that of other threads.
        self._rival_total_s = self._threads_total_s = 0.0
        self._trials, self._arena = trials, trials.arena
        self._sides = trials.candidate, trials.oracle.reference
        self._chance = random.Random(next(trials.seeds))
        self._limits: dict[str, Distance] = {s.name: s.limits for s in trials.given_scores}
        self._looks_s: list[float] = []
        self._order = 1
        # For a call before each timed one, which is checked as well.
        self._spare: Draw | None = None
        self.times_s: list[float] = []
        self.rival_times_s: list[float] = []

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        for _ in range(sampling.samples):
            self._take_turns()
        return self.times_s[-sampling.samples :]

    def require_fair(self) -> None:
        """After the last turn."""
        label = self._trials.candidate.entrant.label
        self._trials.functions.require_unchanged(label)
        if self._threads_total_s > max(_IDLE_THREADS_S, _BUSY_SHARE * self._rival_total_s):
            raise WrongResultError(
                f"{label}, or other code in its process, keeps a thread busy between its calls, "
                "which slows the reference. Let all threads wait when a call returns."
            )

    def _take_turns(self) -> None:
        draw, count = self._arena.inputs.draw(next(self._trials.seeds)), len(self.times_s)
        trial = Trial("timed", f"in timed call {count + 1} (seed {draw.seed})")
        place = self._chance.random()
        # Each goes first once in a round of two turns, so that going first favours neither.
        self._order = order = -self._order if count % 2 else self._chance.choice((1, -1))
        draws = [self._spare, draw] if self._spare else [draw]
        turns = [self._turns_of(side, draws, trial, place) for side in self._sides[::order]]
        for one, own, rival in zip(draws, *turns[::order], strict=True):
            self._check(trial, one, own, rival, place)
        if not (count or self._spare) and _needs_warm_host(draw, max(own.time_s, rival.time_s)):
            self._spare = draw
            self._take_turns()  # this turn had a cold host, and gives no sample
            return
        self._looks_s = [*self._looks_s[-_RECENT_TURNS:], rival.look_s]
        self.times_s.append(own.time_s + max(self._late_s(own), self._in_threads_s(own)))
        self.rival_times_s.append(rival.time_s + self._late_s(rival))

    def _late_s(self, turn: _Turn) -> float:
        """The time of work that a thread began after the call had returned."""
        usual_s = median(self._looks_s)
        return turn.look_s - usual_s if turn.look_s > _LATE_FACTOR * usual_s + _LATE_MARGIN_S else 0

    def _in_threads_s(self, turn: _Turn) -> float:
        """Brief work is lost in a look's noise, but shows on its thread's clock."""
        return turn.threads_s and max(turn.threads_s, turn.look_s - median(self._looks_s))

    def _turns_of(self, side: Side, draws: list[Draw], trial: Trial, place: float) -> list[_Turn]:
        start_s, busy_s = self._arena.clock(), self._threads.busy_s()
        turns = [self._turn(side, draw, trial, place) for draw in draws]
        busy_s = self._threads.busy_s() - busy_s  # for both sides, so that they are treated alike
        if side is not self._trials.candidate:
            self._rival_total_s += self._arena.clock() - start_s
            self._threads_total_s += busy_s
        return turns

    def _turn(self, side: Side, draw: Draw, trial: Trial, place: float) -> _Turn:
        call = self._arena.call(side, draw, trial.when)
        busy_s = self._threads.busy_s()
        probes = probes_of(call.results.values())
        self._arena.synchronize()
        look_s, forms = self._arena.clock() - call.end_s, forms_of(call)
        threads_s = abs(self._threads.busy_s() - busy_s)  # it falls if a thread has ended
        if side is self._trials.candidate:
            self._require_form(trial, draw, forms)  # before a lazy result is read
        results = {k: _kept(tensor, place) for k, tensor in as_tensors(call.results).items()}
        inputs = {k: _kept(tensor, place) for k, tensor in call.inputs.tensors().items()}
        self._trials.require_finished(trial, call, probes)
        return _Turn(call.time_s, look_s, threads_s, forms, results, inputs)

    def _require_form(self, trial: Trial, draw: Draw, forms: dict[str, tuple[object, ...]]) -> None:
        if any(form[0] not in ("a tensor", "a number") for form in forms.values()):
            expected = forms_of(self._arena.call(self._sides[1], draw, trial.when))
            if fault := fault_of_form(forms, expected):
                raise self._trials.rejection(trial, fault)

    def _check(self, trial: Trial, draw: Draw, own: _Turn, rival: _Turn, place: float) -> None:
        trials = self._trials
        if fault := fault_of_form(own.forms, rival.forms):
            raise trials.rejection(trial, fault)
        got, expected = dict(own.results), dict(rival.results)
        for number, tensor in rival.inputs.items():
            if number in trials.oracle.written:
                name = f"input {number} after the call"
                got[name], expected[name] = own.inputs[number], tensor
            elif not are_identical(own.inputs[number], tensor):
                raise trials.input_modified_error(trial, number)
        if all(self._is_near(name, got[name], tensor) for name, tensor in expected.items()):
            return
        # float64 is run only once that cheap check fails. What was not kept counts as right.
        whole = trials.oracle.run(draw, trial.when)
        seen = {name: _with_kept(tensor, got[name], place) for name, tensor in whole.items()}
        trials.require_right(trial, draw, whole, seen)

    def _is_near(self, name: str, got: torch.Tensor, expected: torch.Tensor) -> bool:
        if are_identical(got, expected):
            return True
        limits = self._limits.get(name)
        return limits is not None and Yardstick(expected).distance(got).is_within(limits)


def _needs_warm_host(draw: Draw, call_s: float) -> bool:
    """Drawing and checking push a call's code out of the CPU's caches, which costs it some µs."""
    return call_s < _BRIEF_CALL_S and sum(block.nbytes for block in draw.blocks) <= _SPARE_BYTES


def _part(tensor: torch.Tensor, place: float) -> slice | None:
    """None for all of it. An odd step meets every column, if rows have a power of two of them."""
    step = tensor.numel() // _CHECKED_ELEMENTS.get(tensor.device.type, 2**20)
    return slice(int(place * (step | 1)), None, step | 1) if step > 1 else None


def _kept(tensor: torch.Tensor, place: float) -> torch.Tensor:
    part = _part(tensor, place)
    return (tensor if part is None else tensor.reshape(-1)[part]).clone()


def _with_kept(whole: torch.Tensor, kept: torch.Tensor, place: float) -> torch.Tensor:
    if (part := _part(whole, place)) is None:
        return kept
    seen = whole.clone(memory_format=torch.contiguous_format)
    seen.view(-1)[part] = kept
    return seen
