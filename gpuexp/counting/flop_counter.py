"""Counts the FLOPs in a stretch of a program, which gpuexp cannot call as a function.

It runs inside that program. So it, and all that it imports, may need only torch and NumPy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpuexp.counting.call import Call
from gpuexp.counting.mode import CountingMode, is_recomputing
from gpuexp.hardware.cuda.global_state import read_flags


@contextmanager
def counting_flops(device: torch.device) -> Iterator[dict[str, Any]]:
    """The dict that it yields is filled in when the block ends."""
    counter, counted = _Counter(device), dict[str, Any]()
    operations = counter.operations
    # The backward pass moves to this thread, for which cuDNN would try all its algorithms again.
    was_benchmarking, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, False
    try:
        with counter.counting():
            yield counted
    finally:
        torch.backends.cudnn.benchmark = was_benchmarking
    if names := ", ".join(sorted(operations.without_formula)):
        counter.unknown = f"There is no formula for {names}."
    counted["flops_by_dtype"] = dict(+operations.flops_by_given_dtype)
    counted.update(unknown=counter.refusal or counter.unknown, precision=read_flags())


class _Counter(CountingMode):
    """Leaves out the bytes and the values, since a program's step may have a million calls."""

    unknown = ""

    def run_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        if func in self.operations.skippable:
            return result
        try:
            self.operations.add(Call.of(func, args, kwargs, result, is_recomputing()), func)
        except Exception as error:
            self.unknown = str(error)
        return result
