"""Watches which torch operators a call runs."""

from dataclasses import dataclass
from typing import Any

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.counting.operations import FORMULAS
from gpuexp.hardware.cuda.private_torch import DispatchMode, operator_parameters

_ALLOCATING = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
_CHOOSING = (
    *("argmax", "argmin", "max", "min", "topk", "sort", "kthvalue", "median", "nanmedian"),
    *("cummax", "cummin"),
)
# By their number of dimensions. Their indices count through a whole plane or volume.
_POOLING = {
    f"{name}{dims}d{suffix}": dims
    for name, suffix in (("max_pool", "_with_indices"), ("adaptive_max_pool", ""))
    for dims in (2, 3)
}


@dataclass(frozen=True)
class Choice:
    """An operator chose elements of `operand` along `dim`, and returned their `indices`."""

    operand: torch.Tensor
    dim: int
    indices: torch.Tensor
    # No element may be chosen twice.
    is_distinct: bool


class Operators(DispatchMode):
    """With `poisons`, memory that torch hands out unwritten holds NaN, or else all ones."""

    supports_higher_order_operators = True

    def __init__(self, poisons: bool = False, keeps_choices: bool = False) -> None:
        super().__init__()
        self._poisons, self._keeps_choices = poisons, keeps_choices
        # Of those that compute something.
        self.names: list[str] = []
        self.product_dtypes: set[torch.dtype] = set()
        self.choices: list[Choice] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__ if hasattr(func, "overloadpacket") else func.name()
        if name in _ALLOCATING:
            if self._poisons and type(result) is torch.Tensor and result.layout == torch.strided:
                result.new_empty(0, dtype=torch.uint8).set_(result.untyped_storage()).fill_(255)
        elif not getattr(func, "is_view", False):
            self.names.append(name)
        if name in FORMULAS:
            self.product_dtypes.update(t.dtype for t in tensors_in(args) if t.is_floating_point())
        if self._keeps_choices and name in (*_CHOOSING, *_POOLING):
            defaults, _ = operator_parameters(func)
            arguments = defaults | dict(zip(defaults, args, strict=False)) | (kwargs or {})
            self.choices += filter(None, [_choice(name, arguments, result)])
        return result


def _choice(name: str, arguments: dict[str, Any], result: Any) -> Choice | None:
    if arguments.get("stable") or not (isinstance(result, tuple) or name.startswith("arg")):
        return None
    operand, indices = arguments["self"], result[1] if isinstance(result, tuple) else result
    if name in _POOLING:
        return Choice(operand.flatten(-_POOLING[name]), -1, indices.flatten(-_POOLING[name]), False)
    if (dim := arguments.get("dim")) is None or not operand.dim():
        return Choice(operand.flatten(), 0, indices.flatten(), False)
    indices = indices if indices.dim() == operand.dim() else indices.unsqueeze(dim)
    return Choice(operand, dim, indices, name in ("topk", "sort"))
