"""The FLOP formulas for matmuls, convolutions and attention. A multiply-add is two FLOPs.

They need only shapes, so they serve both for calls in a trace and for live calls in `counting`.
"""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Protocol

from gpuexp.traces.host import Description
from gpuexp.traces.operators.operands import Operand, operands_of

# By aten operator: the position of the first factor among its arguments. The second follows it.
MATMULS = {
    **dict.fromkeys(("mm", "bmm", "mv", "dot", "vdot", "_int_mm"), 0),
    **dict.fromkeys(("_scaled_mm", "_scaled_mm_v2"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addmv", "_addmm_activation"), 1),
}
# The back ends of scaled_dot_product_attention: the position of is_causal, forward and backward.
SDPA_BACK_ENDS = {
    "_scaled_dot_product_flash_attention": (4, 11),
    "_scaled_dot_product_flash_attention_for_cpu": (4, 7),
    "_scaled_dot_product_efficient_attention": (6, 11),
    "_scaled_dot_product_cudnn_attention": (6, 14),
}


class Tensor(Protocol):
    """A torch tensor, or an operand from a trace."""

    @property
    def shape(self) -> Sequence[int]: ...
    @property
    def dtype(self) -> object: ...


@dataclass(frozen=True)
class Work:
    flops: float | None = None
    bytes: float | None = None
    # The precision in which its products ran.
    dtype: str | None = None


def flops_of(multiplications: int, factor: Tensor) -> int:
    """A complex multiplication takes four real ones, and an fp4 element packs two values."""
    dtype = str(factor.dtype).lower()
    return multiplications * (8 if "complex" in dtype else 4 if "float4" in dtype else 2)


def columns(factor: Tensor) -> int:
    return factor.shape[-1] if len(factor.shape) > 1 else 1


def matmul_flops(a: Tensor, b: Tensor) -> int:
    return flops_of(math.prod(a.shape) * columns(b), a)


def convolution_flops(weight: Tensor, covered_shape: Sequence[int]) -> int:
    """Each weight is used once at each position of the output, or of the input if transposed."""
    positions = covered_shape[0] * math.prod(covered_shape[2:])
    return flops_of(math.prod(weight.shape) * positions, weight)


@dataclass(frozen=True)
class Attention:
    """Attention is two products over the query-key pairs that its mask leaves visible."""

    # Both are summed over sequences and heads.
    visible_pairs: int
    all_pairs: int
    key_width: int
    value_width: int

    @classmethod
    def of(cls, query: Tensor, key: Tensor, value: Tensor, causal_shift: int | None) -> "Attention":
        """For shapes that end in (tokens, width). Query i sees keys up to i + `causal_shift`."""
        queries, keys = query.shape[-2], key.shape[-2]
        # Grouped queries share their keys and values, which saves bytes but no FLOPs.
        sizes = zip_longest(query.shape[-3::-1], key.shape[-3::-1], fillvalue=1)
        heads = math.prod(map(max, sizes))
        visible = pairs_up_to(queries, keys, causal_shift)
        return cls(heads * visible, heads * queries * keys, query.shape[-1], value.shape[-1])

    def flops_per_pair(self, needs_gradient: Sequence[bool] | None) -> int:
        """Forward if None. Otherwise backward, without what the kernel recomputes."""
        if needs_gradient is None:
            return 2 * (self.key_width + self.value_width)
        query, key, value = needs_gradient
        return 2 * ((query + key) * self.key_width + ((query or key) + value) * self.value_width)


def pairs_up_to(queries: int, keys: int, shift: int | None) -> int:
    """The number of pairs of a query i and a key j with j <= i + shift. None means all pairs."""

    def from_key(first: int, shift: int) -> int:
        reach = shift + 1 - first
        return math.comb(max(reach + queries, 0), 2) - math.comb(max(reach, 0), 2)

    return queries * keys if shift is None else from_key(0, shift) - from_key(keys, shift)


def causal_shift_of(back_end: str, query: Tensor, key: Tensor) -> int:
    """FlashAttention on a GPU aligns the last query with the last key. Others align the first."""
    return key.shape[-2] - query.shape[-2] if "flash" in back_end and "cpu" not in back_end else 0


def _matmul(first: int, operands: Sequence[Operand]) -> Work:
    a, b = operands[first : first + 2]
    *rows, _ = a.shape
    result_bytes = math.prod(rows) * columns(b) * (a.element_bytes or 0)
    read_bytes = sum(operand.size_bytes for operand in operands[: first + 2]) if result_bytes else 0
    # The trace does not record the dtype of the result of 8-bit factors.
    moved_bytes = read_bytes + result_bytes if (a.element_bytes or 0) > 1 else None
    return Work(matmul_flops(a, b), moved_bytes, a.dtype)


def _convolution(operands: Sequence[Operand]) -> Work:
    data, weight, _ = operands[:3]
    stride, padding, dilation, is_transposed = (operand.value for operand in operands[3:7])
    if is_transposed:
        return Work(convolution_flops(weight, data.shape), None, data.dtype)
    shape = [data.shape[0], weight.shape[0]]
    for axis, (size, kernel) in enumerate(zip(data.shape[2:], weight.shape[2:], strict=True)):
        step, pad, spread = (values[axis % len(values)] for values in (stride, padding, dilation))
        shape.append((size + 2 * pad - spread * (kernel - 1) - 1) // step + 1)
    result_bytes = math.prod(shape) * (data.element_bytes or 0)
    moved_bytes = data.size_bytes + weight.size_bytes + result_bytes if all(shape) else 0
    return Work(convolution_flops(weight, shape), moved_bytes, data.dtype)


def _convolution_backward(operands: Sequence[Operand]) -> Work:
    gradient, data, weight = operands[:3]
    of_data, of_weight, _ = operands[10].value
    flops = convolution_flops(weight, (data if operands[7].value else gradient).shape)
    gradients = of_data + of_weight
    moved_bytes = gradient.size_bytes + gradients * (data.size_bytes + weight.size_bytes)
    return Work(gradients * flops, moved_bytes, data.dtype)


def _attention(back_end: str, is_backward: bool, operands: Sequence[Operand]) -> Work:
    """A trace does not have the values of a mask, so only is_causal is taken into account."""
    query, key, value = operands[is_backward : is_backward + 3]
    if not isinstance(is_causal := operands[SDPA_BACK_ENDS[back_end][is_backward]].value, bool):
        return Work()
    shift = causal_shift_of(back_end, query, key) if is_causal else None
    attention = Attention.of(query, key, value, shift)
    flops = attention.visible_pairs * attention.flops_per_pair([True] * 3 if is_backward else None)
    result_bytes = query.size_bytes * value.shape[-1] / query.shape[-1]
    moved_bytes = query.size_bytes + key.size_bytes + value.size_bytes + result_bytes
    return Work(flops, moved_bytes * (1 + is_backward), query.dtype)


_FROM_TRACE: dict[str, Callable[[Sequence[Operand]], Work]] = {
    **{name: partial(_matmul, first) for name, first in MATMULS.items()},
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{name: partial(_attention, name, False) for name in SDPA_BACK_ENDS},
    **{f"{name}_backward": partial(_attention, name, True) for name in SDPA_BACK_ENDS},
}


@lru_cache(maxsize=65536)
def work_by_formula(call: Description) -> Work:
    if formula := _FROM_TRACE.get(call.name.removeprefix("aten::").removesuffix("_")):
        # The profiler records shapes and values only on request, and older releases no values.
        with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
            return formula(operands_of(call))
    return Work()
