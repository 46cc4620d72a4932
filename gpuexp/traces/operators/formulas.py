"""The work of a product, from the shapes in a trace alone."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial

from gpuexp.traces.operators.host import Description
from gpuexp.traces.operators.operands import Operand, operands_of

_Operands = Sequence[Operand]


@dataclass(frozen=True)
class Work:
    flops: float | None = None
    bytes: float | None = None
    # What the products ran as.
    dtype: str | None = None


# By operator: the position of its first factor. The second follows it.
FIRST_FACTOR = {
    **dict.fromkeys(("mm", "bmm", "mv", "_int_mm", "_scaled_mm", "_scaled_mm_v2"), 0),
    **dict.fromkeys(("addmm", "baddbmm", "addmv", "_addmm_activation"), 1),
}


def _matmul(first: int, operands: _Operands) -> Work:
    a, b = operands[first : first + 2]
    *rows, _ = a.shape
    columns = b.shape[-1] if len(b.shape) > 1 else 1
    result_bytes = math.prod(rows) * columns * (a.element_bytes or 0)
    read_bytes = sum(operand.size_bytes for operand in operands[: first + 2]) if result_bytes else 0
    # The result of 8-bit factors is wider than they are, by an amount that is not recorded.
    is_result_known = (a.element_bytes or 0) > 1
    return Work(
        2 * a.elements * columns, read_bytes + result_bytes if is_result_known else None, a.dtype
    )


def _convolution(operands: _Operands) -> Work:
    data, weight, _ = operands[:3]
    stride, padding, dilation, is_transposed = (operand.value for operand in operands[3:7])
    if is_transposed:
        return Work(2 * data.elements * math.prod(weight.shape[1:]), None, data.dtype)
    places = data.shape[0]
    for axis, (size, kernel) in enumerate(zip(data.shape[2:], weight.shape[2:], strict=True)):
        step, pad, spread = (values[axis % len(values)] for values in (stride, padding, dilation))
        places *= (size + 2 * pad - spread * (kernel - 1) - 1) // step + 1
    result_bytes = places * weight.shape[0] * (data.element_bytes or 0)
    moved_bytes = data.size_bytes + weight.size_bytes + result_bytes if places else 0
    return Work(2 * places * weight.elements, moved_bytes, data.dtype)


def _convolution_backward(operands: _Operands) -> Work:
    gradient, data, weight = operands[:3]
    of_data, of_weight, _ = operands[10].value
    places = (data if operands[7].value else gradient).elements // weight.shape[0]
    moved_bytes = gradient.size_bytes + (of_data + of_weight) * (
        data.size_bytes + weight.size_bytes
    )
    return Work(2 * places * weight.elements * (of_data + of_weight), moved_bytes, data.dtype)


def _attention(is_backward: bool, causal_at: int, operands: _Operands) -> Work:
    """As docs/reference/counting.md counts it, but a mask's values are not in the trace."""
    query, key, value = operands[is_backward : is_backward + 3]
    queries, keys = query.shape[-2], key.shape[-2]
    pairs: float = queries * keys
    if not isinstance(is_causal := operands[causal_at].value, bool):
        return Work()
    if is_causal:
        if queries != keys:
            return Work()
        pairs = queries * (queries + 1) / 2
    flops = 2 * math.prod(query.shape[:-2]) * pairs * (query.shape[-1] + value.shape[-1])
    result_bytes = query.size_bytes * value.shape[-1] / query.shape[-1]
    moved_bytes = query.size_bytes + key.size_bytes + value.size_bytes + result_bytes
    return Work(flops * (1 + is_backward), moved_bytes * (1 + is_backward), query.dtype)


_FORMULAS: dict[str, Callable[[_Operands], Work]] = {
    **{name: partial(_matmul, first) for name, first in FIRST_FACTOR.items()},
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **{
        f"_scaled_dot_product_{name}{suffix}": partial(_attention, bool(suffix), causal_at)
        for name, places in {
            "flash_attention": (4, 11),
            "flash_attention_for_cpu": (4, 7),
            "efficient_attention": (6, 11),
            "cudnn_attention": (6, 14),
        }.items()
        for suffix, causal_at in zip(("", "_backward"), places, strict=True)
    },
}


@lru_cache(maxsize=65536)
def work_by_formula(call: Description) -> Work:
    if formula := _FORMULAS.get(call.name.removeprefix("aten::").removesuffix("_")):
        # A profiler records shapes and values only on request, and older ones no values.
        with suppress(LookupError, TypeError, ValueError, ZeroDivisionError):
            return formula(operands_of(call))
    return Work()
