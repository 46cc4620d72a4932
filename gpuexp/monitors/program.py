"""Whether a program uses a card, the memory that it holds there, and who else has the card."""

import os
from contextlib import suppress

import psutil

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import nvml
from gpuexp.hardware.nvml.processes import Children, compute_pids, count_beside, has_cuda_context
from gpuexp.hardware.sensors import Read, handle_of
from gpuexp.monitors.base import Gauges, Observation, Sensor, nvml_sensor

# How sure it is that the program uses this card. In a container, NVML's pids are those of the
# host, so a process can only be told by its being new. In some, NVML lists none at all.
UNSEEN, ON_SOME_CARD, IS_NEW, IS_LISTED = range(4)
EVIDENCE, BUSY = "program_evidence", "gpu_busy"
_PERIOD_S = 0.1
_CONTAINER_CLIENTS = ("docker", "podman")


class ProgramMonitor(Gauges):
    metrics = ("gpu_memory_bytes", "other_processes")

    def __init__(self, reads_busy: bool) -> None:
        busy = [nvml_sensor(BUSY, _PERIOD_S)] if reads_busy else []
        self.polled = [Sensor(f"{__name__}.processes", [EVIDENCE, *self.metrics], _PERIOD_S), *busy]

    def _figure(self, observation: Observation, name: str) -> float:
        series, window = observation.readings.whole(name), observation.timeline.window
        if name != "gpu_memory_bytes":  # its peak may be before the timed steps
            series = series.between(window.start_s, window.end_s)
        if not series.values:
            raise UnsupportedError("The program was too brief for NVML to see it.")
        return max(series.values)


def processes(device: DeviceInfo) -> Read:
    handle, children = handle_of(device["uuid"]), Children(os.getppid())
    earlier, seen, uses_a_card = set(compute_pids(handle)), set[int](), False

    def read() -> list[float | str]:
        nonlocal uses_a_card
        tree = children.alive()  # first, since NVML may list a process that then ends
        seen.update(process.pid for process in tree)
        listed = nvml.nvmlDeviceGetComputeRunningProcesses(handle)
        own, evidence = [one for one in listed if one.pid in seen], IS_LISTED
        if not own:
            uses_a_card = uses_a_card or any(map(_may_be_hidden_user, tree))
            new = (one for one in listed if one.pid not in earlier)
            own = [one for one in new if uses_a_card and not _is_strangers(one.pid)]
            evidence = IS_NEW if own else ON_SOME_CARD if uses_a_card else UNSEEN
        sizes = [one.usedGpuMemory for one in own]
        memory = sum(sizes) if sizes and None not in sizes else "NVML lists no memory of its own."
        return [evidence, memory, count_beside(handle, [one.pid for one in listed], len(own))]

    return read


def _may_be_hidden_user(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.name() in _CONTAINER_CLIENTS or has_cuda_context(process)
    return False


def _is_strangers(pid: int) -> bool:
    """Whether it is a process of this PID namespace, and so no container's."""
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/pid") == os.readlink("/proc/self/ns/pid")
    return False
