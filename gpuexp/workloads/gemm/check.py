"""Checks a matrix product in time proportional to its operands, not to its arithmetic.

Freivalds' method: for random vectors x, C·x must equal A·(B·x). Computed in float64, that covers
every element of C, and the size of the difference estimates C's relative error.
"""

import math

import torch

from gpuexp.workloads.base import Shape
from gpuexp.workloads.closeness import norm, require_close

_VECTORS = 8
_BLOCK_ELEMENTS = 2**24
_MAX_TOLERANCE = 0.1
_FP8_HINT = (
    " Fast fp8 accumulation drops the low bits of long sums of one sign."
    " Try workload.fp8_fast_accum=false."
)


def scratch_bytes(shape: Shape) -> int:
    """An upper bound on what the check allocates."""
    vectors = min(_VECTORS, shape.m, shape.n, shape.k)
    largest = shape.batch * max(shape.m * shape.k, shape.k * shape.n, shape.m * shape.n)
    projections = shape.batch * vectors * (3 * shape.m + shape.n + shape.k)
    return 8 * (2 * min(largest, _BLOCK_ELEMENTS) + projections)


def check_product(a: torch.Tensor, b: torch.Tensor, c: torch.Tensor, *, factor: float = 1) -> float:
    """The relative error of c = factor·a·b, all three batched."""
    (batch, m, k), n = a.shape, b.shape[2]
    vectors = min(_VECTORS, m, n, k)
    generator = torch.Generator().manual_seed(0)
    x = torch.randn(batch, n, vectors, dtype=torch.float64, generator=generator)
    x = x.mul_(1024).round_().to(c.device)  # whole numbers keep an integer product's check exact
    bx, b_norm = _project(b, x)
    expected, a_norm = _project(a, bx)
    error, expected_norm = norm(_project(c, x)[0].div_(factor).sub_(expected)), norm(expected)

    # A small product can cancel to nearly nothing, so judge it by the size of its terms too.
    typical_norm = a_norm * b_norm / math.sqrt(k * batch) * norm(x) / math.sqrt(n * batch)
    scale = max(expected_norm, typical_norm)
    hint = _FP8_HINT if a.dtype == torch.float8_e4m3fn else ""
    require_close("The product", error, scale, _tolerance(a.dtype, c.dtype, k), hint)
    return error / (expected_norm or scale) if error else 0.0


def _project(matrices: torch.Tensor, x: torch.Tensor) -> tuple[torch.Tensor, float]:
    """matrices·x and the norm of matrices, converting only a block at a time to float64."""
    batch, rows, columns = matrices.shape
    block_columns = min(columns, _BLOCK_ELEMENTS)
    block_rows = min(rows, _BLOCK_ELEMENTS // block_columns)
    block_batch = _BLOCK_ELEMENTS // (block_rows * block_columns)
    result, total = x.new_zeros(batch, rows, x.shape[2]), 0.0
    for batch_slice in _slices(batch, block_batch):
        for row_slice in _slices(rows, block_rows):
            for column_slice in _slices(columns, block_columns):
                block = matrices[batch_slice, row_slice, column_slice].double()
                result[batch_slice, row_slice] += block @ x[batch_slice, column_slice]
                total = math.hypot(total, norm(block))
    return result, total


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _tolerance(input_dtype: torch.dtype, output_dtype: torch.dtype, k: int) -> float:
    if input_dtype in (torch.int8, torch.float64):
        # Integers are exact, so this is the reference's own rounding.
        return 1e-12 + k * 2**-52
    # float32 may have run as TF32. That is a finding, not a wrong result.
    rounding = 2**-10 if input_dtype == torch.float32 else torch.finfo(output_dtype).eps
    accumulator_eps = 2**-24
    if input_dtype == torch.float8_e4m3fn:
        accumulator_eps = 2**-16  # tensor cores keep about 14 bits, adding 32 terms at a time
    elif input_dtype == torch.float16 and torch.backends.cuda.matmul.allow_fp16_accumulation:
        accumulator_eps = 2**-12
    return min(4 * rounding + k * accumulator_eps, _MAX_TOLERANCE)
