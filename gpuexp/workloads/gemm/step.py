"""Builds the step of workload=gemm."""

import math
from collections.abc import Callable
from functools import partial

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.hardware.cuda.global_state import measure_float32_mode
from gpuexp.hardware.cuda.private_torch import int8_mm, scaled_mm
from gpuexp.workloads.base import Arithmetic, Context, Shape, Step, resolved_shape
from gpuexp.workloads.gemm import Gemm
from gpuexp.workloads.gemm.check import check_product, scratch_bytes
from gpuexp.workloads.inputs import Normal

_OUTPUT_DTYPES = {"fp8": torch.bfloat16, "int8": torch.int32}
_MIN_CAPABILITY = {"fp8": (8, 9), "int8": (7, 5)}


def build(keys: Gemm, context: Context) -> Step:
    shape, name = context.shape(), context.dtype_name
    layout_a = "row" if keys.layout_a == "auto" else keys.layout_a
    fast_layout_b = "col" if name in ("fp8", "int8") else "row"
    layout_b = fast_layout_b if keys.layout_b == "auto" else keys.layout_b
    if context.on_gpu:
        capability = torch.cuda.get_device_capability(context.device)
        require_gpu_support(name, shape, (layout_a, layout_b), capability)

    output_dtype = _OUTPUT_DTYPES.get(name, context.dtype)
    if name == "fp8" and keys.fp8_output:
        output_dtype = context.dtype
    output_bytes = shape.batch * shape.m * shape.n * output_dtype.itemsize
    input_bytes = shape.batch * (shape.m + shape.n) * shape.k * context.dtype.itemsize
    size_bytes = input_bytes + output_bytes
    extra_bytes = scratch_bytes(shape)
    if keys.refill_output:
        extra_bytes += output_bytes
    require_memory(context.device, size_bytes + extra_bytes)
    a = _operand(context, shape.batch, shape.m, shape.k, layout_a)
    b = _operand(context, shape.batch, shape.k, shape.n, layout_b)
    c = torch.empty(shape.batch, shape.m, shape.n, dtype=output_dtype, device=context.device)
    # An element that is never written must fail the check.
    c.fill_(math.nan if c.is_floating_point() else torch.iinfo(c.dtype).min)
    multiply = _multiplication(keys, name, a, b, c)

    def product() -> torch.Tensor:
        multiply()
        return c

    def observe() -> Arithmetic:
        if context.dtype == torch.float32:
            return Arithmetic(measure_float32_mode(a, b, product))
        return Arithmetic(name)

    return Step(
        multiply,
        flops=2 * shape.batch * shape.m * shape.n * shape.k,
        bytes=size_bytes,
        prepare=_refill(c) if keys.refill_output else None,
        check=partial(check_product, a, b, c, factor=_output_scale(a, c)),
        observe=observe,
        resolved={
            **resolved_shape(shape),
            "workload.layout_a": layout_a,
            "workload.layout_b": layout_b,
        },
        buffers=[a, b, c],
    )


def _multiplication(
    keys: Gemm, dtype_name: str, a: torch.Tensor, b: torch.Tensor, c: torch.Tensor
) -> Callable[[], object]:
    multiply: Callable[..., object] = torch.mm
    if dtype_name == "int8":
        multiply = int8_mm
    elif dtype_name == "fp8":
        one = torch.ones((), device=a.device)
        multiply = partial(
            scaled_mm,
            scale_a=one * _output_scale(a, c),
            scale_b=one,
            out_dtype=c.dtype,
            use_fast_accum=keys.fp8_fast_accum,
        )
    elif len(c) > 1:
        return partial(torch.bmm, a, b, out=c)
    calls = [partial(multiply, a[i], b[i], out=c[i]) for i in range(len(c))]
    # torch has no batched 8-bit product.
    return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]


def _output_scale(a: torch.Tensor, c: torch.Tensor) -> float:
    """A factor that keeps a sum of k terms within an fp8 output, whose largest value is 448."""
    return 2.0 ** -math.ceil(math.log2(a.shape[-1]) / 2) if c.element_size() == 1 else 1.0


def _refill(output: torch.Tensor) -> Callable[[], object]:
    """Returns a prepare that overwrites the output with random values."""
    values = torch.empty_like(output)
    if values.is_floating_point():
        Normal().fill(values)
    else:
        values.random_()
    return partial(output.copy_, values)


def _operand(context: Context, batch: int, rows: int, columns: int, layout: str) -> torch.Tensor:
    if layout == "row":
        return context.input(batch, rows, columns)
    return context.input(batch, columns, rows).mT


def require_gpu_support(
    dtype: str, shape: Shape, layouts: tuple[str, str], capability: tuple[int, int]
) -> None:
    needed = _MIN_CAPABILITY.get(dtype, (0, 0))
    if capability < needed:
        raise UnsupportedError(
            f"{dtype} products need compute capability {needed[0]}.{needed[1]}, "
            f"and this GPU has {capability[0]}.{capability[1]}."
        )
    if dtype == "fp8" and layouts != ("row", "col"):
        raise UnsupportedError("fp8 products need workload.layout_a=row workload.layout_b=col.")
    if dtype == "fp8" and (shape.k % 16 or shape.n % 16):
        raise UnsupportedError("fp8 products need shape.k and shape.n divisible by 16.")
    if dtype == "int8" and (shape.m <= 16 or shape.k % 8 or shape.n % 8):
        raise UnsupportedError(
            "int8 products need shape.m above 16, and shape.k and shape.n divisible by 8."
        )
