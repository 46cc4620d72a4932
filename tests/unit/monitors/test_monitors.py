from dataclasses import replace

import pynvml
import pytest

import gpuexp
from gpuexp.findings.caveats import power_protocol_biased
from gpuexp.hardware import sensors
from gpuexp.measuring.monitoring import Monitors
from gpuexp.monitors.gauges import ClockMonitor, UtilizationMonitor
from gpuexp.monitors.polled_power import PolledPowerMonitor
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from harness.recorded_sensors import observe, reference, report_of


def test_one_thread_is_busy_and_nearly_empty_and_a_product_is_full():
    spin = report_of(UtilizationMonitor(), observe("spin", settle_s=1, window_s=1)).metrics
    assert spin["gpu_busy"] > 0.95
    assert spin["sm_active"] == pytest.approx(1 / 132, rel=0.05)
    assert report_of(UtilizationMonitor(), observe()).metrics["tensor_active"] > 0.9
    assert report_of(UtilizationMonitor(), observe("copy")).metrics["dram_active"] > 0.85


def test_unsupported_metric_costs_only_itself():
    observation = observe()
    observation.readings.errors["temperature_c"] = "NVML: Not Supported."
    report = report_of(ClockMonitor(), observation)
    assert report.metrics["throttled_power"] == 1
    assert 1300 < report.metrics["sm_clock_mhz"] < 1420
    assert report.unavailable["temperature_c"] == "NVML: Not Supported."
    assert report.metrics.keys() | report.unavailable.keys() == set(ClockMonitor().metrics)


def polled(observation, sensor="usage", lead_in_s=0.0, statistic="mean"):
    series = observation.readings.series
    series["polled_power_w"] = series[f"power_{sensor}_w"]
    report = report_of(PolledPowerMonitor(sensor, 0.03, lead_in_s, statistic), observation)
    record = Record("", {"policy": {"name": "fixed"}}, metrics=report.metrics, method=report.method)
    return report.metrics["polled_power_w"], power_protocol_biased(record)


def test_the_usual_script_reads_under_half_and_is_called_biased():
    power_w, finding = polled(observe(settle_s=0, window_s=0.5), lead_in_s=0.5)
    assert power_w < 0.5 * reference("gemm_8192")[0]
    assert "reads low" in finding
    assert "1 s average" in finding


def test_instant_sensor_on_a_short_loop_catches_the_overshoot():
    power_w, finding = polled(observe(settle_s=0, window_s=0.8), "instant", statistic="median")
    assert power_w > 1.05 * reference("gemm_8192")[0]
    assert "too short to average out the swings" in finding


def test_polling_a_settled_load_is_sound():
    power_w, finding = polled(observe(settle_s=2, window_s=4))
    assert power_w == pytest.approx(reference("gemm_8192")[0], rel=0.01)
    assert finding is None


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (pynvml.NVML_ERROR_DRIVER_NOT_LOADED, "no driver"),
        (pynvml.NVML_ERROR_NOT_SUPPORTED, "MIG"),
        (pynvml.NVML_ERROR_NO_PERMISSION, "container"),
    ],
)
def test_nvml_errors_name_their_likely_cause(code, cause):
    assert cause in sensors.describe_error(pynvml.NVMLError(code))


@pytest.mark.parametrize(
    ("compute", "graphics", "others"), [([7], [], 0), ([0, 0, 0], [], 2), ([7], [7, 9], 0)]
)
def test_other_processes_are_counted_whatever_their_ids(monkeypatch, compute, graphics, others):
    def listing(pids):
        return lambda _: [pynvml.nvmlFriendlyObject({"pid": pid}) for pid in pids]

    monkeypatch.setattr(sensors, "handle_of", lambda uuid: None)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", listing(compute))
    monkeypatch.setattr(pynvml, "nvmlDeviceGetGraphicsRunningProcesses", listing(graphics))
    assert sensors.other_processes({"uuid": ""})() == [others]


@pytest.mark.parametrize(
    ("choice", "style", "expected"),
    [
        ("auto", "continuous", "energy utilization clocks memory neighbours"),
        ("auto", "isolated", "memory neighbours"),
        ("[auto,polled_power]", "exact", "memory neighbours polled_power"),
        ("auto+energy", "exact", "energy memory neighbours"),
        ("energy", "isolated", "energy"),
        ("none", "continuous", ""),
    ],
)
def test_monitors_combine_and_auto_follows_the_policy(choice, style, expected):
    [point] = build_plan([f"monitor={choice}"]).points
    monitors = Monitors.from_config(point.config["monitor"], {"type": "cuda"}, style)
    assert " ".join(monitors.active) == expected


def test_combined_monitors_stay_typed():
    with pytest.raises(gpuexp.ConfigError, match="one of mean, median"):
        build_plan(["monitor=[energy,polled_power]", "monitor.polled_power.statistic=mode"])


def test_without_a_gpu_there_are_no_watts_and_a_reason():
    record = gpuexp.measure(lambda: None, policy="fixed", device="cpu")
    assert not {"power_w", "energy_j", "gpu_busy"} & record.metrics.keys()
    assert "needs a GPU" in record.unavailable["power_w"]


def test_monitors_bug_costs_only_its_own_metrics():
    class Buggy:
        metrics = ("good", "not_a_number", "never")

        def report(self, observation, report):
            report.metrics.update(good=1, not_a_number=float("nan"))
            raise KeyError("oops")

    report = report_of(Buggy(), replace(observe(), device={}))
    assert report.metrics == {"good": 1}
    assert report.unavailable.keys() == {"not_a_number", "never"}
