"""Prepares a device's memory for timing: flushes its cache, and waits for freed memory."""

import time
from collections import Counter
from collections.abc import Callable
from functools import cache

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import describe_device
from gpuexp.hardware.host import system
from gpuexp.hardware.peaks import peak_bandwidth_gb_s

# Caches are not strictly least-recently-used, so one cache's worth would leave some lines behind.
_GPU_CACHES_TO_WRITE = 4
_CPU_CACHES_TO_WRITE = 2

# An H100 clears memory at 13% of its peak bandwidth. This lower share allows for other cards.
_CLEARING_SHARE = 0.07
_UNKNOWN_PEAK_GB_S = 300
# This is global because points that share a process also wait for each other's freed memory.
_waited_for_bytes: Counter[torch.device] = Counter()
_described = cache(describe_device)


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


def wait_for_freed_memory(device: torch.device) -> None:
    """Waits while the driver clears what torch has freed, since clearing takes bandwidth."""
    if device.type != "cuda":
        return
    freed_bytes = torch.cuda.memory_stats(device).get("reserved_bytes.all.freed", 0)
    earlier_bytes, _waited_for_bytes[device] = _waited_for_bytes[device], freed_bytes
    if freed_bytes < earlier_bytes:  # the user's code has reset torch's counters
        earlier_bytes = 0
    if freed_bytes > earlier_bytes:
        card = _described(device)
        peak_gb_s = peak_bandwidth_gb_s(card, {}) or _UNKNOWN_PEAK_GB_S
        to_clear_bytes = min(freed_bytes - earlier_bytes, card["memory_bytes"])
        time.sleep(to_clear_bytes / (_CLEARING_SHARE * peak_gb_s * 1e9))
