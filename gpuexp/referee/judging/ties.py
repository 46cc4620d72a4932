"""Accepts results that differ from the reference's only in how ties were broken."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from gpuexp.counting.call import Call
from gpuexp.hardware.cuda.private_torch import DispatchMode

# The number of dimensions that each pools over. Its indices count through all of them.
_POOLING = {
    f"{name}{dims}d{suffix}": dims
    for name, suffix in (("max_pool", "_with_indices"), ("adaptive_max_pool", ""))
    for dims in (2, 3)
}
_SELECTING = (
    *("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "nanmedian"),
    *("cummax", "cummin", *_POOLING),
)
_STEERABLE = ("argmax", "argmin", "max", "min", "topk", "sort")


@dataclass(frozen=True)
class Selection:
    """An operator selected elements of `operand` along `dim`, and returned their `indices`."""

    operand: torch.Tensor
    dim: int
    indices: torch.Tensor
    # No element may be selected twice.
    is_distinct: bool = False


def selection_of(name: str, func: Any, args: Any, kwargs: Any, result: Any) -> Selection | None:
    """None for a call that selects nothing, or that says how it breaks ties."""
    if name not in _SELECTING or not (isinstance(result, tuple) or name.startswith("arg")):
        return None
    if (arguments := Call.of(func, args, kwargs or {}, result, False).arguments).get("stable"):
        return None
    operand, indices = arguments["self"], result[1] if isinstance(result, tuple) else result
    if name in _POOLING:
        return Selection(operand.flatten(-_POOLING[name]), -1, indices.flatten(-_POOLING[name]))
    if (dim := arguments.get("dim")) is None or not operand.dim():
        return Selection(operand.flatten(), 0, indices.flatten())
    indices = indices if indices.dim() == operand.dim() else indices.unsqueeze(dim)
    return Selection(operand, dim, indices, is_distinct=name in ("topk", "sort"))


def differs_by_ties(
    got: torch.Tensor, expected: torch.Tensor, selection: Selection, tolerance: float
) -> bool:
    """`tolerance` is the relative difference within which the operand's values are tied."""
    selected = selection.indices.flatten()
    if selected.device != expected.device or not selected.equal(expected.flatten().long()):
        return False
    operand, dim = selection.operand.detach(), selection.dim
    got = got.long().reshape(selection.indices.shape)
    if got.min() < 0 or got.max() >= operand.shape[dim]:
        return False
    if selection.is_distinct and (got.sort(dim).values.diff(dim=dim) == 0).any():
        return False
    values, right = (operand.gather(dim, indices).double() for indices in (got, selection.indices))
    typical = float(right.nan_to_num(0, 0, 0).abs().mean())
    return bool(torch.isclose(values, right, tolerance, tolerance * typical, equal_nan=True).all())


class TieBreaker(DispatchMode):
    """Runs the reference so that it breaks ties, and orders an unsorted top-k, as a hint does.

    The hint is one of the candidate's results: indices, selected values, or a tensor into which
    those were scattered. Whatever it is, the outcome is one that the reference was free to give.
    """

    supports_higher_order_operators = True

    def __init__(self, hint: torch.Tensor, tolerances: Sequence[float]) -> None:
        """`tolerances` has the share within which values are tied, for each selection in turn."""
        super().__init__()
        self._hint, self._tolerances = hint, iter(tolerances)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__ if hasattr(func, "overloadpacket") else ""
        if not (selection := selection_of(name, func, args, kwargs, result)):
            return result
        tolerance = next(self._tolerances, 0.0)
        if name not in _STEERABLE or self._hint.device != selection.operand.device:
            return result
        operand = selection.operand.movedim(selection.dim, -1)
        arguments = Call.of(func, args, kwargs or {}, result, False).arguments
        is_largest = arguments.get("largest", arguments.get("descending", "max" in name))
        key = operand.double().nan_to_num(1e300, 1e299, -1e299) * (1 if is_largest else -1)
        preference = self._preference(operand, selection.dim)
        typical = operand.double().nan_to_num(0, 0, 0).abs().mean() + 1e-300
        key += preference * max(tolerance, 1e-12) * (key.abs() + typical)
        order = key.argsort(descending=True, stable=True)
        indices = order[..., : selection.indices.shape[selection.dim]]
        if arguments.get("sorted") is False:
            indices = self._reordered(indices, operand, preference, selection.dim)
        values = operand.gather(-1, indices).movedim(-1, selection.dim)
        indices = indices.movedim(-1, selection.dim)
        if not isinstance(result, tuple):
            return result.copy_(indices.reshape(result.shape))
        pairs = zip(result, (values, indices), strict=True)
        return tuple(old.copy_(new.reshape(old.shape)) for old, new in pairs)

    def _rows(self, operand: torch.Tensor, dim: int) -> torch.Tensor | None:
        """The hint with a row for each of the operand's, if it has that many."""
        hint, rows = self._hint, operand.shape[:-1]
        hint = hint.movedim(dim, -1) if hint.dim() == operand.dim() else hint
        return hint.reshape(*rows, -1) if hint.numel() % max(1, rows.numel()) == 0 else None

    def _preference(self, operand: torch.Tensor, dim: int) -> torch.Tensor:
        """From 0 to 1: how much the hint favours each of the operand's elements."""
        preference, width = torch.zeros_like(operand, dtype=torch.float64), operand.shape[-1]
        if (hint := self._rows(operand, dim)) is None:
            return preference
        count, is_whole = hint.shape[-1], not hint.is_floating_point() and hint.dtype != torch.bool
        are_indices = is_whole and int(hint.min()) >= 0 and int(hint.max()) < width
        if are_indices and (count < width or int(hint.max()) == width - 1):
            ranks = torch.linspace(1, 0.5, count, dtype=torch.float64, device=hint.device)
            return preference.scatter_(-1, hint.long(), ranks.expand(hint.shape))
        if count != width:
            return preference
        # The elements that were not selected share one value: the commonest.
        hint = hint.double()
        return (hint != hint.flatten().mode().values).double()

    def _reordered(
        self, indices: torch.Tensor, operand: torch.Tensor, preference: torch.Tensor, dim: int
    ) -> torch.Tensor:
        hint = self._rows(operand, dim)
        if hint is not None and hint.is_floating_point() and hint.shape == indices.shape:
            by_value = indices.gather(-1, operand.gather(-1, indices).argsort(stable=True))
            return by_value.gather(-1, hint.argsort(stable=True).argsort())
        order = preference.gather(-1, indices).argsort(descending=True, stable=True)
        return indices.gather(-1, order)
