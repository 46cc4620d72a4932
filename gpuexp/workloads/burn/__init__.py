"""One product over and over, each result compared with the first bit for bit."""

from gpuexp.workloads.gemm import Gemm


class Burn(Gemm):
    """It has the keys of gemm."""
