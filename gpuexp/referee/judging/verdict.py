"""Judges a candidate's results for one draw."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch

from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.bits import are_identical
from gpuexp.referee.judging import diagnosis
from gpuexp.referee.judging.distance import ZERO, Distance, Yardstick
from gpuexp.referee.judging.ties import differs_by_ties
from gpuexp.referee.judging.tolerance import (
    Precision,
    limits_for,
    own_limits,
    working_precision,
)
from gpuexp.referee.judging.truth import MEANINGLESS, Tensors, Truth

# In a result this small, all elements may be near zero by chance.
_FEW_ELEMENTS = 64
# Small inputs cost honest formulas, such as exp(x) - 1, some of their digits.
_ROOM_IF_SMALLER = 16
# However sensitive the problem is to larger inputs, a result must have something of the truth.
_MOST_IF_SENSITIVE = 0.5
_MAX_EXCUSED = 2**24
# The share of a result's floats that may lie at a jump of the function, as at a threshold.
_MAX_SHARE_AT_JUMPS = 0.25


@dataclass(frozen=True)
class Score:
    """Of one result."""

    name: str
    error: Distance
    reference_error: Distance
    limits: Distance
    # Why it is wrong. None if it is right.
    fault: str | None = None
    # What let it pass though it is beyond its limits.
    excuse: str | None = None


@dataclass(frozen=True)
class Judge:
    product_dtypes: set[torch.dtype]
    allows_tf32: bool
    # The user's own, if any.
    tolerance: float | None

    def scores(self, got: Tensors, truth: Truth, kind: str, of_all: bool = False) -> list[Score]:
        """`kind` is the trial's. A result with the reference's very bits is scored if `of_all`."""
        of_all |= self.tolerance is not None and truth.is_given
        found = []
        for name, expected in truth.expected.items():
            if not of_all and are_identical(got[name], expected):
                continue
            if expected.is_floating_point() or expected.is_complex():
                found.append(self._of_floats(name, got[name], truth, kind))
            elif not are_identical(got[name], expected):
                found.append(self._of_integers(name, got[name], truth))
        return found

    def precision(self, dtype: torch.dtype) -> Precision:
        return working_precision(dtype, self.product_dtypes, self.allows_tf32)

    def _of_floats(self, name: str, got: torch.Tensor, truth: Truth, kind: str) -> Score:
        (yardstick, own), precision = truth.yardsticks[name], self.precision(got.dtype)
        error = own if are_identical(got, truth.expected[name]) else yardstick.distance(got)
        limits = limits_for(precision, own, got.numel())
        if own.norm > MEANINGLESS and not truth.is_given:
            return Score(name, error, own, limits, excuse="the reference has no right digit either")
        if kind == "smaller":
            limits = limits.at_least(
                limits_for(precision, ZERO, got.numel()).times(_ROOM_IF_SMALLER)
            )
        is_strict = self.tolerance is not None and truth.is_given
        if self.tolerance is not None:
            limits = own_limits(self.tolerance, own).at_least(ZERO if is_strict else limits)
        if error.is_within(limits):
            return Score(name, error, own, limits)
        share = max(precision.least, self.tolerance or 0)
        is_few = got.numel() <= _FEW_ELEMENTS
        if not is_strict and (is_few or kind == "larger" or own.norm > precision.least):
            swing = _swing(name, truth, yardstick, share).times(2 if is_few else 1)
            if not is_few:
                swing = Distance(min(swing.norm, _MOST_IF_SENSITIVE), swing.worst)
            if error.is_within(limits.at_least(swing)):
                return Score(name, error, own, limits, excuse="rounding the inputs costs as much")
        errors = yardstick.element_errors(got)
        is_out = errors > limits.worst
        if not is_strict and not got.is_complex() and _are_few(is_out):
            within = _brought_within_swing(name, got, is_out, truth, share)
            if within is not None and yardstick.distance(within).is_within(limits):
                return Score(name, error, own, limits, excuse="some elements lie at a jump")
        is_wrong = is_out if error.worst > 10 * limits.worst else errors > limits.norm / 2
        sentences = [
            _by_how_much(name, error, own, limits, truth.oracle.yardstick_name),
            diagnosis.where_errors_lie(is_wrong),
            diagnosis.worst_element(errors, got, yardstick.truth),
            diagnosis.what_it_looks_like(
                got,
                yardstick.truth,
                is_wrong,
                precision,
                bool(self.product_dtypes),
                partial(_rounded_error, name, truth),
            ),
        ]
        return Score(name, error, own, limits, " ".join(filter(None, sentences)))

    def _of_integers(self, name: str, got: torch.Tensor, truth: Truth) -> Score:
        expected = truth.expected[name]
        if differs_by_ties(got, expected, truth.choices, partial(self._tie_share, truth)):
            return Score(name, ZERO, ZERO, ZERO, excuse="it breaks ties in another way")
        exact = truth.yardsticks[name][0].truth
        is_wrong = (got != expected) & (got != exact)
        dtypes = (block.dtype for block in truth.draw.blocks if block.is_floating_point())
        share = max((self.precision(dtype).least for dtype in dtypes), default=0)
        # Between two indices lie others, which are no nearer to being right.
        may_jump = share and not any(c.indices.numel() == got.numel() for c in truth.choices)
        if may_jump and is_wrong.any():
            within = _brought_within_swing(name, got, is_wrong, truth, share)
            is_wrong &= True if within is None else within != exact
        if not is_wrong.any():
            return Score(name, ZERO, ZERO, ZERO, excuse="some elements lie at a jump")
        sentences = [
            f"{name} has other whole numbers than the reference's, and no tie explains that.",
            diagnosis.where_errors_lie(is_wrong),
            diagnosis.worst_element(is_wrong.byte(), got, expected),
        ]
        return Score(name, ZERO, ZERO, ZERO, " ".join(filter(None, sentences)))

    def _tie_share(self, truth: Truth, operand: torch.Tensor) -> float:
        """An input is exact. What was computed from it has been rounded."""
        inputs = truth.oracle.arena.inputs.place(truth.draw).blocks
        if not operand.is_floating_point() or storage_id(operand) in map(storage_id, inputs):
            return 0.0
        return self.precision(operand.dtype).least


def _are_few(is_out: torch.Tensor) -> bool:
    return 0 < int(is_out.count_nonzero()) <= max(1, _MAX_SHARE_AT_JUMPS * is_out.numel())


def _swing(name: str, truth: Truth, yardstick: Yardstick, share: float) -> Distance:
    """How far the truth moves if the inputs change by this share."""
    swing = ZERO
    with suppress(torch.OutOfMemoryError):
        for result in truth.nudged(name, share):
            if (distance := yardstick.distance(result)).norm < float("inf"):
                swing = swing.at_least(distance)
    return swing


def _brought_within_swing(
    name: str, got: torch.Tensor, is_out: torch.Tensor, truth: Truth, share: float
) -> torch.Tensor | None:
    """The result, with the true value wherever slightly changed inputs could have given its own."""
    if int(is_out.count_nonzero()) > _MAX_EXCUSED:
        return None
    exact, own = truth.yardsticks[name][0].truth, got[is_out].double()
    low = high = exact[is_out].double()
    with suppress(torch.OutOfMemoryError):
        for result in truth.nudged(name, 2 * share):
            values = result[is_out].double()
            low, high = low.fmin(values), high.fmax(values)
        within = got.to(exact.dtype, copy=True)
        left_over = own - own.clamp(low, high)
        within[is_out] = (exact[is_out].double() + left_over).to(exact.dtype)
        return within
    return None


def _rounded_error(name: str, truth: Truth, precision: Precision) -> float:
    """The reference's error on inputs that were rounded to a lower precision."""
    rounded = truth.draw.changed(lambda block: block.to(precision.dtype).to(block.dtype))
    with suppress(Exception):  # it is only a hint
        return truth.yardsticks[name][0].distance(truth.oracle.run(rounded)[name]).norm
    return 0.0


def _by_how_much(name: str, error: Distance, own: Distance, limits: Distance, against: str) -> str:
    measure, where = (
        ("norm", "") if error.norm > limits.norm else ("worst", " at its worst element")
    )
    found, allowed, of_reference = (getattr(one, measure) for one in (error, limits, own))
    beside = f" and the reference has {of_reference:.1e}" if against != "the reference" else ""
    return (
        f"{name} is off by {found:.1e}{where} against {against}, where {allowed:.1e} is "
        f"allowed{beside}."
    )
