"""Input distributions. They matter: power, and so a throttled rate, depends on the values."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

_CHUNK_ELEMENTS = 2**24


def _fill(tensor: torch.Tensor, draw: Callable[[torch.Tensor], object], int8_scale: float) -> None:
    if tensor.element_size() > 1:
        draw(tensor)
        return
    # torch draws no 8-bit values, and a float copy of a whole operand might not fit.
    for chunk in tensor.view(-1).split(_CHUNK_ELEMENTS):
        values = torch.empty_like(chunk, dtype=torch.float32)
        draw(values)
        if tensor.dtype == torch.int8:
            values.mul_(int8_scale).round_().clamp_(-127, 127)
        chunk.copy_(values)


class Normal:
    def fill(self, tensor: torch.Tensor) -> None:
        _fill(tensor, torch.Tensor.normal_, int8_scale=32)


class Uniform:
    def fill(self, tensor: torch.Tensor) -> None:
        _fill(tensor, torch.Tensor.uniform_, int8_scale=127)


@dataclass
class Constant:
    value: float

    def fill(self, tensor: torch.Tensor) -> None:
        _fill(tensor, lambda values: values.fill_(self.value), int8_scale=1)
