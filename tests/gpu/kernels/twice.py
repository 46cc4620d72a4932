import torch


def reference(x):
    return 2 * x


def make_inputs(device, dtype, count=64 * 1001):
    return (torch.randn(count, device=device, dtype=dtype),)
