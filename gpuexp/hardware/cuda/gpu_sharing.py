"""Sees whether another process takes turns on a GPU, without asking NVML."""

import torch

from gpuexp.hardware.cuda.kernels import Kernel

_WATCH_S = 0.3
# Switching to another context and back takes longer than this.
_MIN_GAP_S = 5e-5
# A single gap proves nothing: it may be a change of the card's clocks.
_MIN_GAPS = 2


def gpu_taken_share(device: torch.device) -> float:
    """The share of the GPU's time that other processes take, measured without NVML.

    A kernel reads the GPU's clock in a loop, and adds up the gaps in which it did not run.
    """
    counters = torch.zeros(3, dtype=torch.int64, device=device)
    watch = Kernel("gpuexp_watch", device)
    watch(counters.data_ptr(), round(_WATCH_S * 1e9), round(_MIN_GAP_S * 1e9))
    gaps, taken_ns, watched_ns = counters.tolist()
    return float(taken_ns / watched_ns) if gaps >= _MIN_GAPS else 0.0
