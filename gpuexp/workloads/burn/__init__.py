"""One product over and over, each result compared with the first bit for bit."""

from dataclasses import dataclass

from gpuexp.workloads.gemm import Gemm


@dataclass(kw_only=True)
class Burn(Gemm):
    """It has the keys of gemm."""
