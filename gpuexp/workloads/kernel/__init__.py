"""A user's kernel against its reference."""

from gpuexp.workloads.kernel.workload import Kernel

__all__ = ["Kernel"]
