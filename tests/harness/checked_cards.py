"""Sweeps of the study `health` on an H100, with the faults that a test puts in.

The card's state passes through the real sensors and the real monitor. NVML's answers are those
recorded on a healthy H100. A fault replaces one by a value from nvml.h, for want of a faulty card.
"""

import csv
import json
from unittest.mock import patch

import pynvml

from gpuexp.hardware import sensors
from gpuexp.monitors.base import Observation
from gpuexp.monitors.gauges import HealthMonitor
from gpuexp.monitors.poller import Poller
from gpuexp.monitors.readings import Readings
from gpuexp.results.statistics import mean_interval
from harness.paths import DATA
from harness.recorded_sensors import observe, report_of

H100 = {"type": "cuda", "name": "NVIDIA H100 80GB HBM3", "sm_count": 132, "uuid": "GPU-0"}
DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8")
PEAKS = dict(zip(DTYPES, (66.9, 66.9, 494.7, 989.4, 989.4, 1978.9, 1978.9), strict=True))
# Another H100's, from plain torch loops. The atlas is not made of these.
RATES = {
    "burst": dict(zip(DTYPES, (64, 52, 415, 770, 801, 1454, 969), strict=True)),
    "sustained": dict(zip(DTYPES, (59, 52, 354, 650, 684, 1217, 874), strict=True)),
}
BANDWIDTHS = {"memory": 3000, "host_link": 53, "peer": 370}
HEALTHY_NVML = json.loads((DATA / "h100_health.json").read_text())
NOT_SUPPORTED = pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


def _recorded(name):
    calls = {tuple(call["of"]): call for call in HEALTHY_NVML if call["get"] == name}

    def answer(*arguments):
        call = calls[arguments]
        return call["answer"] if "answer" in call else pynvml.NVMLError(call["error"])

    return answer


def _answering(answer):
    def function(_, *arguments):
        numbers = [argument for argument in arguments if isinstance(argument, int)]
        if isinstance(given := answer(*numbers) if callable(answer) else answer, Exception):
            raise given
        for field, value in given.items() if isinstance(given, dict) else ():
            setattr(arguments[-1]._obj, field, value)  # a struct that was passed by reference
        return given

    return function


def state_report(device=H100, **answers):
    """What monitor=health reports if nvmlDeviceGetNAME gives these answers."""
    answers = {call["get"]: _recorded(call["get"]) for call in HEALTHY_NVML} | answers
    functions = {f"nvmlDeviceGet{name}": _answering(answer) for name, answer in answers.items()}
    monitor, readings = HealthMonitor(), Readings()

    def keep(time_s, values):
        for channel, value in values.items():
            readings.add(channel, time_s, value)

    with patch.multiple(pynvml, **functions), patch.object(sensors, "handle_of", str):
        poller = Poller([vars(sensor) for sensor in monitor.start(device)], device, keep)
        poller.poll_due()
        poller.poll_last()
    return report_of(monitor, Observation(device, observe().timeline, readings))


def throttle_shares(reasons):
    """What the sensor reads while NVML gives this mask of reasons."""
    with (
        patch.object(pynvml, "nvmlDeviceGetCurrentClocksEventReasons", lambda _: reasons),
        patch.object(sensors, "handle_of", str),
    ):
        return dict(zip(sensors.THROTTLE_MASKS, sensors.throttling(H100)(), strict=True))


def recorded_card(run):
    """A `metrics_of` that gives what a real card gave in this run of the check."""
    points = json.loads((DATA / "h100_h200_checks.json").read_text())[run]

    def metrics_of(settings, _):
        words = settings["arm"], settings["dtype"], settings.get("workload.direction")
        words = ("soak", "bf16") if words[0] == "soak" else words  # as it was when they ran
        return points.get(" ".join(filter(None, words)), "unsupported")  # a quick form lacks some

    return metrics_of


def with_power_swing(metrics_of):
    """Gives sustained points the interval of a real H100's samples, cut to the study's window."""
    with (DATA / "format1/001_dtype=tf32/samples.csv").open() as file:  # 2 s at the power limit
        recorded_s = [float(row["time_s"]) for row in csv.DictReader(file)]

    def swinging(settings, repeat):
        metrics = metrics_of(settings, repeat)
        if settings["arm"] != "sustained":
            return metrics
        samples_s = recorded_s[: round(len(recorded_s) * settings["policy.window_s"] / 2)]
        return metrics | {"time_ci": mean_interval(samples_s).relative_half_width}

    return swinging


def card(state=None, speed=1.0, gpus=1, **by_arm):
    """A `metrics_of` for edited_sweep. `by_arm` holds metrics or a status; `every`, for all."""
    state = (state or state_report()).metrics

    def metrics_of(settings, _):
        arm, dtype = settings["arm"], settings["dtype"]
        if isinstance(own := by_arm.get(arm, {}), str):
            return own
        if arm in ("peer", "all_reduce") and gpus == 1:
            return "unsupported"
        factor = speed(settings) if callable(speed) else speed
        metrics = state | {"sm_count": 132, "gpu_taken_share": 0.0, "time_s": 2e-5}
        if arm in RATES:
            metrics |= {"tflops": factor * RATES[arm][dtype], "peak_tflops": PEAKS[dtype]}
        if arm in BANDWIDTHS:
            metrics["bandwidth_gb_s"] = factor * BANDWIDTHS[arm]
        if arm == "host_link":
            metrics |= {"peak_bandwidth_gb_s": None, "link_peak_gb_s": 63.0}
        return metrics | {"busbw_gb_s": 400} | by_arm.get("every", {}) | own

    return metrics_of
