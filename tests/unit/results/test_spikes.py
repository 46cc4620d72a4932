"""Attribution, on logs in which the true cause is known."""

import math

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

from gpuexp.results.folder.sample_file import extremes, read_sample_columns, write_step_log
from gpuexp.results.latency import Bursts, RunConditions, find_period_s, find_spikes
from gpuexp.results.statistics import is_beyond_chance, percentile
from gpuexp.results.step_log import StepLog

STEPS, STEP_S, SPIKE_S = 5000, 3e-5, 3e-3
SEEDS = st.integers(0, 2**32 - 1)


class Run:
    """Steps back to back, with 40 spikes at random, amid events that come with time."""

    def __init__(self, seed=0, side="host_s"):
        self.random = random = numpy.random.default_rng(seed)
        self.log = log = StepLog.allocate(STEPS)
        self.spikes = random.choice(numpy.arange(1, STEPS), 40, replace=False)
        log.time_s[:] = STEP_S * random.uniform(0.9, 1.3, STEPS)
        log.host_s[:] = 0.6 * log.time_s
        log.time_s[self.spikes] += SPIKE_S
        log.host_s[self.spikes] += SPIKE_S * (side == "host_s")
        log.start_s[:], log.wall_s[:] = numpy.cumsum(log.time_s) - log.time_s, log.time_s

    def bystanders(self, per_s):
        log = self.log
        for counts in (log.preemptions, log.page_faults, log.blocks):
            counts += self.random.poisson(per_s * log.time_s)
        log.queued_s[:] = 2e-6 * log.preemptions
        log.gc_s[:] = 2e-6 * self.random.poisson(per_s * log.time_s)
        log.cpu[:] = numpy.cumsum(self.random.poisson(per_s * log.time_s))

    def causes(self, **conditions):
        found = find_spikes(self.log, 3, RunConditions(**conditions))
        assert found.count == len(self.spikes)
        return {cause.name: cause.spikes for cause in found.causes}


def every(period_s, length_s, until_s=1):
    starts_s = numpy.arange(0, until_s, period_s)
    return Bursts(starts_s, starts_s + length_s)


@given(SEEDS, st.sampled_from([3, 30, 300, 3000]), st.booleans())
def test_bystanders_are_not_named_though_long_steps_meet_more_of_them(seed, per_s, has_schedstat):
    run = Run(seed)
    run.bystanders(per_s)
    run.log.queued_s[:] += 0 if has_schedstat else math.nan
    assert run.causes(bursts=every(0.004, 0.0005)) == {}


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"gc_s": SPIKE_S, "page_faults": 300}, "gc"),
        ({"preemptions": 1, "queued_s": SPIKE_S, "cpu": 1}, "preempted"),
        ({"page_faults": 500}, "page_fault"),
        ({"blocks": 1, "cpu": 1}, "blocked"),
    ],
)
def test_cause_is_named_without_its_side_effects(columns, cause):
    run = Run()
    run.bystanders(per_s=3)
    for name, value in columns.items():
        getattr(run.log, name)[run.spikes] += value
    assert run.causes() == {cause: 40}


def test_preemptions_are_named_by_their_count_where_the_kernel_does_not_time_them():
    run = Run()
    run.log.queued_s[:], run.log.preemptions[run.spikes] = math.nan, 1
    assert run.causes() == {"preempted": 40}


def test_move_to_another_cpu():
    run = Run()
    run.log.cpu[:] = numpy.cumsum(numpy.isin(numpy.arange(STEPS), run.spikes))
    assert run.causes() == {"cpu_change": 40}


def test_two_causes_share_the_spikes_and_the_rest_is_unexplained():
    run = Run()
    run.log.gc_s[run.spikes[:20]], run.log.page_faults[run.spikes[20:30]] = SPIKE_S, 500
    assert run.causes() == {"gc": 20, "page_fault": 10}
    assert find_spikes(run.log, 3, RunConditions()).unexplained == 10


def test_process_on_the_gpu_is_named_only_if_it_ran_and_the_step_waited():
    on_device, on_host = Run(side="device"), Run()
    assert on_device.causes() == on_host.causes(gpu_taken_share=0.3) == {}
    assert on_device.causes(gpu_taken_share=0.3) == {"gpu_process": 40}
    assert on_host.causes(gpu_taken_share=0.3, step_blocks=True) == {"gpu_process": 40}
    assert on_device.causes(gpu_taken_share=0.01) == {}  # too little for spikes of 40% of the run


def test_usual_delay_in_waking_hides_no_spike():
    run = Run()
    run.log.stall_s[:] = SPIKE_S
    assert run.causes() == {}


def test_disturbance_is_named_if_the_spikes_keep_meeting_its_bursts():
    run = Run()
    starts_s = numpy.sort(run.log.start_s[run.spikes]) + 1e-4
    assert run.causes(bursts=Bursts(starts_s, starts_s + 1e-4)) == {"disturbance": 40}
    assert run.causes(bursts=every(0.1, 0.0999)) == {}  # it is always on, so it meets everything


@given(SEEDS, st.floats(0, 0.02))
def test_chance_of_meeting_a_burst_is_how_often_a_random_stretch_does(seed, length_s):
    random = numpy.random.default_rng(seed)
    edges_s = numpy.sort(random.uniform(0, 10, 1000))
    bursts, starts_s = Bursts(edges_s[::2], edges_s[1::2]), random.uniform(0, 10, 20_000)
    met = bursts.overlap_s(starts_s, starts_s + length_s + 1e-9) > 0
    [chance] = bursts.chance_of_overlap(numpy.array([length_s]))
    assert chance == pytest.approx(met.mean(), abs=0.03)


@given(SEEDS, st.floats(0.01, 0.2), st.integers(0, 40))
def test_period_is_found_despite_jitter_gaps_and_strays(seed, period_s, strays):
    random = numpy.random.default_rng(seed)
    series_s = period_s * (numpy.arange(60) + random.uniform(-0.01, 0.01, 60))
    kept_s = random.permutation(series_s)[:55]
    times_s = numpy.sort(numpy.append(kept_s, random.uniform(0, 60 * period_s, strays)))
    assert find_period_s(times_s, 1e-4) == pytest.approx(period_s, rel=0.03)


@pytest.mark.parametrize("steps", [3, 4, 5, 7])
def test_short_period_is_not_taken_for_a_multiple(steps):
    times_s = 1e-3 * numpy.arange(0, 1000, steps)
    assert find_period_s(times_s, 1e-3) == pytest.approx(steps * 1e-3)


@given(SEEDS, st.floats(0.01, 0.45))
def test_frequent_random_spikes_have_no_period(seed, share):
    log = StepLog.allocate(2000)
    log.start_s[:] = 1e-3 * numpy.arange(2000)
    log.time_s[:] = 1e-5 + 5e-4 * (numpy.random.default_rng(seed).random(2000) < share)
    assert find_spikes(log, 3, RunConditions()).period_s is None


@given(SEEDS, st.sampled_from([3, 8, 50, 2000]), st.booleans())
def test_random_and_clustered_events_have_no_period(seed, count, clustered):
    random = numpy.random.default_rng(seed)
    times_s = random.uniform(0, 10, count)
    if clustered:
        times_s = random.choice(times_s[:3], count) + random.uniform(0, 0.05, count)
    assert find_period_s(numpy.unique(times_s.round(4)), 1e-4) is None


@given(st.integers(1, 500), st.floats(0, 1), st.floats(0, 1))
def test_what_is_called_beyond_chance_is_that_unlikely(tries, share, chance):
    hits = round(share * tries)
    tail = binom.sf(hits - 1, tries, chance)
    assert tail < 1e-3 if is_beyond_chance(hits, tries, chance, 1e-3) else tail > 1e-6


def test_999th_of_a_thousand_is_not_the_maximum():
    assert percentile(range(1, 1001), 99.9) == 999


@given(st.lists(st.floats(1e-9, 10), min_size=1, max_size=200), st.integers(1, 50))
def test_thinning_keeps_the_extremes_in_order(values, most):
    fastest, slowest = extremes(numpy.array(values), most)
    assert len(slowest) == min(most, len(values))
    assert slowest == sorted(set(slowest))
    assert (min(values[i] for i in fastest), max(values[i] for i in slowest)) == (
        min(values),
        max(values),
    )


def test_log_survives_its_file_and_unknown_is_blank(tmp_path):
    log = Run().log
    log.start_s[:] += 1e7
    log.queued_s[:] = math.nan
    write_step_log(tmp_path, log)
    columns = read_sample_columns(tmp_path, "time_s", "start_s", "absent")
    assert list(columns) == ["time_s", "start_s"]
    assert columns["time_s"] == pytest.approx(log.time_s, rel=1e-8)
    assert columns["start_s"] == pytest.approx(log.start_s, abs=1e-8, rel=0)
    assert "nan" not in (tmp_path / "samples.csv").read_text()
