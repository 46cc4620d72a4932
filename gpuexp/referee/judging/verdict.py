"""Scores a candidate's results for one set of inputs, and decides whether they pass."""

from dataclasses import dataclass, replace
from functools import partial

import torch

from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.judging.accuracy import ZERO, RelError, are_identical
from gpuexp.referee.judging.diagnosis import error_locations, likely_cause, worst_element
from gpuexp.referee.judging.expected import MAX_REFERENCE_ERROR, Expected, Tensors
from gpuexp.referee.judging.ties import differs_by_ties
from gpuexp.referee.judging.tolerance import Precision, limits_for, user_limits, working_precision

# In a result this small, all elements may be near zero by chance.
_FEW_ELEMENTS = 64
# On small inputs, correct formulas such as exp(x) - 1 lose some digits.
_FACTOR_IF_SMALLER = 16
# The most error allowed, however sensitive the problem is to its inputs.
_MAX_ERROR_IF_SENSITIVE = 0.5
# At most this share of a result's floats may be at a discontinuity, such as a threshold.
_MAX_SHARE_AT_JUMPS = 0.25
_AT_JUMPS = "some elements are at a discontinuity"


@dataclass(frozen=True)
class Score:
    """The verdict on one result."""

    name: str
    error: RelError
    reference_error: RelError
    limits: RelError
    # Why it is wrong. None if it is right.
    mismatch: str | None = None
    # Why it passes although it is beyond its limits.
    allowance: str | None = None


@dataclass(frozen=True)
class Judge:
    product_dtypes: set[torch.dtype]
    allows_tf32: bool
    # workload.tolerance, if it is set.
    tolerance: float | None

    def scores(
        self, got: Tensors, expected: Expected, kind: str, score_all: bool = False
    ) -> list[Score]:
        """Results bitwise equal to the reference's are skipped, unless `score_all`."""
        score_all |= self.tolerance is not None and expected.is_given
        found = []
        for name, right in expected.results.items():
            if not score_all and are_identical(got[name], right):
                continue
            if right.is_floating_point() or right.is_complex():
                found.append(self._score_floats(name, got[name], expected, kind))
            elif not are_identical(got[name], right):
                found.append(self._score_integers(name, got[name], expected))
        return found

    def precision(self, dtype: torch.dtype) -> Precision:
        return working_precision(dtype, self.product_dtypes, self.allows_tf32)

    def _score_floats(self, name: str, got: torch.Tensor, expected: Expected, kind: str) -> Score:
        exact, precision = expected.exact[name], self.precision(got.dtype)
        reference_error, is_few = exact.reference_error, got.numel() <= _FEW_ELEMENTS
        is_identical = are_identical(got, expected.results[name])
        error = reference_error if is_identical else exact.error_of(got)
        limits = limits_for(precision, reference_error, got.numel())
        if reference_error.norm > MAX_REFERENCE_ERROR and not expected.is_given:
            return Score(name, error, reference_error, limits, allowance="the reference is far off")
        if kind == "smaller":
            lowest = limits_for(precision, ZERO, got.numel())
            limits = limits.at_least(lowest.times(_FACTOR_IF_SMALLER))
        is_strict = self.tolerance is not None and expected.is_given
        if self.tolerance is not None:
            of_user = user_limits(self.tolerance, reference_error)
            limits = of_user if is_strict else of_user.at_least(limits)
        score = Score(name, error, reference_error, limits)
        if error.is_within(limits):
            return score
        share = max(precision.least, self.tolerance or 0)
        if not is_strict and (is_few or kind == "larger" or reference_error.norm > precision.least):
            change = expected.sensitivity(name, share)
            capped = replace(change, norm=min(change.norm, _MAX_ERROR_IF_SENSITIVE))
            if error.is_within(limits.at_least(change.times(2) if is_few else capped)):
                return replace(score, allowance="rounding the inputs has as much effect")
        errors = exact.element_errors(got)
        is_out = errors > limits.worst
        if not is_strict and not got.is_complex() and _are_few(is_out):
            corrected = expected.without_sensitive_errors(name, got, is_out, share)
            if corrected is not None and exact.error_of(corrected).is_within(limits):
                return replace(score, allowance=_AT_JUMPS)
        is_wrong = is_out if error.worst > 10 * limits.worst else errors > limits.norm / 2
        has_products = bool(self.product_dtypes)
        if_rounded = partial(expected.error_from_rounded_inputs, name)
        sentences = [
            _describe_error(score, expected.oracle.judged_against),
            error_locations(is_wrong),
            worst_element(errors, got, exact.values),
            likely_cause(got, exact.values, is_wrong, precision, has_products, if_rounded),
        ]
        return replace(score, mismatch=" ".join(filter(None, sentences)))

    def _score_integers(self, name: str, got: torch.Tensor, expected: Expected) -> Score:
        right = expected.results[name]
        if differs_by_ties(got, right, expected.selections, partial(self._tie_tolerance, expected)):
            return Score(name, ZERO, ZERO, ZERO, allowance="it breaks ties differently")
        exact = expected.exact[name].values
        is_wrong = (got != right) & (got != exact)
        dtypes = (one.dtype for one in expected.draw.storages if one.is_floating_point())
        share = max((self.precision(dtype).least for dtype in dtypes), default=0)
        # Indices get no allowance: one that lies between two valid ones is no more correct.
        may_jump = share and not any(c.indices.numel() == got.numel() for c in expected.selections)
        if may_jump and is_wrong.any():
            corrected = expected.without_sensitive_errors(name, got, is_wrong, share)
            is_wrong &= True if corrected is None else corrected != exact
        if not is_wrong.any():
            return Score(name, ZERO, ZERO, ZERO, allowance=_AT_JUMPS)
        sentences = [
            f"{name} has different integers from the reference's, and ties do not explain that.",
            error_locations(is_wrong),
            worst_element(is_wrong.byte(), got, right),
        ]
        return Score(name, ZERO, ZERO, ZERO, " ".join(filter(None, sentences)))

    def _tie_tolerance(self, expected: Expected, operand: torch.Tensor) -> float:
        """Inputs are exact, so their ties are too. Computed values tie within rounding."""
        inputs = expected.oracle.caller.inputs.place(expected.draw).storages
        if not operand.is_floating_point() or storage_id(operand) in map(storage_id, inputs):
            return 0.0
        return self.precision(operand.dtype).least


def _are_few(is_out: torch.Tensor) -> bool:
    return 0 < int(is_out.count_nonzero()) <= max(1, _MAX_SHARE_AT_JUMPS * is_out.numel())


def _describe_error(score: Score, against: str) -> str:
    measure = "norm" if score.error.norm > score.limits.norm else "worst"
    errors = score.error, score.limits, score.reference_error
    found, allowed, of_reference = (getattr(one, measure) for one in errors)
    where = " at its worst element" if measure == "worst" else ""
    beside = f" and the reference has {of_reference:.1e}" if against != "the reference" else ""
    return (
        f"{score.name} is off by {found:.1e}{where} against {against}, where {allowed:.1e} is "
        f"allowed{beside}."
    )
