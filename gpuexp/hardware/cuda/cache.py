"""Evicts a step's data from the device's last cache."""

from collections.abc import Callable

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.host import system

# Caches are not strictly least-recently-used, so one cache's worth would leave some lines behind.
_GPU_CACHES_TO_WRITE = 4
_CPU_CACHES_TO_WRITE = 2


def make_cache_flush(device: torch.device) -> Callable[[], object]:
    """Returns a function that evicts a step's data from the device's last-level cache."""
    if device.type == "cuda":
        size_bytes = _GPU_CACHES_TO_WRITE * torch.cuda.get_device_properties(device).L2_cache_size
        return torch.empty(size_bytes // 4, dtype=torch.int32, device=device).zero_
    cache_bytes = system.last_level_cache_bytes()
    if cache_bytes is None:
        raise UnsupportedError("This host does not report its caches. Use policy.cache=hot.")
    buffer = torch.zeros(_CPU_CACHES_TO_WRITE * cache_bytes // 4, dtype=torch.int32)
    # A plain fill may use stores that bypass a CPU's cache.
    return lambda: buffer.add_(1)
