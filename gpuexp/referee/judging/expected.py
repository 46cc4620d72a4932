"""The expected results for one set of inputs: the reference's own, and those in float64."""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from typing import Any

import torch
from torch.autograd.graph import saved_tensors_hooks

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.calls import Call, Caller
from gpuexp.referee.inputs import Draw, is_plain_float
from gpuexp.referee.judging.accuracy import (
    ZERO,
    ExactResult,
    RelError,
    are_identical,
    count_not_finite,
)
from gpuexp.referee.judging.float64 import Jittered, run_wide
from gpuexp.referee.judging.structure import as_tensors
from gpuexp.referee.judging.ties import Selection, TieBreaker
from gpuexp.referee.judging.tolerance import Precision
from gpuexp.referee.loading.problems import Implementation
from gpuexp.referee.operator_recorder import OperatorRecorder
from gpuexp.support.words import gist

Tensors = dict[str, torch.Tensor]
# With a larger error against its float64 run, the reference has no correct digit.
MAX_REFERENCE_ERROR = 0.25
_NAMES = {torch.float64: "float64", torch.float32: "float32"}
# Pairs of perturbed runs: the usual number, and the most for a few elements that are left over.
_PERTURBATIONS, _MAX_PERTURBATIONS, _FEW_LEFT = 4, 24, 4
# A change this small has a linear effect, and is still far above float64's rounding.
_LINEAR_SHARE = 1e-9
_NEARBY_FACTORS = (0.7, 1.4)
_MAX_SENSITIVE_ELEMENTS = 2**24
_MAX_REASON = 160
# Rounding noise is at most this many times the inputs' size, even in a long 16-bit sum.
_MAX_NOISE = 100
# A result that is within this share of an input is judged by how it differs from that.
_SMALL_CHANGE = 0.25
# Moving the inputs by this share changes how they round, even in bf16.
_REDRAWING_SHARE, _SAME_ERRORS = 0.02, 0.5


@dataclass
class Oracle:
    """Runs the reference, in its own dtype or in a wider one, to get the expected results."""

    caller: Caller
    reference: Implementation
    # The indices of the inputs that the reference writes to. They count as results.
    written: set[int] = field(default_factory=set)
    # The buffers and parameters that it updates, such as running means. They count too.
    updated: list[str] = field(default_factory=list)
    # If it is set, each run is made under what it returns.
    tie_breaker: Callable[[], TieBreaker] | None = None
    # The dtypes still to try, widest first. With none left, the reference counts as exact.
    wide_dtypes: list[torch.dtype] = field(default_factory=lambda: list(_NAMES))
    why_not_float64: str | None = None

    @property
    def judged_against(self) -> str:
        return _NAMES[self.wide_dtypes[0]] if self.wide_dtypes else "the reference"

    def updated_in_place(self, inputs: dict[int, torch.Tensor], state: Tensors) -> Tensors:
        """Of these inputs and buffers, those that the reference writes to, named as results."""
        found = {f"input {i} after the call": t for i, t in inputs.items() if i in self.written}
        buffers = {f"{k} after the call": state[k].detach() for k in self.updated if k in state}
        return found | buffers

    def tensors_of(self, call: Call) -> Tensors:
        """All of a call's results. Those that the next call would overwrite are copied."""
        updated = self.updated_in_place(call.inputs.tensors(), call.state)
        tensors, reused = as_tensors(call) | updated, call.reused_storages()
        return {k: t.clone() if storage_id(t) in reused else t for k, t in tensors.items()}

    def run(self, draw: Draw, when: str = "on changed inputs") -> Tensors:
        watch = self.tie_breaker and self.tie_breaker()
        return self.tensors_of(self.caller.call(self.reference, draw, when, watch))

    def run_wide(self, draw: Draw) -> Tensors:
        with self.tie_breaker() if self.tie_breaker else nullcontext():
            call = run_wide(self.caller, self.reference, draw, self.wide_dtypes[0])
        return self.tensors_of(call)

    def drop_widest_dtype(self, why: str) -> None:
        self.why_not_float64 = self.why_not_float64 or why
        del self.wide_dtypes[0]


@dataclass
class Expected:
    """What a candidate's results are compared with. The costly parts are computed on first use."""

    oracle: Oracle
    draw: Draw
    results: Tensors
    # These are the problem's own inputs, on which the reference should be accurate.
    is_given: bool
    # Calls the candidate again, to diagnose its errors.
    run_candidate: Callable[[Draw], Tensors]

    @cached_property
    def exact(self) -> dict[str, ExactResult]:
        while self.oracle.wide_dtypes:
            try:
                wide = self.oracle.run_wide(self.draw)
            except Exception as error:
                is_full = isinstance(error, torch.OutOfMemoryError | MemoryError)
                why = "it does not fit" if is_full else gist(str(error))[:_MAX_REASON]
                self.oracle.drop_widest_dtype(why)
                continue
            shapes = {name: tensor.shape for name, tensor in wide.items()}
            if shapes != {name: tensor.shape for name, tensor in self.results.items()}:
                if not self.is_given:
                    break
                self.oracle.drop_widest_dtype("its results have different shapes")
                continue
            found = {name: ExactResult(values, self.results[name]) for name, values in wide.items()}
            if not self.is_given or not (name := self._untrusted_result(found)):
                return found
            self.oracle.drop_widest_dtype(f"it gives very different values for {name}")
        return {name: ExactResult(values, values) for name, values in self.results.items()}

    def _untrusted_result(self, found: dict[str, ExactResult]) -> str | None:
        """Names a result in which the wide run is far off, as if it used other random numbers."""
        floats = [name for name in found if self.results[name].is_floating_point()]
        off = [name for name in floats if found[name].reference_error.norm > MAX_REFERENCE_ERROR]
        for name in off:
            exact, result = found[name], self.results[name]
            if count_not_finite(result) > count_not_finite(exact.values):
                raise UnsupportedError(
                    f"{self.oracle.reference.label}: {name} overflows in {result.dtype}, "
                    "so no candidate can be judged. Scale the inputs down, or use a wider dtype."
                )
            if not self._is_noise(exact, result):
                return name
        return None

    def _is_noise(self, exact: ExactResult, result: torch.Tensor) -> bool:
        """Whether the true value is zero, so that the reference gives only its rounding errors."""
        is_small = exact.norm <= 1e-3 * (noise := ExactResult(result).norm)
        return is_small and noise <= _MAX_NOISE * self.input_rms * math.sqrt(result.numel())

    def is_zero(self, name: str) -> bool:
        exact = self.exact[name]
        if exact.reference_error.norm > MAX_REFERENCE_ERROR:
            return self._is_noise(exact, self.results[name])
        return self.is_given and exact.norm == 0

    @cached_property
    def input_rms(self) -> float:
        tensors = [one for one in self.draw.storages if one.is_floating_point() and one.numel()]
        return max((ExactResult(t).norm / math.sqrt(t.numel()) for t in tensors), default=1.0)

    def start_of(self, name: str) -> tuple[torch.Tensor, float] | None:
        """The values of which this result is a small change, and that change's share of it."""
        exact, inputs = self.exact[name], self.draw.tensors()
        own = self.oracle.updated_in_place(inputs, self.oracle.reference.initial_state)
        # On varied inputs, a function such as softplus is near its input only by accident.
        for before in [own[name]] if name in own else inputs.values() if self.is_given else ():
            is_alike = before.shape == exact.values.shape and before.device == exact.values.device
            if is_alike and is_plain_float(before):
                # A few elements rule out most inputs quickly.
                part = [one.flatten()[:: one.numel() // 4096 | 1] for one in (exact.values, before)]
                is_near = ExactResult(part[0]).error_of(part[1]).norm < 2 * _SMALL_CHANGE
                if is_near and 0 < (share := exact.error_of(before).norm) < _SMALL_CHANGE:
                    return before, share
        return None

    def errors_persist(self, name: str, got: torch.Tensor) -> bool:
        """Whether slightly different inputs give the same errors, as a wrong formula's do.

        Rounding errors are drawn anew when the inputs change.
        """
        with suppress(Exception):  # it is only a hint
            draw = self.draw.changed(partial(_perturb, 0, _REDRAWING_SHARE, False))
            runs = [(got, self.results[name])]
            runs.append((self.run_candidate(draw)[name], self.oracle.run(draw)[name]))
            if are_identical(runs[0][1], runs[1][1]):  # so its rounding errors are the same too
                return False
            step = got.numel() // 2**20 | 1
            errors = []
            for pair in runs:
                own, right = (t.flatten()[::step].double().nan_to_num(0, 0, 0) for t in pair)
                # Truncation shrinks every value a little, which is no sign of a wrong formula.
                errors.append(own - right * (own @ right / (right @ right)).clamp(0.99, 1))
            return float(torch.corrcoef(torch.stack(errors))[0, 1]) > _SAME_ERRORS
        return False

    @cached_property
    def selections(self) -> list[Selection]:
        recorder = OperatorRecorder(keeps_selections=True)
        self.oracle.caller.call(self.oracle.reference, self.draw, "under a dispatch mode", recorder)
        return recorder.selections

    def sensitivity(self, name: str, share: float) -> RelError:
        """How much the exact result changes if the inputs change by this share."""
        change = ZERO
        with suppress(RuntimeError):  # too little memory, or inputs that the reference refuses
            for result in self._perturbed(name, share, _PERTURBATIONS):
                if (error := self.exact[name].error_of(result)).norm < float("inf"):
                    change = change.at_least(error)
        return change

    def is_reference_lucky(self, name: str) -> bool:
        """Whether it is far off on similar inputs. A single value may be right by chance."""
        with suppress(RuntimeError, IndexError):  # the latter if there is no wider dtype
            for factor in _NEARBY_FACTORS:
                draw = self.draw.changed(partial(torch.mul, other=factor))
                exact = ExactResult(self.oracle.run_wide(draw)[name])
                if exact.error_of(self.oracle.run(draw)[name]).norm > MAX_REFERENCE_ERROR:
                    return True
        return False

    def cancellation(self, name: str, share: float) -> RelError:
        """How much a gradient changes if each row that the forward pass saves is off by this share.

        A fused backward pass, such as FlashAttention's, starts from its rounded output.
        """
        generator = torch.Generator().manual_seed(self.draw.seed)

        def moved(saved: torch.Tensor) -> torch.Tensor:
            if saved.dtype != torch.float64 or not saved.dim():
                return saved
            moves = torch.randn(*saved.shape[:-1], 1, generator=generator, dtype=saved.dtype)
            return saved.clone().mul_(1 + _LINEAR_SHARE * moves.to(saved.device))

        hooks = saved_tensors_hooks(moved, lambda saved: saved)
        return self._linear_change(name, [hooks], most_gain=1e3).times(share)

    def amplified_rounding(self, name: str, share: float) -> RelError:
        """How much the exact result changes if each operator's result is off by this share.

        That is large for a small difference of large terms, such as the KL of two near equals.
        """
        jitters = [Jittered(seed, _LINEAR_SHARE) for seed in range(_PERTURBATIONS)]
        return self._linear_change(name, jitters, most_gain=1e5).times(share)

    def _linear_change(self, name: str, disturbances: list[Any], most_gain: float) -> RelError:
        """The largest change in float64 under any of these context managers, per share moved."""
        change, is_float64 = ZERO, self.oracle.wide_dtypes[:1] == [torch.float64]
        with suppress(RuntimeError):
            for disturbance in disturbances if is_float64 else ():
                with disturbance:
                    result = self.oracle.run_wide(self.draw)[name]
                # A far larger change is no rounding: an operator has compared two moved values.
                if (error := self.exact[name].error_of(result)).norm < most_gain * _LINEAR_SHARE:
                    change = change.at_least(error)
        return change.times(1 / _LINEAR_SHARE)

    def without_sensitive_errors(
        self, name: str, got: torch.Tensor, is_wrong: torch.Tensor, share: float
    ) -> torch.Tensor | None:
        """`got`, without the part of each error that slightly different inputs could cause."""
        if int(is_wrong.count_nonzero()) > _MAX_SENSITIVE_ELEMENTS:
            return None
        exact, wrong = self.exact[name].values, got[is_wrong].double()
        low = high = exact[is_wrong].double()
        are_bits = not got.is_floating_point() and exact.dtype == got.dtype
        # Integers may pack several codes, so there each bit that can flip is free too.
        fixed_bits = (got ^ exact)[is_wrong] if are_bits else None
        remainder = wrong - low
        with suppress(RuntimeError):
            for runs, result in enumerate(self._perturbed(name, 2 * share, _MAX_PERTURBATIONS), 1):
                values = result[is_wrong].double()
                low, high = low.fmin(values), high.fmax(values)
                remainder = wrong - wrong.clamp(low, high)
                if fixed_bits is not None:
                    fixed_bits &= ~(result ^ exact)[is_wrong]
                    remainder *= fixed_bits != 0
                left = int(remainder.count_nonzero())
                is_hopeless = left > max(_FEW_LEFT, len(wrong) / 10)
                if not left or (runs >= 2 * _PERTURBATIONS and is_hopeless):
                    break
            corrected = got.to(exact.dtype, copy=True)
            if are_bits:
                corrected[is_wrong] = exact[is_wrong].where(remainder == 0, got[is_wrong])
            else:
                corrected[is_wrong] = (exact[is_wrong].double() + remainder).to(exact.dtype)
            return corrected
        return None

    def error_from_rounded_inputs(self, name: str, precision: Precision) -> float:
        """The reference's error on inputs that were rounded to a lower precision."""
        rounded = self.draw.changed(lambda storage: storage.to(precision.dtype).to(storage.dtype))
        with suppress(Exception):  # it is only a hint
            return self.exact[name].error_of(self.oracle.run(rounded)[name]).norm
        return 0.0

    def _perturbed(self, name: str, share: float, pairs: int) -> Iterator[torch.Tensor]:
        """Yields the result for inputs that are each moved up or down by about this share."""
        is_wide = bool(self.oracle.wide_dtypes)
        run = self.oracle.run_wide if is_wide else self.oracle.run
        for seed, signed_share in product(range(pairs), (-share, share)):
            draw = self.draw.changed(partial(_perturb, seed, signed_share, is_wide))
            draw = draw.changed(lambda one: one.to(self.oracle.wide_dtypes[0])) if is_wide else draw
            if (result := run(draw)[name]).shape == self.results[name].shape:
                yield result


def _perturb(seed: int, share: float, is_wide: bool, storage: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator(storage.device).manual_seed(seed)
    signs = torch.empty_like(storage, dtype=torch.float64 if is_wide else storage.dtype)
    # From 3/4 of the share to all of it. Two values that moved alike would keep their ratio.
    moves = signs.uniform_(-0.25, 0.25, generator=generator)
    return moves.add_(moves.sign(), alpha=0.75).mul_(share).add_(1).mul_(storage)
