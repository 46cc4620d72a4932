import random
from dataclasses import replace
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.monitors.counter import find_updates
from gpuexp.monitors.energy import EnergyMonitor
from gpuexp.monitors.readings import Series
from gpuexp.policies.base import Phase
from harness.recorded_sensors import observe, reference, report_of

MONITOR = EnergyMonitor(period_s=0.02, settle_s=1.0, min_window_s=1.0, lead_in_s=0.25)
POWER_W, ENERGY_J = reference("gemm_8192")


def without(observation, *channels):
    for channel in channels:
        del observation.readings.series[channel]
        observation.readings.errors[channel] = "NVML: Not Supported."
    return observation


@pytest.mark.parametrize("first_read", range(3))
@pytest.mark.parametrize("load", ["gemm_8192", "gemm_512_graph", "copy"])
def test_two_settled_seconds_agree_with_the_whole_load(load, first_read):
    report = report_of(MONITOR, observe(load, first_read=first_read))
    power_w, energy_j = reference(load)
    assert report.metrics["power_w"] == pytest.approx(power_w, rel=0.015)
    assert report.metrics["energy_j"] == pytest.approx(energy_j, rel=0.015)
    assert report.metrics["sampled_power_w"] == pytest.approx(power_w, rel=0.03)
    assert report.metrics["idle_power_w"] == pytest.approx(121, abs=5)
    assert report.method["energy"]["update_period_s"] == pytest.approx(0.1, rel=0.005)


@pytest.mark.parametrize("settle_s", [1.2 + 0.27 * index for index in range(25)])
def test_any_phase_of_the_swing_at_the_power_limit(settle_s):
    metrics = report_of(MONITOR, observe(settle_s=settle_s)).metrics
    assert metrics["energy_j"] == pytest.approx(ENERGY_J, rel=0.006)
    assert metrics["power_w"] == pytest.approx(POWER_W, rel=0.006)
    assert 0 < metrics["energy_ci"] < 0.05


def test_overshoot_after_a_load_step_is_left_out_of_a_window_that_starts_at_once():
    report = report_of(MONITOR, observe(settle_s=0, window_s=3))
    assert report.method["energy"]["window_s"] < 2
    assert report.metrics["energy_j"] == pytest.approx(ENERGY_J, rel=0.02)


@pytest.mark.parametrize("late_s", [0.05, 0.08])
@pytest.mark.parametrize("which", range(1, 22))
def test_late_update_changes_nothing(which, late_s):
    observation = observe()
    counter = observation.readings.series["energy_j"]
    late = sorted(set(counter.values))[-which]
    first = counter.values.index(late)
    for index in range(first, len(counter.values)):
        if counter.times_s[index] < counter.times_s[first] + late_s - 0.02:
            counter.values[index] = counter.values[first - 1]
    assert report_of(MONITOR, observation).metrics["power_w"] == pytest.approx(POWER_W, rel=0.015)


def test_updates_that_a_stalled_poller_missed_are_counted():
    observation = observe()
    counter = observation.readings.series["energy_j"]
    kept = [index for index, time_s in enumerate(counter.times_s) if not 2 < time_s < 2.35]
    counter.times_s, counter.values = ([xs[i] for i in kept] for xs in vars(counter).values())
    report = report_of(MONITOR, observation)
    assert report.method["energy"]["source"] == "counter"
    assert report.metrics["power_w"] == pytest.approx(POWER_W, rel=0.015)


@given(st.floats(0.001, 0.25), st.integers(0, 1000))
def test_any_update_period_is_observed(period_s, seed):
    generator = random.Random(seed)
    times_s = list(accumulate(generator.uniform(0.02, 0.025) for _ in range(200)))
    counter = Series(times_s, [300 * period_s * (time_s // period_s) for time_s in times_s])
    updates = find_updates(counter)[0].between(2, 4.4)
    energy_j = updates.values[-1] - updates.values[0]
    assert energy_j / (updates.times_s[-1] - updates.times_s[0]) == pytest.approx(300, rel=0.015)


def test_short_window_gives_no_figure_and_names_the_policy():
    report = report_of(MONITOR, observe(settle_s=0, window_s=0.25))
    assert report.metrics.keys() == {"idle_power_w"}
    assert "policy=sustained" in report.unavailable["power_w"]


def test_bursts_give_no_figure():
    observation = observe()
    timeline = replace(observation.timeline, phases=[Phase("burst", 0, 0.015, 10)])
    report = report_of(MONITOR, replace(observation, timeline=timeline))
    assert "policy=sustained" in report.unavailable["energy_j"]


def test_window_with_untimed_work_gives_no_figure():
    observation = observe()
    durations_s = [0.6 * duration_s for duration_s in observation.timeline.sample_durations_s]
    timeline = replace(observation.timeline, sample_durations_s=durations_s)
    report = report_of(MONITOR, replace(observation, timeline=timeline))
    assert "policy.cache=hot" in report.unavailable["energy_j"]


@pytest.mark.parametrize("missing", [["energy_j"], ["energy_j", "power_instant_w"]])
def test_card_without_the_counter_integrates_samples_and_says_so(missing):
    report = report_of(MONITOR, without(observe(), *missing))
    assert report.method["energy"] == {"source": "samples", "why": "NVML: Not Supported."}
    assert report.metrics["energy_j"] == pytest.approx(ENERGY_J, rel=0.03)
    # A second's average cannot show a quarter of a second's idle.
    assert ("idle_power_w" in report.metrics) == ("power_instant_w" not in missing)


@pytest.mark.parametrize("fault", ["dies", "freezes", "freezes late", "resets"])
def test_counter_that_fails_midway_is_not_used(fault):
    observation = observe()
    counter = observation.readings.series["energy_j"]
    good = counter.between(-1, 2.4 if fault == "freezes late" else 1.5)
    lost = len(counter.values) - len(good.values)
    if fault == "dies":
        observation.readings.series["energy_j"] = good
    else:
        counter.values = good.values + [0 if fault == "resets" else good.values[-1]] * lost
    report = report_of(MONITOR, observation)
    assert report.method["energy"]["source"] == "samples"
    assert report.metrics["power_w"] == pytest.approx(POWER_W, rel=0.03)


def test_without_samples_the_counter_stands_alone_and_without_either_nothing_does():
    observation = without(observe(), "power_instant_w", "power_usage_w")
    assert report_of(MONITOR, observation).unavailable.keys() == {"idle_power_w", "sampled_power_w"}
    report = report_of(MONITOR, without(observation, "energy_j"))
    assert not report.metrics
    assert set(report.unavailable.values()) == {"NVML: Not Supported."}
