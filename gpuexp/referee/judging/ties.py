"""Indices that differ from the reference's only in which of several equal values they name."""

from collections.abc import Callable, Sequence

import torch

from gpuexp.referee.operators import Choice


def differs_by_ties(
    got: torch.Tensor,
    expected: torch.Tensor,
    choices: Sequence[Choice],
    share_allowed: Callable[[torch.Tensor], float],
) -> bool:
    """`share_allowed` says how far apart two of an operand's values may lie, and be equal."""
    for choice in choices:
        indices = choice.indices
        if indices.numel() != expected.numel() or indices.device != expected.device:
            continue
        if torch.equal(indices.flatten(), expected.flatten().long()):
            own = got.long().reshape(indices.shape)
            if _names_equal_values(own, choice, share_allowed(choice.operand)):
                return True
    return False


def _names_equal_values(own: torch.Tensor, choice: Choice, share: float) -> bool:
    operand, dim = choice.operand.detach(), choice.dim
    if own.min() < 0 or own.max() >= operand.shape[dim]:
        return False
    if choice.is_distinct and (own.sort(dim).values.diff(dim=dim) == 0).any():
        return False
    named, right = (operand.gather(dim, indices).double() for indices in (own, choice.indices))
    return bool(torch.isclose(named, right, share, share * float(_typical(right)), True).all())


def _typical(values: torch.Tensor) -> torch.Tensor:
    return values.nan_to_num(0, 0, 0).abs().mean()
