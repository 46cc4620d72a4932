"""The traffic on the GPU's PCIe link and NVLinks, from all processes."""

from statistics import fmean

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.link_sensors import NVLINK_CHANNELS, PCIE_CHANNELS
from gpuexp.monitors.base import Observation, Report, Sensor

_PERIOD_S = 0.2
_MIN_WINDOW_S = 0.5


class LinkMonitor:
    needs_gpu = True
    metrics = (*PCIE_CHANNELS, *NVLINK_CHANNELS)

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [
            Sensor("gpuexp.hardware.nvml.link_sensors.pcie", PCIE_CHANNELS, _PERIOD_S),
            Sensor("gpuexp.hardware.nvml.link_sensors.nvlink", NVLINK_CHANNELS, _PERIOD_S),
        ]

    def report(self, observation: Observation, report: Report) -> None:
        # A reading covers the time since the one before.
        window = observation.timeline.settled(1.5 * _PERIOD_S, _MIN_WINDOW_S)
        for name in self.metrics:
            with report.trying(name):
                report.metrics[name] = fmean(observation.readings.covering(name, *window))
