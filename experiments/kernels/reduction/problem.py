"""The sum of 32-bit integers. It is exact, in whatever order they are added."""

import torch


def reference(x):
    return x.sum(dtype=torch.int32)


def make_inputs(device, dtype, count=2**22):
    return (torch.randint(-1000, 1000, (count,), device=device, dtype=torch.int32),)
