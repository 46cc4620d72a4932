"""Correctness trials. Each calls both implementations on fresh inputs and compares the results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import torch

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.calls import Call, Caller, Watch
from gpuexp.referee.guards import FunctionGuard
from gpuexp.referee.inputs import Draw, Variation
from gpuexp.referee.judging import accuracy
from gpuexp.referee.judging.accuracy import Probes
from gpuexp.referee.judging.expected import Expected, Oracle, Tensors
from gpuexp.referee.judging.structure import as_tensors, find_mismatch, structures_of
from gpuexp.referee.judging.verdict import Judge, Score
from gpuexp.referee.loading.problems import Implementation
from gpuexp.results.stored import Cell, Rows
from gpuexp.support.words import listed

_DOMAINS = {
    **dict.fromkeys(("signed", "negative"), "same_sign"),
    **dict.fromkeys(("larger", "smaller", "uneven", "sloped"), "same_size"),
}
# Varied inputs may give this many times as many inf or NaN. A mask's count of -inf varies a bit.
_NOT_FINITE_FACTOR = 1.2


@dataclass(frozen=True)
class Trial:
    # The trial's name in trials.csv, or "timed". "given" uses the problem's own inputs.
    kind: str
    # The trial as a message names it, such as "on signed inputs".
    when: str
    draw: Draw


@dataclass
class Trials:
    caller: Caller
    oracle: Oracle
    candidate: Implementation
    judge: Judge
    functions: FunctionGuard
    seeds: Iterator[int]
    # How many of the reference's values are inf or NaN on the problem's own inputs.
    not_finite: int
    draws_random_numbers: bool
    # The scores of the trials on the problem's own inputs.
    given_scores: list[Score] = field(default_factory=list)
    rows: Rows = field(default_factory=list)
    first_call_s: float | None = None
    # The time of the reference's latest call.
    reference_call_s: float = 0
    # One for each different set of results that the reference gave.
    fingerprints: set[tuple[float, ...]] = field(default_factory=set)

    @property
    def is_constant(self) -> bool:
        """Whether the reference gave the same results for all inputs."""
        return len(self.fingerprints) == 1

    def on_given_inputs(self, when: str, kind: str = "given", watch: Watch = None) -> None:
        draw = self.caller.inputs.draw(next(self.seeds))
        trial = Trial(kind, f"{when} (seed {draw.seed})", draw)
        self._run(trial, self.call_reference(trial), watch)

    def call_reference(self, trial: Trial) -> Call:
        return self.caller.call(self.oracle.reference, trial.draw, trial.when)

    def on_varied_inputs(self, kind: str, variations: Sequence[Variation]) -> None:
        """The reference runs first, so that a candidate never gets inputs outside its domain."""
        for variation in variations:
            if (draw := variation(self.caller.inputs.draw(next(self.seeds)))) is None:
                return
            trial = Trial(kind, f"on {kind} inputs (seed {draw.seed})", draw)
            try:
                call = self.call_reference(trial)
            except UserCodeError as error:
                self._require_device_alive(error)
                continue
            tensors = self.oracle.tensors_of(call).values()
            if sum(map(accuracy.count_not_finite, tensors)) <= _NOT_FINITE_FACTOR * self.not_finite:
                del tensors
                try:
                    self._run(trial, call)
                except UserCodeError as error:
                    raise UserCodeError(f"{error}\n{_domain_hint(kind)}") from error.__cause__
                return
        self.skip(kind, "on these inputs the reference fails or gives inf or NaN")

    def skip(self, kind: str, why: str) -> None:
        self.rows.append({"trial": kind, "note": f"skipped: {why}"})

    def _require_device_alive(self, error: UserCodeError) -> None:
        try:
            self.caller.synchronize()
        except RuntimeError:
            raise UserCodeError(
                f"{error}\nIf the reference takes no such inputs, set workload.domain=given."
            ) from error

    def _run(self, trial: Trial, of_reference: Call, watch: Watch = None) -> None:
        structures, expected = structures_of(of_reference), self.oracle.tensors_of(of_reference)
        self.reference_call_s = of_reference.time_s
        if len(self.fingerprints) < 2:
            self.fingerprints.add(accuracy.fingerprint(expected.values()))
        call = self.caller.call(self.candidate, trial.draw, trial.when, watch)
        probes, is_first = self.probes_of(call), not self.rows
        self.first_call_s = self.first_call_s or call.time_s
        self.functions.require_unchanged(self.candidate.label)
        if mismatch := find_mismatch(structures_of(call), structures):
            raise self.rejection(trial, mismatch, kind="wrong_structure")
        got = self.oracle.tensors_of(call)
        if missing := listed([name.split()[0] for name in expected if name not in got]):
            mismatch = f"the reference updates {missing}, and the candidate has no such buffer."
            raise self.rejection(trial, mismatch)
        if not all(map(accuracy.are_identical, trial.draw.storages, call.inputs.storages)):
            self.require_inputs_unchanged(trial, trial.draw.tensors(), call.inputs.tensors())
        self.require_finished(trial, probes, self.probes_of(call))
        # Scoring calls the reference again, which overwrites the results that lie in its inputs.
        reused = call.reused_storages()
        own = {k: t for k, t in as_tensors(call).items() if storage_id(t) not in reused}
        probes = accuracy.read_probes(own.values())
        try:
            scores = self.require_correct(trial, expected, got, score_all=is_first)
        finally:  # unfinished work would be the real cause of any mismatch
            self.require_finished(trial, probes, accuracy.read_probes(own.values()))
        self.given_scores += scores if trial.kind in ("given", "unwritten") else []
        rows = [_row(score) for score in scores] or [{"note": "bitwise equal to the reference"}]
        self.rows += [{"trial": trial.kind, "seed": trial.draw.seed, **row} for row in rows]

    def probes_of(self, call: Call) -> Probes:
        updated = self.oracle.updated_in_place(call.inputs.tensors(), call.state)
        return accuracy.read_probes([*call.results.values(), *updated.values()])

    def require_finished(self, trial: Trial, probes: Probes, later: Probes) -> None:
        """Raises if the results changed after `probes` were read, just as the call returned."""
        if not all(map(torch.equal, probes, later)):
            raise WrongResultError(
                f"{self.candidate.label} {trial.when}: its results were still being "
                "written after it had returned. Wait for its threads within the call."
            )

    def require_inputs_unchanged(
        self, trial: Trial, right: dict[int, torch.Tensor], after: dict[int, torch.Tensor]
    ) -> None:
        for index, tensor in after.items():
            if not (index in self.oracle.written or accuracy.are_identical(tensor, right[index])):
                mismatch = f"it changed input {index}, which the reference does not."
                raise self.rejection(trial, mismatch, kind="input_modified", input=index)

    def require_correct(
        self, trial: Trial, reference: Tensors, got: Tensors, score_all: bool = False
    ) -> list[Score]:
        def run_candidate(other: Draw) -> Tensors:
            return self.oracle.tensors_of(self.caller.call(self.candidate, other, trial.when))

        draw, is_given = trial.draw, trial.kind not in _DOMAINS
        expected = Expected(self.oracle, draw, reference, is_given, run_candidate)
        scores = self.judge.scores(got, expected, trial.kind, score_all)
        if not (wrong := next((score for score in scores if score.mismatch), None)):
            return scores
        if self.draws_random_numbers:
            raise UnsupportedError(
                f"{self.oracle.reference.label} draws random numbers, and the candidate's "
                "results differ under the same seed, so they cannot be judged. Create the mask or "
                "the noise in make_inputs, and pass it in."
            )
        fields = {name: value for name, value in _row(wrong).items() if name != "note"}
        raise self.rejection(trial, str(wrong.mismatch), seed=draw.seed, **fields)

    def rejection(self, trial: Trial, mismatch: str, **fields: object) -> WrongResultError:
        hint = f" {_domain_hint(trial.kind)}" if trial.kind in _DOMAINS else ""
        if trial.kind == "timed":
            hint = (
                " It passed the earlier checks, so look for a cached result, work that is skipped "
                "or left to a thread, or a race."
            )
        label = self.candidate.label
        message = f"{label} {trial.when}: {mismatch}{hint}"
        return WrongResultError(message, source=label, trial=trial.kind, **fields)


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
        "note": score.allowance and f"passed: {score.allowance}",
    }
