"""Accepts indices that differ from the reference's only in how ties were broken."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

# The number of dimensions that each pools over. Its indices count through all of them.
_POOLING = {
    f"{name}{dims}d{suffix}": dims
    for name, suffix in (("max_pool", "_with_indices"), ("adaptive_max_pool", ""))
    for dims in (2, 3)
}
SELECTING_OPERATORS = (
    *("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "nanmedian"),
    *("cummax", "cummin", *_POOLING),
)


@dataclass(frozen=True)
class Selection:
    """An operator selected elements of `operand` along `dim`, and returned their `indices`."""

    operand: torch.Tensor
    dim: int
    indices: torch.Tensor
    # No element may be selected twice.
    is_distinct: bool = False


def selection_of(name: str, arguments: dict[str, Any], result: Any) -> Selection | None:
    if arguments.get("stable") or not (isinstance(result, tuple) or name.startswith("arg")):
        return None
    operand, indices = arguments["self"], result[1] if isinstance(result, tuple) else result
    if name in _POOLING:
        return Selection(operand.flatten(-_POOLING[name]), -1, indices.flatten(-_POOLING[name]))
    if (dim := arguments.get("dim")) is None or not operand.dim():
        return Selection(operand.flatten(), 0, indices.flatten())
    indices = indices if indices.dim() == operand.dim() else indices.unsqueeze(dim)
    return Selection(operand, dim, indices, is_distinct=name in ("topk", "sort"))


def differs_by_ties(
    got: torch.Tensor,
    expected: torch.Tensor,
    selections: Sequence[Selection],
    tolerance_for: Callable[[torch.Tensor], float],
) -> bool:
    """`tolerance_for` gives the relative difference within which an operand's values are tied."""
    return any(
        _selects_equal_values(got, selection, tolerance_for(selection.operand))
        for selection in selections
        if selection.indices.device == expected.device
        and torch.equal(selection.indices.flatten(), expected.flatten().long())
    )


def _selects_equal_values(got: torch.Tensor, selection: Selection, tolerance: float) -> bool:
    operand, dim = selection.operand.detach(), selection.dim
    got = got.long().reshape(selection.indices.shape)
    if got.min() < 0 or got.max() >= operand.shape[dim]:
        return False
    if selection.is_distinct and (got.sort(dim).values.diff(dim=dim) == 0).any():
        return False
    values, right = (operand.gather(dim, indices).double() for indices in (got, selection.indices))
    typical = float(right.nan_to_num(0, 0, 0).abs().mean())
    return bool(torch.isclose(values, right, tolerance, tolerance * typical, equal_nan=True).all())
