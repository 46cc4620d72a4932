"""A tiled matrix product in Triton, for square matrices whose size the tiles divide."""

import torch
import triton
import triton.language as tl


@triton.jit
def product_kernel(
    a, b, out, size, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PRECISION: tl.constexpr
):
    # Eight rows of tiles go together, so that they share B in the cache.
    row, column = tl.swizzle2d(tl.program_id(1), tl.program_id(0), size // M, size // N, 8)
    rows, columns, inner = row * M + tl.arange(0, M), column * N + tl.arange(0, N), tl.arange(0, K)
    of_a = a + rows[:, None] * size + inner[None, :]
    of_b = b + inner[:, None] * size + columns[None, :]
    total = tl.zeros((M, N), tl.float32)
    for _ in range(size // K):
        total = tl.dot(tl.load(of_a), tl.load(of_b), total, input_precision=PRECISION)
        of_a, of_b = of_a + K, of_b + K * size
    tl.store(out + rows[:, None] * size + columns[None, :], total)


def product(a, b, m=64, n=64, k=32, warps=4, stages=3, precision="tf32"):
    size, out = len(a), torch.empty_like(a)
    product_kernel[size // n, size // m](
        a, b, out, size, m, n, k, precision, num_warps=warps, num_stages=stages
    )
    return out
