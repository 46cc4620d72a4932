"""The transpose of a square matrix. A plain copy moves as many bytes, and so is its ceiling."""

import torch

size = 8192
transposes = True


def reference(x):
    return x.T.contiguous() if transposes else x.clone()


def make_inputs(device, dtype):
    return (torch.randn(size, size, device=device, dtype=dtype),)
