"""Builds the step of workload=stream."""

import math
from collections.abc import Callable
from functools import partial

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.workloads.base import Arithmetic, Context, Step
from gpuexp.workloads.closeness import check_rows, chunk_scratch_bytes
from gpuexp.workloads.stream import ARRAYS, Stream

# Several times the last cache of each kind of device.
_GPU_ARRAY_BYTES, _CPU_ARRAY_BYTES = 2**30, 2**27
_SCALAR = 3
# For each op: its operations per element, its call, and its reference.
_OPS: dict[str, tuple[int, Callable[..., object], Callable[..., torch.Tensor]]] = {
    "copy": (0, lambda a, out: out.copy_(a), lambda a: a),
    "scale": (1, partial(torch.mul, other=_SCALAR), lambda a: _SCALAR * a),
    "add": (1, torch.add, lambda a, b: a + b),
    "triad": (2, partial(torch.add, alpha=_SCALAR), lambda a, b: a + _SCALAR * b),
}


def build(keys: Stream, context: Context) -> Step:
    flops_per_element, run, exact = _OPS[keys.op]
    dtype = context.dtype
    if context.dtype_name == "fp8" and keys.op != "copy":
        raise UnsupportedError("torch has no elementwise fp8 arithmetic. Use workload.op=copy.")
    elements = context.size("bytes", _GPU_ARRAY_BYTES, _CPU_ARRAY_BYTES) // dtype.itemsize
    if elements == 0:
        raise UnsupportedError(f"shape.bytes is less than one element of {context.dtype_name}.")
    array_bytes = elements * dtype.itemsize
    moved_bytes = ARRAYS[keys.op] * array_bytes
    require_memory(context.device, moved_bytes + chunk_scratch_bytes(elements))
    inputs = [context.input(elements) for _ in range(ARRAYS[keys.op] - 1)]
    out = torch.empty_like(inputs[0])
    # An element that is never written must fail the check.
    out.fill_(math.nan if out.is_floating_point() else torch.iinfo(dtype).min)
    tolerance = 2 * torch.finfo(dtype).eps if out.is_floating_point() else 0
    reference = partial(_in_int8, exact) if dtype == torch.int8 else exact
    # TF32 exists only in products.
    dtype_ran = "fp32" if dtype == torch.float32 else context.dtype_name
    return Step(
        partial(run, *inputs, out=out),
        flops=flops_per_element * elements or None,
        bytes=moved_bytes,
        check=partial(check_rows, "The result", out, reference, inputs, tolerance),
        observe=lambda: Arithmetic(dtype_ran, has_products=False),
        resolved={"shape.bytes": array_bytes},
        buffers=[*inputs, out],
    )


def _in_int8(reference: Callable[..., torch.Tensor], *operands: torch.Tensor) -> torch.Tensor:
    return (reference(*operands) + 128) % 256 - 128  # it wraps around
