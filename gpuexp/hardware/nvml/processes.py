"""Counts the processes that compete for a GPU. An idle desktop that has it open does not count."""

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import psutil

from gpuexp.hardware.nvml.bindings import MissingBindingError, as_text, nvml

# Parts of a desktop that open a compute context too, such as to encode or decode video.
_DESKTOP_PROGRAMS = re.compile(
    r"X|Xorg|Xwayland|gnome-shell|gnome-remote-desktop-daemon|mutter.*|kwin.*|plasmashell|krdpserver"
    r"|cinnamon|cosmic-.*|Hyprland|sway|weston|xdg-desktop-portal.*|nautilus|ptyxis"
    r"|snapd-desktop-integration|chrome|chromium|firefox(-bin|-esr)?"
)
# Redrawing a desktop takes a few percent of a GPU. A game or a renderer takes far more.
_BUSY_PERCENT = 10
_RECENT_S = 1.0
_HELPERS = ("gpuexp.monitors.poller", "gpuexp.disturbances.process")


class Children:
    """The processes that the measuring process has started, which count as part of its step."""

    def __init__(self, measuring_pid: int) -> None:
        self._measuring = psutil.Process(measuring_pid)
        # NVML may still list one that has just ended.
        self._seen: set[int] = set()

    def count_on(self, compute_pids: Sequence[int]) -> int:
        """How many of the compute processes that NVML lists are among these children."""
        if len(compute_pids) < 2:
            return 0
        children = self.alive()
        self._seen.update(child.pid for child in children)
        if self._measuring.pid in compute_pids:
            return sum(pid in self._seen for pid in compute_pids)
        # NVML's pids come from another PID namespace, so they cannot be matched.
        return min(sum(map(has_cuda_context, children)), len(compute_pids) - 1)

    def alive(self) -> list[psutil.Process]:
        return [one for one in self._measuring.children(recursive=True) if not _is_helper(one)]


def _is_helper(process: psutil.Process) -> bool:
    """Whether it is gpuexp's poller or a disturbance, which are not part of the step."""
    with suppress(psutil.Error):
        return any(word in _HELPERS for word in process.cmdline())
    return False


def has_cuda_context(process: psutil.Process) -> bool:
    with suppress(OSError):
        return b"/dev/nvidia-uvm" in Path(f"/proc/{process.pid}/maps").read_bytes()
    return False


def compute_pids(handle: Any) -> list[int]:
    return [process.pid for process in nvml.nvmlDeviceGetComputeRunningProcesses(handle)]


def count_competitors(handle: Any, children: Children | None = None) -> int | None:
    """Counts the other compute processes, and the graphics or desktop processes that are busy.

    The measuring process is subtracted instead of matched, since NVML's pids may come from another
    PID namespace. Returns None if NVML lists no process at all.
    """
    if not (compute := compute_pids(handle)):
        return None
    return count_beside(handle, compute, 1 + (children.count_on(compute) if children else 0))


def count_beside(handle: Any, compute: Sequence[int], own: int) -> int:
    """The competitors, given that `own` of these compute processes are the point's."""
    of_desktop = set(filter(_is_desktop_program, compute)) if len(compute) > own else set()
    workers = [pid for pid in compute if pid not in of_desktop]
    drawing = (of_desktop | _graphics_pids(handle)) - set(workers)
    return max(0, len(workers) - own) + (_count_busy(handle, drawing) if drawing else 0)


def _graphics_pids(handle: Any) -> set[int]:
    with suppress(nvml.NVMLError_NotSupported):
        return {process.pid for process in nvml.nvmlDeviceGetGraphicsRunningProcesses(handle)}
    return set()


def _is_desktop_program(pid: int) -> bool:
    with suppress(nvml.NVMLError, MissingBindingError):  # a container lacks the host's processes
        program = as_text(nvml.nvmlSystemGetProcessName(pid)).partition(" ")[0]
        return bool(_DESKTOP_PROGRAMS.fullmatch(program.rpartition("/")[2]))
    return False


def _count_busy(handle: Any, pids: Iterable[int]) -> int:
    percents, since_us = defaultdict(list), int((time.time() - _RECENT_S) * 1e6)
    with suppress(nvml.NVMLError, MissingBindingError):  # no process ran, or the card does not tell
        for sample in nvml.nvmlDeviceGetProcessUtilization(handle, since_us):
            percents[sample.pid].append(sample.smUtil)
    return sum(fmean(percents[pid]) >= _BUSY_PERCENT for pid in pids if pid in percents)
