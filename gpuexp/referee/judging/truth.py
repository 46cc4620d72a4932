"""The reference's results for one draw: as it gives them, and as exactly as they can be had."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import storage_id
from gpuexp.referee.arena import Arena, Call
from gpuexp.referee.inputs import Draw
from gpuexp.referee.judging.distance import Distance, Yardstick, count_not_finite
from gpuexp.referee.judging.float64 import run_wide
from gpuexp.referee.judging.form import as_tensors
from gpuexp.referee.operators import Choice, Operators
from gpuexp.referee.sides import Results, Side
from gpuexp.support.words import gist

Tensors = dict[str, torch.Tensor]
# A reference that is further than this from its own wide run has no digit in common with it.
MEANINGLESS = 0.25
_NAMES = {torch.float64: "float64", torch.float32: "float32"}
_NUDGES = 4
_MAX_REASON = 160


@dataclass
class Oracle:
    """Answers for the reference."""

    arena: Arena
    reference: Side
    # The places of the inputs that the reference writes to. They count among its results.
    written: set[int] = field(default_factory=set)
    # Those that are left to try, best first. With none left, the reference stands for the truth.
    wide_dtypes: list[torch.dtype] = field(default_factory=lambda: list(_NAMES))
    why_not_float64: str | None = None

    @property
    def yardstick_name(self) -> str:
        return _NAMES[self.wide_dtypes[0]] if self.wide_dtypes else "the reference"

    def with_written(self, results: Results, inputs: Draw) -> Tensors:
        """Those that lie in the inputs' memory are copied, since the next call overwrites it."""
        tensors, blocks = as_tensors(results), set(map(storage_id, inputs.blocks))
        written = {i: tensor for i, tensor in inputs.tensors().items() if i in self.written}
        tensors |= {f"input {place} after the call": tensor for place, tensor in written.items()}
        return {k: t.clone() if storage_id(t) in blocks else t for k, t in tensors.items()}

    def tensors_of(self, call: Call) -> Tensors:
        return self.with_written(call.results, call.inputs)

    def run(self, draw: Draw, when: str = "on changed inputs") -> Tensors:
        return self.tensors_of(self.arena.call(self.reference, draw, when))

    def run_wide(self, draw: Draw) -> Tensors | None:
        while self.wide_dtypes:
            try:
                return self.with_written(
                    *run_wide(self.arena, self.reference, draw, self.wide_dtypes[0])
                )
            except Exception as error:
                is_full = isinstance(error, torch.OutOfMemoryError | MemoryError)
                self.give_up("it does not fit" if is_full else gist(str(error))[:_MAX_REASON])
        return None

    def give_up(self, why: str) -> None:
        """On the widest dtype that is left."""
        self.why_not_float64 = self.why_not_float64 or why
        del self.wide_dtypes[0]


@dataclass
class Truth:
    """Each part is worked out when it is first needed."""

    oracle: Oracle
    draw: Draw
    expected: Tensors
    # The inputs are the problem's own, on which its reference ought to be near the truth.
    is_given: bool

    @cached_property
    def yardsticks(self) -> dict[str, tuple[Yardstick, Distance]]:
        """For each result, with the reference's own distance from it."""
        while (wide := self.oracle.run_wide(self.draw)) is not None:
            shapes = {name: tensor.shape for name, tensor in wide.items()}
            if shapes != {name: tensor.shape for name, tensor in self.expected.items()}:
                if not self.is_given:
                    break
                self.oracle.give_up("its results have other shapes")
                continue
            found = self._measured(wide)
            if not self.is_given or not (name := self._disagreement(found)):
                return found
            self.oracle.give_up(f"it gives quite other values for {name}")
        return self._measured(self.expected)

    def _measured(self, truths: Tensors) -> dict[str, tuple[Yardstick, Distance]]:
        yardsticks = {name: Yardstick(truth) for name, truth in truths.items()}
        return {name: (y, y.distance(self.expected[name])) for name, y in yardsticks.items()}

    def _disagreement(self, found: dict[str, tuple[Yardstick, Distance]]) -> str | None:
        """A result in which the wide run cannot be trusted, as if it drew other random numbers."""
        real = {k: pair for k, pair in found.items() if self.expected[k].is_floating_point()}
        off = [name for name, (_, own) in real.items() if own.norm > MEANINGLESS]
        for name in off:
            yardstick, expected = real[name][0], self.expected[name]
            if count_not_finite(expected) > count_not_finite(yardstick.truth):
                raise UnsupportedError(
                    f"{self.oracle.reference.entrant.label}: {name} overflows in "
                    f"{expected.dtype}, so no candidate can be judged. Scale the inputs down, or "
                    "use a wider dtype."
                )
            # Beside results that agree, one that is truly zero holds only rounding noise.
            if len(off) == len(real) or yardstick.norm > 1e-3 * Yardstick(expected).norm:
                return name
        return None

    @cached_property
    def choices(self) -> list[Choice]:
        operators = Operators(keeps_choices=True)
        self.oracle.arena.call(self.oracle.reference, self.draw, "when it was watched", operators)
        return operators.choices

    def nudged(self, name: str, share: float) -> Iterator[torch.Tensor]:
        """The result for inputs that are each changed by this share, in both directions."""
        for number in range(2 * _NUDGES):

            def nudge(block: torch.Tensor, number: int = number) -> torch.Tensor:
                generator = torch.Generator(block.device).manual_seed(number // 2)
                dtype = torch.float64 if self.oracle.wide_dtypes else block.dtype
                signs = torch.empty_like(block, dtype=dtype).uniform_(-1, 1, generator=generator)
                return signs.sign_().mul_(share if number % 2 else -share).add_(1).mul_(block)

            draw = self.draw.changed(nudge)
            if self.oracle.wide_dtypes:
                wide = run_wide(self.oracle.arena, self.oracle.reference, draw, torch.float64)
                result = self.oracle.with_written(*wide)[name]
            else:
                result = self.oracle.run(draw)[name]
            if result.shape == self.expected[name].shape:
                yield result
