"""Tries a candidate on fresh inputs of several kinds, before any call of it is timed."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.referee.arena import Arena, Call, Watch
from gpuexp.referee.bits import are_identical, probes_of
from gpuexp.referee.guards import Functions
from gpuexp.referee.inputs import Draw
from gpuexp.referee.judging.distance import count_not_finite
from gpuexp.referee.judging.form import fault_of_form, forms_of
from gpuexp.referee.judging.truth import Oracle, Tensors, Truth
from gpuexp.referee.judging.verdict import Judge, Score
from gpuexp.referee.sides import Side
from gpuexp.referee.variations import Variation
from gpuexp.results.stored import Cell, Rows

_DOMAINS = {
    "signed": "same_sign",
    "negative": "same_sign",
    "larger": "same_size",
    "smaller": "same_size",
}
# A mask of -inf has about as many elements in one draw as in another.
_ROOM_FOR_MASKS = 1.2


@dataclass(frozen=True)
class Trial:
    # "given" for the problem's own inputs.
    kind: str
    # As in "on signed inputs".
    when: str


@dataclass
class Trials:
    arena: Arena
    oracle: Oracle
    candidate: Side
    judge: Judge
    functions: Functions
    seeds: Iterator[int]
    # How many of the reference's values are inf or NaN on the problem's own inputs.
    not_finite: int
    draws_random_numbers: bool
    # Of the trials on the problem's own inputs.
    given_scores: list[Score] = field(default_factory=list)
    rows: Rows = field(default_factory=list)
    first_call_s: float | None = None

    def on_given_inputs(self, when: str, kind: str = "given", watch: Watch = None) -> None:
        draw = self.arena.inputs.draw(next(self.seeds))
        trial = Trial(kind, f"{when} (seed {draw.seed})")
        self._run(trial, draw, self.arena.call(self.oracle.reference, draw, trial.when), watch)

    def on_varied_inputs(self, kind: str, variations: list[Variation]) -> None:
        """The reference goes first, so that a candidate never meets inputs outside its domain."""
        for variation in variations:
            draw = self.arena.inputs.draw(next(self.seeds)).changed(variation)
            trial = Trial(kind, f"on {kind} inputs (seed {draw.seed})")
            try:
                call = self.arena.call(self.oracle.reference, draw, trial.when)
            except UserCodeError as error:
                self._require_device_alive(error)
                continue
            tensors = self.oracle.tensors_of(call).values()
            if sum(map(count_not_finite, tensors)) <= _ROOM_FOR_MASKS * self.not_finite:
                del tensors
                try:
                    self._run(trial, draw, call)
                except UserCodeError as error:
                    raise UserCodeError(f"{error}\n{_domain_hint(kind)}") from error.__cause__
                return
        self.skip(kind, "the reference fails on them, or is not finite")

    def skip(self, kind: str, why: str) -> None:
        self.rows.append({"trial": kind, "note": f"skipped: {why}"})

    def _require_device_alive(self, error: UserCodeError) -> None:
        try:
            self.arena.synchronize()
        except RuntimeError:
            raise UserCodeError(
                f"{error}\nIf the reference takes no such inputs, set workload.domain=given."
            ) from error

    def _run(self, trial: Trial, draw: Draw, of_reference: Call, watch: Watch = None) -> None:
        forms, expected = forms_of(of_reference), self.oracle.tensors_of(of_reference)
        call = self.arena.call(self.candidate, draw, trial.when, watch)
        probes, is_first = probes_of(call.results.values()), self.first_call_s is None
        self.first_call_s = self.first_call_s or call.time_s
        self.functions.require_unchanged(self.candidate.entrant.label)
        if fault := fault_of_form(forms_of(call), forms):
            raise self.rejection(trial, fault)
        got = self.oracle.tensors_of(call)
        self.require_inputs_kept(trial, draw, call.inputs)
        try:
            scores = self.require_right(trial, draw, expected, got, of_all=is_first)
        finally:  # this would be the cause of any other fault
            self.require_finished(trial, call, probes)
        self.given_scores += scores if trial.kind in ("given", "unwritten") else []
        rows = [_row(score) for score in scores] or [{"note": "the reference's very bits"}]
        self.rows += [{"trial": trial.kind, "seed": draw.seed, **row} for row in rows]

    def require_finished(self, trial: Trial, call: Call, probes: list[torch.Tensor]) -> None:
        """`probes` were read from the call's results as soon as it had returned."""
        if not all(map(torch.equal, probes, probes_of(call.results.values()))):
            raise WrongResultError(
                f"{self.candidate.entrant.label} {trial.when}: its results were still being "
                "written after it had returned. Wait for its threads within the call."
            )

    def require_inputs_kept(self, trial: Trial, draw: Draw, after: Draw) -> None:
        if all(are_identical(*pair) for pair in zip(draw.blocks, after.blocks, strict=True)):
            return
        before = draw.tensors()
        for place, tensor in after.tensors().items():
            if place not in self.oracle.written and not are_identical(tensor, before[place]):
                raise self.input_modified_error(trial, place)

    def input_modified_error(self, trial: Trial, place: int) -> WrongResultError:
        return self.rejection(trial, f"it changed input {place}, which the reference leaves alone.")

    def require_right(
        self, trial: Trial, draw: Draw, expected: Tensors, got: Tensors, of_all: bool = False
    ) -> list[Score]:
        truth = Truth(self.oracle, draw, expected, is_given=trial.kind not in _DOMAINS)
        scores = self.judge.scores(got, truth, trial.kind, of_all)
        if not (fault := next((score.fault for score in scores if score.fault), None)):
            return scores
        if self.draws_random_numbers:
            raise UnsupportedError(
                f"{self.oracle.reference.entrant.label} draws random numbers, and the candidate's "
                "results differ from its own under the same seed, so they cannot be judged. Draw "
                "the mask or the noise with the inputs, and pass it in."
            )
        raise self.rejection(trial, fault)

    def rejection(self, trial: Trial, fault: str) -> WrongResultError:
        hint = f" {_domain_hint(trial.kind)}" if trial.kind in _DOMAINS else ""
        if trial.kind == "timed":
            hint = (
                " It was right before, so look for a cached result, work that is skipped or left "
                "to a thread, or a race."
            )
        return WrongResultError(f"{self.candidate.entrant.label} {trial.when}: {fault}{hint}")


def _domain_hint(kind: str) -> str:
    return f"If it is not meant for such inputs, set workload.domain={_DOMAINS[kind]}."


def _row(score: Score) -> dict[str, Cell]:
    return {
        "result": score.name,
        "rel_error": score.error.norm,
        "reference_rel_error": score.reference_error.norm,
        "tolerance": score.limits.norm,
        "worst_error": score.error.worst,
        "reference_worst_error": score.reference_error.worst,
        "worst_tolerance": score.limits.worst,
        "note": score.excuse and f"passed: {score.excuse}",
    }


def seeds_from(seed: int) -> Iterator[int]:
    generator = random.Random(seed)
    while True:
        yield generator.randrange(2**31)


def allows_tf32(device: torch.device, flags: dict[str, bool]) -> bool:
    return device.type == "cuda" and (flags["allow_tf32"] or flags["cudnn_allow_tf32"])
