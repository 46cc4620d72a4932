"""A problem: one matrix product."""

import torch

reference = torch.matmul


def make_inputs(device, dtype, size=4096):
    return [torch.randn(size, size, device=device, dtype=dtype) for _ in range(2)]
