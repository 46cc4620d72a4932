"""The product of two row-major matrices. The tiled kernels need sizes that 128 divides."""

import torch

size = 4096
m, n, k = size, size, size


def reference(a, b):
    return a @ b


def make_inputs(device, dtype):
    a = torch.randn(m, k, device=device, dtype=dtype)
    return a, torch.randn(k, n, device=device, dtype=dtype)
