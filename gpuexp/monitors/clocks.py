"""Clocks, temperature, and the reasons for throttling."""

from statistics import fmean

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.sensors import THROTTLE_MASKS
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor

_FAST_PERIOD_S, _SLOW_PERIOD_S = 0.025, 0.1
# The driver refreshes these readings about ten times a second.
_LAG_S, _MIN_WINDOW_S = 0.2, 0.5
_SLOW_CHANNELS = ("memory_clock_mhz", "temperature_c", "power_limit_w")


class ClockMonitor:
    needs_gpu = True
    metrics = ("sm_clock_mhz", *_SLOW_CHANNELS, *THROTTLE_MASKS)

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [
            nvml_sensor("sm_clock_mhz", _FAST_PERIOD_S),
            nvml_sensor("throttling", _FAST_PERIOD_S, list(THROTTLE_MASKS)),
            *(nvml_sensor(name, _SLOW_PERIOD_S) for name in _SLOW_CHANNELS),
        ]

    def report(self, observation: Observation, report: Report) -> None:
        window = observation.timeline.settled(_LAG_S, _MIN_WINDOW_S, step_alone=False)
        for name in self.metrics:
            with report.trying(name):
                values = observation.readings.covering(name, *window)
                report.metrics[name] = max(values) if name == "temperature_c" else fmean(values)
