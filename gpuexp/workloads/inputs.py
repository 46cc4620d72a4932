"""A step's input buffers. Their values matter: power, and so a throttled rate, depends on them."""

from collections.abc import Callable
from dataclasses import dataclass

import torch

from gpuexp.hardware.cuda.device import require_memory

_CHUNK_ELEMENTS = 2**24
HOST = torch.device("cpu")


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


def require_host_memory(buffers: int, size_bytes: int, pinned: bool) -> None:
    # torch rounds a pinned block up to a power of two.
    block_bytes = 1 << (size_bytes - 1).bit_length() if pinned else size_bytes
    require_memory(HOST, buffers * block_bytes)


def on_host(values: torch.Tensor, pinned: bool) -> torch.Tensor:
    """Copies a tensor to the host. Every page is then written, and so lies on a NUMA node."""
    return torch.empty(values.shape, dtype=values.dtype, pin_memory=pinned).copy_(values)
