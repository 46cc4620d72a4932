"""Compares a result with its float64 reference."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch

from gpuexp.errors import WrongResultError

CHUNK_ELEMENTS = 2**24


def chunk_scratch_bytes(elements: int) -> int:
    """What checking this many elements allocates, at most: five float64 copies of a chunk."""
    return 5 * 8 * min(elements, CHUNK_ELEMENTS)


def norm(tensor: torch.Tensor) -> float:
    return float(torch.linalg.vector_norm(tensor))


def require_finite(error: float, what: str) -> None:
    if not math.isfinite(error):
        raise WrongResultError(
            f"{what} holds NaN or infinity: it overflowed its dtype, or was never written. "
            "Try smaller inputs, a smaller shape or a wider dtype."
        )


def require_close(what: str, error: float, size: float, tolerance: float, hint: str = "") -> None:
    """Raises WrongResultError unless the error's norm is within `tolerance` of the norm `size`."""
    require_finite(error, what)
    if error > tolerance * size:
        raise WrongResultError(
            f"{what} differs from its float64 reference by {error / (size or 1):.1e}, "
            f"where rounding explains {tolerance:.1e}.{hint}"
        )


def check_close(
    what: str, chunks: Iterable[tuple[torch.Tensor, torch.Tensor]], tolerance: float
) -> float:
    """Returns the relative error of a result, given as pairs of a chunk and its reference.

    Raises WrongResultError if it is above `tolerance`.
    """
    error = size = 0.0
    for result, reference in chunks:
        error = math.hypot(error, norm(result.double() - reference))
        size = math.hypot(size, norm(reference))
    require_close(what, error, size, tolerance)
    return error / size if error else 0.0


def check_rows(
    what: str,
    result: torch.Tensor,
    reference: Callable[..., torch.Tensor],
    inputs: Sequence[torch.Tensor],
    tolerance: float,
) -> float:
    """`check_close` for a result whose every row `reference` computes from that of each input."""
    rows = max(1, CHUNK_ELEMENTS // result.shape[1:].numel())
    parts = zip(*(tensor.split(rows) for tensor in (result, *inputs)), strict=True)
    chunks = ((got.to(xs[0].device), reference(*(x.double() for x in xs))) for got, *xs in parts)
    return check_close(what, chunks, tolerance)
