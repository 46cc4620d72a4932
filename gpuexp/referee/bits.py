"""Tensors as the bits that they hold."""

from collections.abc import Iterable

import torch

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PROBED = 64


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """A view in which NaN equals itself, and on which torch has every operator."""
    tensor = tensor.detach()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    return tensor.view(_INTEGERS[tensor.element_size()])


def are_identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.dtype == b.dtype and torch.equal(as_bits(a), as_bits(b))


def probes_of(results: Iterable[object]) -> list[torch.Tensor]:
    """A few elements of each plain tensor, which are quick to read."""
    plain = (one for one in results if type(one) is torch.Tensor and one.layout == torch.strided)
    return [
        bits.take(torch.arange(0, bits.numel(), bits.numel() // _PROBED + 1, device=bits.device))
        for bits in map(as_bits, plain)
    ]
