"""The traffic on the GPU's PCIe link and NVLinks, from all processes."""

from statistics import fmean

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.sensors import NVLINK_CHANNELS, PCIE_CHANNELS
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor

_PERIOD_S = 0.2
_MIN_WINDOW_S = 0.5


class LinkMonitor:
    needs_gpu = True
    metrics = (*PCIE_CHANNELS, *NVLINK_CHANNELS)

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [
            nvml_sensor("pcie", _PERIOD_S, PCIE_CHANNELS),
            nvml_sensor("nvlink", _PERIOD_S, NVLINK_CHANNELS),
        ]

    def report(self, observation: Observation, report: Report) -> None:
        # A reading covers the time since the one before.
        window = observation.timeline.settled(1.5 * _PERIOD_S, _MIN_WINDOW_S)
        for name in self.metrics:
            with report.trying(name):
                report.metrics[name] = fmean(observation.readings.covering(name, *window))
