import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.analysis.history.levels import MIN_LEVEL_RUNS, find_levels

THRESHOLD = 0.01
TIMES = st.lists(st.floats(1e-7, 1e3), min_size=1, max_size=40)


def starts(times):
    return [level.start for level in find_levels(times, THRESHOLD).each[1:]]


def noisy(seed, count=60, noise=0.01):
    return 1 + noise * numpy.random.default_rng(seed).normal(size=count)


def test_a_step_of_three_percent_is_placed_within_two_sweeps():
    placed = 0
    for seed in range(200):
        times, place = noisy(seed), 5 + seed % 50
        times[place:] *= 1.03
        placed += [abs(start - place) <= 2 for start in starts(times)] == [True]
    assert placed >= 180


@pytest.mark.parametrize("outlier", [1, 0.8, 1.04, 3])
def test_flat_series_seldom_raise_an_alarm(outlier):
    alarms = 0
    for seed in range(200):
        times = noisy(seed)
        times[seed % 60] *= outlier
        alarms += bool(starts(times))
    assert alarms < 10


@pytest.mark.parametrize(
    ("times", "expected", "odd"),
    [
        ([1] * 3 + [2] * 3, [3], []),
        ([1] * 10 + [2] * 2, [], [10, 11]),
        ([5] + [1] * 10, [], [0]),
        ([1] * 6 + [2] * 2 + [1] * 6, [], [6, 7]),
        ([1] * 6 + [2] * 3 + [1] * 6, [6, 9], []),
        ([1] * 10 + [1.009] * 10, [], []),
        ([1], [], []),
    ],
)
def test_a_level_lasts_three_runs_and_passes_the_threshold(times, expected, odd):
    assert (starts(times), find_levels(times, THRESHOLD).outliers) == (expected, odd)


def test_an_odd_run_does_not_move_a_level():
    times = [1.0] * 10 + [1.1] * 10
    times[14] = 50
    assert [level.value for level in find_levels(times, THRESHOLD).each] == pytest.approx([1, 1.1])


def test_a_partial_recovery_is_still_slower_than_the_fastest_level():
    levels = find_levels([1] * 5 + [2] * 5 + [1.5] * 5 + [1] * 5, THRESHOLD).each
    assert [level.better_before for level in levels] == [None, 0, 0, None]


@given(TIMES)
def test_levels_are_in_order_long_enough_and_within_the_times(times):
    levels = find_levels(times, THRESHOLD).each
    edges = [*(level.start for level in levels), len(times)]
    assert edges[0] == 0
    assert len(levels) == 1 or min(numpy.diff(edges)) >= MIN_LEVEL_RUNS
    for level in levels:
        assert min(times) * 0.999 <= level.value <= max(times) * 1.001
        assert level.start_range[0] <= level.start <= level.start_range[1]


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1e-3, 60]))
def test_the_unit_of_time_does_not_matter(seed, unit):
    times = noisy(seed) * numpy.repeat([1, 1.05], 30)
    assert starts(times * unit) == starts(times)


def is_flagged(times):
    levels = find_levels(times, THRESHOLD)
    return levels.each[-1].better_before is not None or bool(levels.erratic_ratio)


@pytest.mark.parametrize("ramp", [[1.1, 1.25, 1.5, 2, 3], [1.1, 1.2, 1.3], [1.1, 3, 1.4, 9]])
@pytest.mark.parametrize("quiet_nights", [6, 20, 60])
def test_runs_that_keep_rising_are_a_change(ramp, quiet_nights):
    series = (noisy(seed, quiet_nights + len(ramp), 0.003) for seed in range(20))
    assert all(is_flagged(times * ([1] * quiet_nights + ramp)) for times in series)


def test_an_earlier_noisy_period_does_not_hide_a_step_among_quiet_runs():
    placed = 0
    for seed in range(50):
        times = numpy.concatenate([noisy(seed, 30, 0.08), noisy(seed + 100, 25, 0.002)])
        times[-10:] *= 1.04
        placed += starts(times)[-1:] == [45] and is_flagged(times)
    assert placed >= 48


@pytest.mark.parametrize("pattern", [[1, 2], [2, 1], [1, 1, 1.2]])
@pytest.mark.parametrize("quiet_nights", [0, 10, 40])
def test_slow_runs_that_keep_coming_back_are_flagged(pattern, quiet_nights):
    factors = [1] * quiet_nights + pattern * 5
    assert all(is_flagged(noisy(seed, len(factors), 0.003) * factors) for seed in range(20))


def test_flat_series_are_seldom_flagged():
    assert sum(is_flagged(noisy(seed, 6 + seed % 55)) for seed in range(300)) <= 4
