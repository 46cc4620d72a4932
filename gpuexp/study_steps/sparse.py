"""A linear layer of which two in every four weights are zero. For the study sparsity."""

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.base import Shape, Step


def make(device: torch.device, dtype: torch.dtype, shape: Shape, sparse: bool) -> Step:
    if sparse and (device.type != "cuda" or torch.cuda.get_device_capability(device) < (8, 0)):
        raise UnsupportedError("A 2:4 product needs a GPU of compute capability 8.0 or more.")
    x = torch.randn(shape.m, shape.k, device=device, dtype=dtype)
    fours = torch.randn(shape.n, shape.k // 4, 4, device=device, dtype=dtype)
    dense = fours.scatter(2, fours.abs().argsort()[..., :2], 0).flatten(1)
    weights = torch.sparse.to_sparse_semi_structured(dense) if sparse else dense

    def run() -> torch.Tensor:
        return torch.nn.functional.linear(x, weights)

    def check() -> float:
        expected = x.double() @ dense.double().T
        return float((run() - expected).norm() / expected.norm())

    return Step(run, check=check, tolerance=8 * torch.finfo(dtype).eps)
