"""Counts the other processes on the GPU, and those that the step has started."""

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor

_PERIOD_S = 0.25


class NeighbourMonitor:
    needs_gpu = True
    needs_window = False
    metrics = ("other_processes", "child_processes")

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [nvml_sensor(name, _PERIOD_S) for name in self.metrics]

    def report(self, observation: Observation, report: Report) -> None:
        for name in self.metrics:
            with report.trying(name):
                report.metrics[name] = max(observation.readings.whole(name).values)
