"""Monitors that report one figure for each channel of some of NVML's sensors."""

import math
from statistics import fmean

from gpuexp.errors import UnsupportedError
from gpuexp.hardware import sensors
from gpuexp.hardware.peaks import rated_sms
from gpuexp.monitors.base import Gauges, Observation, nvml_sensor

_MIN_WINDOW_S = 0.5
# A reading of GPM's counters covers the time since the one before.
_GPM_PERIOD_S = 0.2
_GPM_LAG_S = 1.5 * _GPM_PERIOD_S
# A reading of gpu_busy is NVML's average over its last period: up to a second, by the card's model.
BUSY_LAG_S = 1.0
# The driver refreshes the clocks about ten times a second.
_CLOCK_LAG_S = 0.2


class ClockMonitor(Gauges):
    """Clocks, temperature, and the reasons for throttling."""

    polled = (
        nvml_sensor("sm_clock_mhz", 0.025),
        nvml_sensor("throttling", 0.025, list(sensors.THROTTLE_MASKS)),
        *(nvml_sensor(n, 0.1) for n in ("memory_clock_mhz", "temperature_c", "power_limit_w")),
    )

    def _figure(self, observation: Observation, name: str) -> float:
        window = observation.timeline.settled(_CLOCK_LAG_S, _MIN_WINDOW_S, step_alone=False)
        values = observation.readings.covering(name, *window)
        return max(values) if name == "temperature_c" else fmean(values)


class _Activity(Gauges):
    def _figure(self, observation: Observation, name: str) -> float:
        lag_s = BUSY_LAG_S if name == "gpu_busy" else _GPM_LAG_S
        window = observation.timeline.settled(lag_s, _MIN_WINDOW_S)
        return fmean(observation.readings.covering(name, *window))


class UtilizationMonitor(_Activity):
    """How much of the time the GPU was busy, and how much of the GPU."""

    polled = (
        nvml_sensor("gpu_busy", 0.05),
        nvml_sensor("gpm", _GPM_PERIOD_S, list(sensors.GPM_METRICS)),
    )


class LinkMonitor(_Activity):
    """The traffic on the GPU's PCIe link and NVLinks, from all processes."""

    polled = (
        nvml_sensor("pcie", _GPM_PERIOD_S, ["pcie_tx_gb_s", "pcie_rx_gb_s"]),
        nvml_sensor("nvlink", _GPM_PERIOD_S, ["nvlink_tx_gb_s", "nvlink_rx_gb_s"]),
    )


class NeighbourMonitor(Gauges):
    """Counts the other processes on the GPU, and those that the step has started."""

    needs_window = False
    polled = (nvml_sensor("other_processes", 0.25), nvml_sensor("child_processes", 0.25))


class HealthMonitor(Gauges):
    """The card's condition: memory errors, its link, its default power limit and MIG."""

    needs_window = False
    # An idle link slows down to save power, so it is polled under load. The other sensors are read
    # once before the policy and once after it.
    polled = tuple(
        nvml_sensor(name, 0.1 if name == "link" else math.inf, channels)
        for name, channels in sensors.HEALTH_CHANNELS.items()
    )
    metrics = (*(channel for sensor in polled for channel in sensor.channels), "rated_sms")

    def _figure(self, observation: Observation, name: str) -> float:
        if name != "rated_sms":
            return super()._figure(observation, name)
        if (sms := rated_sms(observation.device)) is None:
            raise UnsupportedError(f"The table of peaks lacks {observation.device['name']}.")
        return sms
