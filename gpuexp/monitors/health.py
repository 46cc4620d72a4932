"""The card's condition: memory errors, its link, its default power limit and MIG."""

import math

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.peaks import rated_sms
from gpuexp.hardware.sensors import HEALTH_CHANNELS
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor

# An idle link slows down to save power, so it is polled under load. The other sensors are read once
# before the policy and once after it.
_PERIODS_S = {"link": 0.1}
_READ = [channel for channels in HEALTH_CHANNELS.values() for channel in channels]


class HealthMonitor:
    needs_gpu = True
    needs_window = False
    metrics = (*_READ, "rated_sms")

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [
            nvml_sensor(name, _PERIODS_S.get(name, math.inf), channels)
            for name, channels in HEALTH_CHANNELS.items()
        ]

    def report(self, observation: Observation, report: Report) -> None:
        for name in _READ:
            with report.trying(name):
                report.metrics[name] = max(observation.readings.whole(name).values)
        with report.trying("rated_sms"):
            if (sms := rated_sms(observation.device)) is None:
                raise UnsupportedError(f"The table of peaks lacks {observation.device['name']}.")
            report.metrics["rated_sms"] = sms
