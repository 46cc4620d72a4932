"""A problem in KernelBench's form, and a candidate for it."""

PROBLEM = """
    import torch

    rows, width = 4, 8
    shape = (rows, width)

    class Model(torch.nn.Module):
        def __init__(self, width):
            super().__init__()
            self.linear = torch.nn.Linear(width, width)

        def forward(self, x):
            return self.linear(x).relu()

    def get_inputs():
        return [torch.rand(shape)]

    def get_init_inputs():
        return [width]
"""

CANDIDATE = """
    import torch

    FACTOR = 1

    class ModelNew(torch.nn.Module):
        def __init__(self, width, block=1):
            super().__init__()
            self.matrix = torch.nn.Parameter(torch.zeros(width, width))
            self.offset = torch.nn.Parameter(torch.zeros(width))
            self.one = block / block

        def forward(self, x, chunks=1):
            one = self.one * chunks / chunks * FACTOR / FACTOR
            return (x @ self.matrix.T + self.offset).clamp(min=0) * one
"""
