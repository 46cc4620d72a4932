"""Power and energy over a settled window."""

from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

import numpy

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.sensors import power_usage_lag_s
from gpuexp.monitors.base import Observation, Report, Sensor, nvml_sensor
from gpuexp.monitors.counter import find_updates
from gpuexp.monitors.timeline import USE_SUSTAINED
from gpuexp.results.statistics import mean_interval

_MIN_UPDATES = 6
# Updates span the window except for a period or two. If they span less, the counter stalled.
_MIN_SEEN_SHARE = 0.7
# How long the "instantaneous" sensor lags behind a change in load.
_LAG_S = 0.15
_LOAD_METRICS = ("power_w", "power_ci", "energy_j", "energy_ci", "gflop_per_j")


@dataclass
class EnergyMonitor:
    period_s: float
    settle_s: float
    min_window_s: float
    lead_in_s: float
    needs_gpu = True
    metrics = (*_LOAD_METRICS, "sampled_power_w", "idle_power_w")

    def start(self, device: DeviceInfo) -> list[Sensor]:
        names = ("energy_j", "power_instant_w", "power_usage_w")
        return [nvml_sensor(name, self.period_s) for name in names]

    def report(self, observation: Observation, report: Report) -> None:
        timeline = observation.timeline
        with report.trying("idle_power_w"):
            idle_w = _sampled_w(observation, timeline.idle_start_s, timeline.idle_end_s, _LAG_S)
            report.metrics["idle_power_w"] = fmean(idle_w)
        with report.trying(*_LOAD_METRICS, "sampled_power_w"):
            start_s, end_s = timeline.settled(self.settle_s, self.min_window_s)
            with report.trying("sampled_power_w"):
                sampled_w = _sampled_w(observation, start_s, end_s)
                report.metrics["sampled_power_w"] = fmean(sampled_w)
            try:
                _from_counter(observation, start_s, end_s, report)
            except UnsupportedError as no_counter:
                if "sampled_power_w" not in report.metrics:
                    raise
                steps = timeline.steps_until(end_s) - timeline.steps_until(start_s)
                power_w = fmean(sampled_w)
                report.metrics.update(power_w=power_w, energy_j=power_w * (end_s - start_s) / steps)
                for name in ("power_ci", "energy_ci"):
                    _add_ci(report, name, sampled_w)
                report.method["energy"] = {"source": "samples", "why": str(no_counter)}


def _sampled_w(
    observation: Observation, start_s: float, end_s: float, least_lag_s: float = 0.0
) -> list[float]:
    """The power readings of a stretch of time, from the instantaneous sensor if there is one.

    If the load changed at `start_s`, `least_lag_s` skips the readings that lag behind that.
    """
    channel, lag_s = "power_instant_w", 0.0
    if channel not in observation.readings.series:
        channel, lag_s = "power_usage_w", power_usage_lag_s(observation.device)
    observation.readings.whole(channel)  # raises, with the reason, if the sensor gave nothing
    # An average over a second must lie wholly within the stretch.
    start_s += max(lag_s, least_lag_s)
    if start_s >= end_s:
        raise UnsupportedError(
            "The power sensor lags by more than this period. Raise monitor.energy.lead_in_s "
            "for idle power, or policy.window_s for the load."
        )
    return observation.readings.covering(channel, start_s, end_s)


def _from_counter(observation: Observation, start_s: float, end_s: float, report: Report) -> None:
    observation.readings.covering("energy_j", start_s, end_s)  # raises if readings were lost
    whole, period_s = find_updates(observation.readings.whole("energy_j"))
    updates = whole.between(start_s, end_s)
    seen_s = updates.times_s[-1] - updates.times_s[0] if updates.times_s else 0.0
    if len(updates.times_s) < _MIN_UPDATES or seen_s < _MIN_SEEN_SHARE * (end_s - start_s):
        raise UnsupportedError(
            f"The energy counter updated only {len(updates.times_s)} times in the window. "
            + USE_SUSTAINED
        )
    report.method["energy"] = {"source": "counter", "update_period_s": period_s, "window_s": seen_s}
    if runs_s := observation.timeline.runs_s:  # every part of a run counts equally
        joules = numpy.diff(numpy.interp(runs_s, whole.times_s, whole.values)).ravel()
        lengths_s = numpy.diff(runs_s).ravel()
        report.metrics.update(power_w=joules.sum() / lengths_s.sum(), energy_j=joules.mean())
        _add_ci(report, "power_ci", list(joules / lengths_s))
        _add_ci(report, "energy_ci", list(joules))
        return
    steps = [observation.timeline.steps_until(time_s) for time_s in updates.times_s]
    for name, ci, progress in (
        ("power_w", "power_ci", updates.times_s),
        ("energy_j", "energy_ci", steps),
    ):
        report.metrics[name] = _rise(updates.values) / _rise(progress)
        pairs = zip(updates.values, progress, strict=True)
        _add_ci(report, ci, [(e1 - e0) / (p1 - p0) for (e0, p0), (e1, p1) in pairwise(pairs)])


def _rise(totals: list[float]) -> float:
    """The mean rise of a running total from an update in the first half to one in the second.

    The rise between just two updates would depend on the phase of the power controller's swing.
    """
    half = len(totals) // 2
    return fmean(totals[-half:]) - fmean(totals[:half])


def _add_ci(report: Report, name: str, series: list[float]) -> None:
    if interval := mean_interval(series):
        report.metrics[name] = interval.relative_half_width
    else:
        report.unavailable[name] = "An interval needs at least two readings above zero."
