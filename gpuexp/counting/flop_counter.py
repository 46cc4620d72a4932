"""Counts the FLOPs in a stretch of a program, which gpuexp cannot call as a function.

It runs inside that program. So it, and all that it imports, may need only torch and NumPy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpuexp.counting.attention import SDPA
from gpuexp.counting.call import Call, UncountableError
from gpuexp.counting.observer import is_recomputing
from gpuexp.counting.operations import FORMULAS, Operations
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.hardware.cuda.private_torch import DispatchMode, intercepted


@contextmanager
def counting_flops(device: torch.device) -> Iterator[dict[str, Any]]:
    """The dict that it yields is filled in when the block ends."""
    counter, counted = _Counter(device), dict[str, Any]()
    operations = counter.operations
    with (
        torch.autograd.set_multithreading_enabled(False),
        intercepted(SDPA, operations.attention_calls.run),
        counter,
    ):
        yield counted
    if names := ", ".join(sorted(operations.without_formula)):
        counter.unknown = f"There is no formula for {names}."
    counted["flops_by_dtype"] = dict(+operations.flops_by_given_dtype)
    counted.update(unknown=counter.unknown, precision=read_flags())


class _Counter(DispatchMode):
    """Leaves out the bytes and the values, since a program's step may have a million calls."""

    supports_higher_order_operators = True

    def __init__(self, device: torch.device) -> None:
        super().__init__()
        self.operations, self.unknown = Operations(device), ""
        self._without_work: set[object] = set()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not hasattr(func, "overloadpacket"):  # flex_attention would hold every score in memory
            raise UncountableError(f"The work in {func.name()} is not known.")
        if any(kind not in (torch.Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # the subclass then calls the operators that really run
        if func in self._without_work:
            return func(*args, **kwargs)
        if func.namespace == "aten" and func.overloadpacket.__name__ not in FORMULAS:
            decompose = self.operations.attention_calls.run if func is SDPA else func.decompose
            with self:  # under inference_mode, linear and matmul arrive undecomposed
                if (result := decompose(*args, **kwargs)) is not NotImplemented:
                    return result
            self._without_work.add(func)
        result = func(*args, **kwargs)
        try:
            self.operations.add(Call.of(func, args, kwargs, result, is_recomputing()), func)
        except Exception as error:
            self.unknown = str(error)
        return result
