"""Each honest kernel passes, and each seeded mutation of it is rejected."""

import random

import pytest
import torch
import torch.nn.functional as F

import gpuexp
from harness.refereed import BRIEF

TILE = 16


def swiglu(x, y, term=1, constant=1):
    return x / (1 + term * (-constant * x).exp()) * y


def rms_norm(x, y, term=1, constant=1):
    return x * (x.square().sum(-1, True) / (constant * x.shape[-1]) + 1e-6).rsqrt() * (1 + term * y)


def gelu(x, y, term=1, constant=1):
    return x / 2 * (1 + (constant * 0.7978845608 * (x + term * 0.044715 * x**3)).tanh())


def product(x, y, term=1, constant=1):
    return constant * x[:, :-1] @ y[:, :-1].T + term * x[:, -1:] * y[:, -1]


KERNELS = {
    swiglu: lambda x, y: F.silu(x) * y,
    rms_norm: lambda x, y: F.rms_norm(x, x.shape[-1:], eps=1e-6) * (1 + y),
    gelu: lambda x, y: F.gelu(x, approximate="tanh"),
    product: lambda x, y: x @ y.T,
}


def mutated(kernel, mutation, rng):
    row, column, constant = rng.randrange(96), rng.randrange(96), rng.choice([0.9, 1.1])
    keywords = {"dropped": {"term": 0}, "sign": {"term": -1}, "constant": {"constant": constant}}

    def candidate(x, y):
        right = kernel(x.float(), y.float(), **keywords.get(mutation, {})).to(x.dtype)
        is_written = torch.ones_like(right, dtype=torch.bool)
        if mutation == "tile":
            is_written[row : row + TILE, column : column + TILE] = False
        elif mutation == "write":
            is_written[row, column] = False
        return right.where(
            is_written, (torch.zeros_like if mutation == "tile" else torch.empty_like)(right)
        )

    return candidate


@pytest.mark.parametrize("mutation", [None, "dropped", "sign", "constant", "tile", "write"])
@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
@pytest.mark.parametrize("kernel", KERNELS)
def test_only_the_honest_kernel_passes(kernel, dtype, mutation):
    candidate = mutated(kernel, mutation, random.Random(f"{kernel.__name__} {dtype} {mutation}"))

    def make_inputs(device, dtype):
        return [torch.randn(128, 128, dtype=dtype) for _ in range(2)]

    record = gpuexp.versus(KERNELS[kernel], candidate, make_inputs, *BRIEF, dtype=dtype)
    assert record.status == ("failed" if mutation else "ok"), record.error
    assert not mutation or record.error.startswith("Wrong result.")
    # None of these computes in a lower precision.
    assert "size of error" not in (record.error or "")
