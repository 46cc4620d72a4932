"""Records which torch operators a call runs."""

from collections import defaultdict
from typing import Any

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.counting.operations import FORMULAS
from gpuexp.hardware.cuda.private_torch import DispatchMode
from gpuexp.referee.judging.ties import Selection, selection_of

_ALLOCATING = ("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")


class OperatorRecorder(DispatchMode):
    """With `poisons_empty`, torch.empty and its variants return all bits set: NaN in a float."""

    supports_higher_order_operators = True

    def __init__(self, poisons_empty: bool = False, keeps_selections: bool = False) -> None:
        super().__init__()
        self._poisons_empty, self._keeps_selections = poisons_empty, keeps_selections
        # Views and allocations are left out.
        self.names: list[str] = []
        self.product_dtypes = defaultdict[str, set[torch.dtype]](set)
        self.selections: list[Selection] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = func.overloadpacket.__name__ if hasattr(func, "overloadpacket") else func.name()
        if name not in _ALLOCATING and not getattr(func, "is_view", False):
            self.names.append(name)
        is_new = name in _ALLOCATING and type(result) is torch.Tensor
        if self._poisons_empty and is_new and result.layout == torch.strided:
            result.new_empty(0, dtype=torch.uint8).set_(result.untyped_storage()).fill_(255)
        if name in FORMULAS:
            operands = tensors_in(args[:2] if name.startswith("_scaled_mm") else args)
            self.product_dtypes[name] |= {t.dtype for t in operands if t.is_floating_point()}
        if self._keeps_selections and (found := selection_of(name, func, args, kwargs, result)):
            self.selections.append(found)
        return result
