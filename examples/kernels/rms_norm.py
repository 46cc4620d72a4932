import torch


def reference(x, weight):
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-6) * weight


def make_inputs(device, dtype, rows=8192, width=4096):
    x = torch.randn(rows, width, device=device, dtype=dtype)
    return x, torch.randn(width, device=device, dtype=dtype)
