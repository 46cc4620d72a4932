"""Draws a problem's inputs, and puts each draw at the same addresses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.hardware.cuda.private_torch import flatten_tree, storage_id
from gpuexp.hardware.cuda.seeds import seed_generators
from gpuexp.referee.bits import are_identical
from gpuexp.referee.loading.problems import Problem
from gpuexp.referee.loading.source import blamed_on


@dataclass(frozen=True)
class _View:
    """Where a tensor lies in a block."""

    block: int
    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    requires_grad: bool


@dataclass(frozen=True)
class Draw:
    """One set of inputs. Whole blocks of memory are copied, so that strides and overlaps stay."""

    seed: int
    blocks: list[torch.Tensor]
    # A view for each plain tensor, and any other argument as it is.
    leaves: list[Any]
    unflatten: Callable[[list[Any]], Sequence[Any]]

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Draw":
        """With a change to each block of floating-point numbers."""
        return replace(self, blocks=[change(b) if is_real(b) else b for b in self.blocks])

    def tensors(self) -> dict[int, torch.Tensor]:
        """By their place among the inputs."""
        return {
            place: self.blocks[view.block].as_strided(view.size, view.stride, view.offset)
            for place, view in enumerate(self.leaves)
            if isinstance(view, _View)
        }

    def arguments(self, with_gradients: bool) -> tuple[Sequence[Any], dict[int, torch.Tensor]]:
        """Also the inputs whose gradients are wanted: those that say so, or else all that can."""
        tensors, wanted = self.tensors(), dict[int, torch.Tensor]()
        if with_gradients:
            real = [place for place, tensor in tensors.items() if is_real(tensor)]
            marked = [place for place in real if self.leaves[place].requires_grad]
            wanted = {place: tensors[place].detach().requires_grad_() for place in marked or real}
        tensors |= wanted
        return self.unflatten([tensors.get(i, leaf) for i, leaf in enumerate(self.leaves)]), wanted


def is_real(tensor: torch.Tensor) -> bool:
    """torch has no arithmetic for the floats of 8 bits."""
    return tensor.is_floating_point() and tensor.element_size() > 1


class Inputs:
    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._device = problem, device
        self._blocks: list[torch.Tensor] = []
        # Whether make_inputs gives the same values for any seed.
        self.are_fixed = False

    def notice_fixed_values(self, draw: Draw) -> None:
        others = self.draw(draw.seed + 1).blocks
        self.are_fixed = len(others) == len(draw.blocks) and all(
            are_identical(*pair) for pair in zip(others, draw.blocks, strict=True)
        )

    def draw(self, seed: int) -> Draw:
        seed_generators(seed, self._device)
        reference = self._problem.reference
        with blamed_on(reference.label, "to make its inputs", reference.path):
            made = self._problem.make_inputs()
        if not isinstance(made, torch.Tensor | tuple | list):
            raise UserCodeError(
                f"{reference.label}: its inputs came as {type(made).__name__}. Return them as a "
                "tuple or a list, in the order of the reference's parameters."
            )
        draw = _as_draw(seed, [made] if isinstance(made, torch.Tensor) else list(made))
        if not self.are_fixed:
            return draw
        factor = 0.5 + torch.rand((), generator=torch.Generator().manual_seed(seed)).item() / 2
        return draw.changed(lambda block: block * factor)

    def place(self, draw: Draw) -> Draw:
        """A copy at the usual addresses, which a call may write to."""
        if list(map(_form, draw.blocks)) != list(map(_form, self._blocks)):
            self._blocks = []  # so that their memory serves the new ones
            self._blocks = [torch.empty_like(block) for block in draw.blocks]
        for own, block in zip(self._blocks, draw.blocks, strict=True):
            own.copy_(block)
        return replace(draw, blocks=self._blocks)


def _form(block: torch.Tensor) -> tuple[object, ...]:
    return block.shape, block.dtype, block.device


def _as_draw(seed: int, inputs: list[Any]) -> Draw:
    leaves, unflatten = flatten_tree(inputs)
    numbers: dict[tuple[int, torch.dtype], int] = {}
    blocks: list[torch.Tensor] = []
    for place, leaf in enumerate(leaves):
        if not _is_plain(leaf):
            continue
        number = numbers.setdefault((storage_id(leaf), leaf.dtype), len(blocks))
        if number == len(blocks):
            length = leaf.untyped_storage().nbytes() // leaf.element_size()
            blocks.append(leaf.detach().as_strided((length,), (1,), 0))
        layout = tuple(leaf.shape), leaf.stride(), int(leaf.storage_offset())
        leaves[place] = _View(number, *layout, leaf.requires_grad)
    return Draw(seed, blocks, leaves, unflatten)


def _is_plain(leaf: object) -> bool:
    if not isinstance(leaf, torch.Tensor) or type(leaf) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_quantized)
