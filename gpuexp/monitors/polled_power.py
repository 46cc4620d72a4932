"""Power as typical scripts poll it, so that a study can show the error of that method."""

from dataclasses import dataclass
from statistics import fmean, median

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.sensors import power_usage_lag_s
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor

_CHANNEL = "polled_power_w"
# Even the instantaneous sensors are refreshed only this often.
_REFRESH_S = 0.1


@dataclass
class PolledPowerMonitor:
    sensor: str
    period_s: float
    lead_in_s: float
    statistic: str
    needs_gpu = True
    metrics = (_CHANNEL,)

    def start(self, device: DeviceInfo) -> list[Sensor]:
        return [nvml_sensor(f"power_{self.sensor}_w", self.period_s, [_CHANNEL])]

    def report(self, observation: Observation, report: Report) -> None:
        timeline = observation.timeline
        timed = timeline.timed_phases or timeline.phases
        start_s, end_s = timed[0].start_s - self.lead_in_s, timed[-1].end_s
        polled = observation.readings.whole(_CHANNEL).between(start_s, end_s)
        if not polled.values:
            raise UnsupportedError(
                f"No poll fell in the {end_s - start_s:.3f} s of the timed calls. Use more "
                "policy.iterations, or a shorter monitor.polled_power.period_s."
            )
        values = observation.readings.covering(_CHANNEL, start_s, end_s)
        report.metrics[_CHANNEL] = fmean(values) if self.statistic == "mean" else median(values)

        averaging_s = power_usage_lag_s(observation.device) if self.sensor == "usage" else 0.0
        reflected_s = max(averaging_s, _REFRESH_S)
        report.method["polled_power"] = {
            "readings": len(values),
            "averaging_s": averaging_s,
            # The share of the time covered by the readings in which the GPU was under load.
            "loaded_share": fmean(
                timeline.loaded_share(t - reflected_s, t) for t in polled.times_s
            ),
            "settled_s": timed[0].start_s - timeline.loaded_since_s(timed[0]),
            "timed_s": end_s - timed[0].start_s,
        }
