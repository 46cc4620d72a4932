"""The peak GPU memory of torch's tensors."""

import torch

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.monitors.base import Observation, Report, Sensor


class MemoryMonitor:
    needs_gpu = True
    needs_window = False
    needs_step_alone = True
    metrics = ("peak_memory_bytes",)

    def start(self, device: DeviceInfo) -> list[Sensor]:
        torch.cuda.reset_peak_memory_stats(device["index"])
        return []

    def report(self, observation: Observation, report: Report) -> None:
        index = observation.device["index"]
        report.metrics["peak_memory_bytes"] = torch.cuda.max_memory_allocated(index)
