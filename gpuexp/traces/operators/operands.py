"""The arguments of an operator call, as far as the profiler recorded them."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from gpuexp.traces.host import Description
from gpuexp.traces.names import element_bytes

Shape = tuple[int, ...]
# Identifies equal calls: the operator's name, its tensors' shapes, and the first's element size.
Signature = tuple[str, tuple[Shape, ...], int | None]
_DTYPES = {
    "double": "fp64",
    "float": "fp32",
    "c10::Half": "fp16",
    "c10::BFloat16": "bf16",
    "c10::Float8_e4m3fn": "fp8",
    "c10::Float8_e5m2": "fp8",
    "signed char": "int8",
    "long int": "int64",
    "int": "int32",
}


@dataclass(frozen=True)
class Operand:
    # Empty unless it is a tensor with at least one dimension.
    shape: Shape
    dtype: str
    # None if it is not one tensor, or if its shape was not recorded.
    element_bytes: int | None
    strides: Shape
    # Only for a number, a flag or a list of them.
    value: Any

    @property
    def elements(self) -> int:
        return math.prod(self.shape)

    @property
    def size_bytes(self) -> int:
        """A broadcast dimension, whose stride is 0, takes no memory."""
        pairs = zip_longest(self.shape, self.strides[: len(self.shape)])
        return math.prod(size for size, stride in pairs if stride != 0) * (self.element_bytes or 0)


@lru_cache(maxsize=65536)
def operands_of(call: Description) -> tuple[Operand, ...]:
    lists = [_decoded(text) for text in (call.dims, call.types, call.strides, call.values)]
    return tuple(
        Operand(
            shape := _whole_numbers(dims),
            _DTYPES.get(str(dtype), str(dtype)),
            element_bytes(str(dtype)) if list(shape) == dims else None,
            _whole_numbers(strides),
            _decoded(value.lower()) if isinstance(value, str) else None,
        )
        for dims, dtype, strides, value in zip_longest(
            *(x if type(x) is list else () for x in lists)
        )
    )


def _decoded(text: bytes | str) -> Any:
    try:
        return json.loads(text)  # not msgspec, which a measured program's Python may lack
    except ValueError:  # it was not recorded
        return None


def _whole_numbers(value: object) -> Shape:
    numbers = tuple(value) if isinstance(value, list) and len(value) <= 16 else ()
    return numbers if all(type(n) is int and 0 <= n < 2**53 for n in numbers) else ()


@lru_cache(maxsize=65536)
def tensors_of(call: Description) -> tuple[Operand, ...]:
    return tuple(operand for operand in operands_of(call) if operand.shape)


def signatures(
    name: str, shapes: Sequence[Shape], listed: Sequence[Shape], first_bytes: int | None
) -> tuple[Signature, ...]:
    """One with the shapes in its tensor lists and one without, as the profiler omits long lists."""
    name = name.removesuffix("_")  # autograd adds in place only without a dispatch mode
    brief = name, tuple(shapes), first_bytes
    return ((name, (*shapes, (), *listed), first_bytes), brief) if listed else (brief,)


@lru_cache(maxsize=65536)
def signatures_of(call: Description) -> tuple[Signature, ...]:
    tensors, dims = tensors_of(call), _decoded(call.dims)
    lists = (one for one in (dims if type(dims) is list else ()) if type(one) is list)
    listed = [_whole_numbers(part) for one in lists for part in one if type(part) is list]
    first_bytes = tensors[0].element_bytes if tensors else None
    return signatures(call.name, [tensor.shape for tensor in tensors], listed, first_bytes)


@lru_cache(maxsize=65536)
def shapes_text(call: Description) -> str:
    """As in 'bf16 1024×768, 768×3072'."""
    if not (tensors := tensors_of(call)):
        return ""
    shapes = ["×".join(map(str, tensor.shape)) for tensor in tensors]
    return f"{tensors[0].dtype} {', '.join(shapes[:4])}{', …' if shapes[4:] else ''}"
