"""Detects inf, NaN and constant values, on which a card draws less power than on real data."""

import cmath
import math
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import numpy
import torch
from torch.utils.dlpack import from_dlpack

from gpuexp.counting.accesses import Access, Region
from gpuexp.counting.call import Call, is_sparse, values_in
from gpuexp.hardware.cuda.private_torch import is_implicit_zero, sparse_parts, storage_id

_COMPARABLE = (torch.float64, torch.float32, torch.float16, torch.bfloat16)
_WIDENED = (torch.float8_e4m3fn, torch.float8_e5m2)
_CONSTANT_SHARE = 0.5
# The lowest and the highest value, which stay on the device until the step has ended.
_Range = tuple[torch.Tensor, torch.Tensor]


class Values:
    def __init__(self) -> None:
        self._written: dict[int, dict[Region, _Range]] = defaultdict(dict)
        # For each product: its result's range, its FLOPs, and whether it has several elements.
        self._products: list[tuple[_Range, int, bool]] = []

    def add_written(self, accesses: Iterable[Access]) -> None:
        for access in accesses:
            # Partial writes and secondary results may contain uninitialized memory.
            is_whole = access.is_write and not (access.is_scattered or access.is_by_product)
            if is_whole and (found := _range_of(access.tensor)):
                self._written[storage_id(access.tensor)][access.region] = found

    def add_product(self, call: Call, flops: int) -> None:
        # A grouped matmul leaves the rows after its last group uninitialized.
        if "grouped" not in call.name and (found := _range_of(call.output)):
            self._products.append((found, flops, call.output.numel() > 1))

    def where_not_finite(self, results: set[int]) -> str | None:
        """-inf is ignored, since masks use it."""
        left = [found for key in results for found in self._written[key].values()]
        for place, ranges in (
            ("a tensor that the step leaves behind", left),
            ("the result of one of its products", [found for found, _, _ in self._products]),
        ):
            for _, highest in ranges:
                if not float(highest) < math.inf:
                    return f"{place} holds {_name_of(float(highest))}"
        return None

    @property
    def are_products_constant(self) -> bool:
        """Whether most FLOPs went into results whose elements are all equal."""
        products = self._products
        constant = sum(n for (low, high), n, has_many in products if has_many and low == high)
        return constant > _CONSTANT_SHARE * sum(flops for _, flops, _ in products)


def what_is_not_finite(returned: object) -> str | None:
    """Checks a step's result. -inf among other values is ignored, since masks use it."""
    for value in values_in(returned):
        if is_other_array(value) and not isinstance(value, numpy.ndarray):
            with suppress(BufferError, RuntimeError, TypeError):  # a dtype that torch lacks
                value = from_dlpack(value)
        if isinstance(value, numpy.ndarray) and value.dtype.kind in "fc" and value.size:
            numbers = [value.max() if value.dtype.kind == "f" else abs(value).max()]
        elif isinstance(value, torch.Tensor):
            numbers = [float(highest) for highest in (_range_of(value) or ())[1:]]
        else:
            numbers = [value] if isinstance(value, float | complex | numpy.inexact) else []
        for number in numbers:
            if not cmath.isfinite(number):
                return f"the step's result holds {_name_of(number)}"
    return None


def is_other_array(value: object) -> bool:
    """Whether it is an array of another library than torch, such as NumPy, CuPy or JAX."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, torch.Tensor)


def _name_of(number: complex) -> str:
    return "NaN" if cmath.isnan(number) else "inf"


def _range_of(tensor: torch.Tensor) -> _Range | None:
    """Returns the minimum and the maximum, which are both NaN if any value is."""
    if tensor.is_meta or tensor.is_nested or tensor.is_mkldnn or is_implicit_zero(tensor):
        return None
    tensor = sparse_parts(tensor.detach())[0] if is_sparse(tensor) else tensor.detach()
    if tensor.is_complex():
        tensor = torch.view_as_real(tensor.resolve_conj())
    elif tensor.dtype in _WIDENED:
        tensor = tensor.to(torch.bfloat16)
    if tensor.dtype not in _COMPARABLE or not tensor.numel():
        return None
    return tensor.amin(), tensor.amax()
