"""Waits while the driver clears memory that was given back, which takes some of the bandwidth."""

import time
from collections import Counter
from functools import cache

import torch

from gpuexp.hardware.cuda.device import describe_device
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import peak_bandwidth_gb_s

# An H100 clears memory at 13% of its peak bandwidth. This lower share allows for other cards.
_CLEARING_SHARE = 0.07
_UNKNOWN_PEAK_GB_S = 300
# Twice the time that an H100 needs to clear all of its memory.
_AFTER_OTHER_PROCESS_S = 0.4
# This is global because points that share a process also wait for each other's freed memory.
_waited_for_bytes: Counter[torch.device] = Counter()
_described = cache(describe_device)


def wait_for_freed_memory(device: torch.device) -> None:
    """Waits while the driver clears what torch has freed, since clearing takes bandwidth."""
    if device.type != "cuda":
        return
    freed_bytes = torch.cuda.memory_stats(device).get("reserved_bytes.all.freed", 0)
    earlier_bytes, _waited_for_bytes[device] = _waited_for_bytes[device], freed_bytes
    if freed_bytes < earlier_bytes:  # the user's code has reset torch's counters
        earlier_bytes = 0
    if freed_bytes > earlier_bytes:
        time.sleep(clearing_time_s(freed_bytes - earlier_bytes, _described(device)))


def clearing_time_s(freed_bytes: int, device: DeviceInfo) -> float:
    """An upper bound on the time that the driver needs to clear this much."""
    peak_gb_s = peak_bandwidth_gb_s(device, {}) or _UNKNOWN_PEAK_GB_S
    return min(freed_bytes, device["memory_bytes"]) / (_CLEARING_SHARE * peak_gb_s * 1e9)


def wait_for_earlier_process(device: torch.device, own_start_s: float) -> None:
    """Waits while the previous point's memory is cleared. Starting CUDA often takes as long."""
    if device.type == "cuda":
        time.sleep(max(0.0, own_start_s + _AFTER_OTHER_PROCESS_S - time.monotonic()))
