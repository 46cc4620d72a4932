"""A softmax and a chain of multiplications, fused and not. For the study fusion."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.base import Step
from gpuexp.workloads.closeness import check_rows

# Doubling would overflow after 128 repeats. This is exact in fp32, and stays finite for 60,000.
_FACTOR = 1 + 2**-10
_Operation = Callable[[], torch.Tensor]


def softmax(device: torch.device, dtype: torch.dtype, kind: str, rows: int, columns: int) -> Step:
    x = torch.randn(rows, columns, device=device, dtype=dtype)
    kinds: dict[str, Callable[..., torch.Tensor]] = {
        "separate": _softmax_in_five,
        "torch": partial(torch.softmax, dim=1),
    }
    operation = partial(kinds.get(kind) or _fused("softmax", kind, device), x)
    return _step(operation, x, lambda part: part.softmax(1), roundings=32)


def multiply(
    device: torch.device, dtype: torch.dtype, kind: str, elements: int, repeats: int
) -> Step:
    x = torch.randn(elements, 1, device=device, dtype=dtype)
    function = _multiply_apart if kind == "separate" else _fused("multiply", kind, device)
    operation = partial(function, x, _FACTOR, repeats)
    return _step(operation, x, lambda part: part * _FACTOR**repeats, repeats, elements * repeats)


def _fused(name: str, kind: str, device: torch.device) -> Callable[..., torch.Tensor]:
    if kind != "fused":
        raise UnsupportedError(f"{name} has no kind '{kind}'. Use separate or fused.")
    if device.type != "cuda" or not find_spec("triton"):
        raise UnsupportedError("The fused kernel needs a GPU and Triton.")
    kernel: Callable[..., torch.Tensor] = getattr(import_module(f"{__name__}_kernels"), name)
    return kernel


def _softmax_in_five(x: torch.Tensor) -> torch.Tensor:
    powers = (x - x.amax(1, keepdim=True)).exp()
    return powers / powers.sum(1, keepdim=True)


def _multiply_apart(x: torch.Tensor, factor: float, repeats: int) -> torch.Tensor:
    for _ in range(repeats):
        x = x * factor
    return x


def _step(
    operation: _Operation,
    x: torch.Tensor,
    reference: Callable[[torch.Tensor], torch.Tensor],
    roundings: int,
    flops: int | None = None,
) -> Step:
    """However it is done, it counts one read and one write of x."""
    last: list[torch.Tensor] = []

    def run() -> None:
        last[:] = [operation()]

    def check() -> float:
        tolerance = roundings * torch.finfo(x.dtype).eps
        return check_rows("The result", last[0], reference, [x], tolerance)

    return Step(run, flops=flops, bytes=2 * x.nbytes, check=check)
