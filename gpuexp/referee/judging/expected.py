"""The expected results for one set of inputs: the reference's own, and those in float64."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.calls import Call, Caller, Results
from gpuexp.referee.inputs import Draw
from gpuexp.referee.judging.accuracy import ZERO, ExactResult, RelError, count_not_finite
from gpuexp.referee.judging.float64 import run_wide
from gpuexp.referee.judging.structure import as_tensors
from gpuexp.referee.judging.ties import Selection
from gpuexp.referee.judging.tolerance import Precision
from gpuexp.referee.loading.problems import Implementation
from gpuexp.referee.operator_recorder import OperatorRecorder
from gpuexp.support.words import gist

Tensors = dict[str, torch.Tensor]
# With a larger error against its float64 run, the reference has no correct digit.
MAX_REFERENCE_ERROR = 0.25
_NAMES = {torch.float64: "float64", torch.float32: "float32"}
_PERTURBATIONS = 4
_MAX_SENSITIVE_ELEMENTS = 2**24
_MAX_REASON = 160


@dataclass
class Oracle:
    """Runs the reference, in its own dtype or in a wider one, to get the expected results."""

    caller: Caller
    reference: Implementation
    # The indices of the inputs that the reference writes to. They count as results.
    written: set[int] = field(default_factory=set)
    # The dtypes still to try, widest first. With none left, the reference counts as exact.
    wide_dtypes: list[torch.dtype] = field(default_factory=lambda: list(_NAMES))
    why_not_float64: str | None = None

    @property
    def judged_against(self) -> str:
        return _NAMES[self.wide_dtypes[0]] if self.wide_dtypes else "the reference"

    def with_written(self, results: Results, inputs: Draw) -> Tensors:
        """Adds the written inputs. Views of inputs are copied, as the next call overwrites them."""
        tensors, storages = as_tensors(results), set(map(storage_id, inputs.storages))
        written = {i: tensor for i, tensor in inputs.tensors().items() if i in self.written}
        tensors |= {f"input {index} after the call": tensor for index, tensor in written.items()}
        return {k: t.clone() if storage_id(t) in storages else t for k, t in tensors.items()}

    def tensors_of(self, call: Call) -> Tensors:
        return self.with_written(call.results, call.inputs)

    def run(self, draw: Draw, when: str = "on changed inputs") -> Tensors:
        return self.tensors_of(self.caller.call(self.reference, draw, when))

    def run_in(self, dtype: torch.dtype, draw: Draw) -> Tensors:
        return self.with_written(*run_wide(self.caller, self.reference, draw, dtype))

    def run_widest(self, draw: Draw) -> Tensors | None:
        while self.wide_dtypes:
            try:
                return self.run_in(self.wide_dtypes[0], draw)
            except (torch.OutOfMemoryError, MemoryError):
                self.drop_widest_dtype("it does not fit")
            except Exception as error:
                self.drop_widest_dtype(gist(str(error))[:_MAX_REASON])
        return None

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

    @cached_property
    def exact(self) -> dict[str, ExactResult]:
        while (wide := self.oracle.run_widest(self.draw)) is not None:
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
            # If other results agree, one whose exact value is zero differs only by rounding.
            if len(off) == len(floats) or exact.norm > 1e-3 * ExactResult(result).norm:
                return name
        return None

    @cached_property
    def selections(self) -> list[Selection]:
        recorder = OperatorRecorder(keeps_selections=True)
        self.oracle.caller.call(self.oracle.reference, self.draw, "under a dispatch mode", recorder)
        return recorder.selections

    def sensitivity(self, name: str, share: float) -> RelError:
        """How much the exact result changes if the inputs change by this share."""
        change = ZERO
        with suppress(torch.OutOfMemoryError):
            for result in self._perturbed(name, share):
                if (error := self.exact[name].error_of(result)).norm < float("inf"):
                    change = change.at_least(error)
        return change

    def without_sensitive_errors(
        self, name: str, got: torch.Tensor, is_wrong: torch.Tensor, share: float
    ) -> torch.Tensor | None:
        """`got`, without the part of each error that slightly different inputs could cause."""
        if int(is_wrong.count_nonzero()) > _MAX_SENSITIVE_ELEMENTS:
            return None
        exact, wrong = self.exact[name].values, got[is_wrong].double()
        low = high = exact[is_wrong].double()
        with suppress(torch.OutOfMemoryError):
            for result in self._perturbed(name, 2 * share):
                values = result[is_wrong].double()
                low, high = low.fmin(values), high.fmax(values)
            corrected = got.to(exact.dtype, copy=True)
            remainder = wrong - wrong.clamp(low, high)
            corrected[is_wrong] = (exact[is_wrong].double() + remainder).to(exact.dtype)
            return corrected
        return None

    def error_from_rounded_inputs(self, name: str, precision: Precision) -> float:
        """The reference's error on inputs that were rounded to a lower precision."""
        rounded = self.draw.changed(lambda storage: storage.to(precision.dtype).to(storage.dtype))
        with suppress(Exception):  # it is only a hint
            return self.exact[name].error_of(self.oracle.run(rounded)[name]).norm
        return 0.0

    def _perturbed(self, name: str, share: float) -> Iterator[torch.Tensor]:
        """Yields the result for inputs that are each moved up or down by this share of itself."""
        is_wide = bool(self.oracle.wide_dtypes)
        run = partial(self.oracle.run_in, torch.float64) if is_wide else self.oracle.run
        for seed, signed_share in product(range(_PERTURBATIONS), (-share, share)):
            draw = self.draw.changed(partial(_perturb, seed, signed_share, is_wide))
            if (result := run(draw)[name]).shape == self.results[name].shape:
                yield result


def _perturb(seed: int, share: float, is_wide: bool, storage: torch.Tensor) -> torch.Tensor:
    generator = torch.Generator(storage.device).manual_seed(seed)
    signs = torch.empty_like(storage, dtype=torch.float64 if is_wide else storage.dtype)
    return signs.uniform_(-1, 1, generator=generator).sign_().mul_(share).add_(1).mul_(storage)
