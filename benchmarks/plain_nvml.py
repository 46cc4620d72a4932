"""Energy per step by plain NVML over 10 s, and by Zeus. Nothing here comes from gpuexp."""

import time

import pynvml
import torch
from plain_torch import Step, wall_s


def product(size: int) -> Step:
    a, b, c = torch.randn(3, size, size, device="cuda", dtype=torch.bfloat16)
    return lambda: torch.mm(a, b, out=c)


def copy(size_bytes: int) -> Step:
    source, target = torch.randn(2, size_bytes // 4, device="cuda")
    return lambda: target.copy_(source)


def as_graph(step: Step, calls: int) -> Step:
    step()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            step()
    return lambda: (graph.replay(), step)  # the step owns the tensors


def reference_j(step: Step) -> float:
    """Mean power over 10 s of a settled load, times the time per call.

    The counter is read at one of its updates at each end, while queued calls keep the GPU busy.
    """
    pynvml.nvmlInit()
    handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{torch.cuda.get_device_properties(0).uuid}")
    step()
    settled_s = wall_s(step, round(1.5 / wall_s(step, 5)))

    def at_next_update() -> tuple[float, float]:
        for _ in range(round(0.2 / settled_s)):
            step()
        old_mj = pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
        while True:
            time_s, new_mj = time.perf_counter(), pynvml.nvmlDeviceGetTotalEnergyConsumption(handle)
            if new_mj != old_mj:
                return time_s, new_mj / 1000

    start_s, start_j = at_next_update()
    per_call_s = wall_s(step, round(10 / settled_s))
    end_s, end_j = at_next_update()
    torch.cuda.synchronize()
    return (end_j - start_j) / (end_s - start_s) * per_call_s


def zeus_j(step: Step, durations_s: list[float]) -> list[float]:
    """A window of Zeus's around each duration of calls, from idle."""
    from zeus.monitor import ZeusMonitor

    monitor, per_call_s, energies_j = ZeusMonitor([0], cpu_indices=[]), wall_s(step, 20), []
    for duration_s in durations_s:
        calls = round(duration_s / per_call_s)
        time.sleep(0.5)
        monitor.begin_window("load")
        for _ in range(calls):
            step()
        energies_j.append(monitor.end_window("load").total_energy / calls)
    return energies_j
