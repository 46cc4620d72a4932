"""A problem in KernelBench's form, for the CUDA and Triton candidates beside it."""

import torch

length = 2**22 + 3


class Model(torch.nn.Module):
    def forward(self, x):
        return 2 * x


def get_inputs():
    return [torch.rand(length)]


def get_init_inputs():
    return []
