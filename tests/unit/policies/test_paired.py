import math
from types import SimpleNamespace

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.policies.paired import paired_ratio
from gpuexp.policies.turns import Turns

TIMES = st.lists(st.floats(1e-6, 10), min_size=4, max_size=80)


def ratio_of(candidate_s, reference_s):
    return paired_ratio(list(zip(candidate_s, reference_s, strict=True)))


@given(TIMES, st.floats(0.01, 100))
def test_a_drift_that_meets_both_sides_leaves_the_ratio_exact(times_s, factor):
    ratio = ratio_of(times_s, [time_s * factor for time_s in times_s])
    assert ratio.value == pytest.approx(factor)
    assert ratio.interval.relative_half_width == pytest.approx(0.001, rel=0.01)


@given(TIMES, TIMES)
def test_the_interval_holds_the_value_and_swapping_the_sides_inverts_it(own_s, rival_s):
    count = min(len(own_s), len(rival_s))
    count -= 2 * (count // 2 % 2 == 0)  # an odd number of rounds has one in the middle
    own_s, rival_s = own_s[:count], rival_s[:count]
    ratio = ratio_of(own_s, rival_s)
    assert ratio.value * ratio_of(rival_s, own_s).value == pytest.approx(1)
    assert ratio.interval is None or ratio.interval.low < ratio.value < ratio.interval.high


def test_going_first_favours_neither():
    ratio = ratio_of([1.5, 1, 1, 1.5] * 4, [1, 1.5, 1.5, 1] * 4)
    assert (ratio.value, ratio.interval.high) == pytest.approx((1, 1.001))


def test_one_outlier_is_one_vote():
    ratio = ratio_of([1.0] * 19 + [30.0], [2.0] * 20)
    assert (ratio.value, ratio.interval.low) == pytest.approx((2, 1.998), rel=1e-4)


def test_fewer_than_four_turns_give_no_interval():
    assert ratio_of([1, 1, 1], [2, 2, 2]).interval is None


def simulated(generator, noise, speedup, is_skewed, monkeypatch):
    """Each turn takes 10 ms of a clock of our own."""
    own_s, rival_s = [], []
    monkeypatch.setattr("time.monotonic", lambda: 0.01 * len(own_s))

    def time(task, sampling):
        draw = generator.exponential if is_skewed else generator.normal
        for times_s, level in ((own_s, 1), (rival_s, speedup)):
            times_s += [level * math.exp(noise * x) for x in draw(size=sampling.samples)]
        return own_s[-sampling.samples :]

    task = SimpleNamespace(is_warm=True, interval_of=lambda _: ratio_of(own_s, rival_s).interval)
    Turns(12, 0.004, 1.5).measure(task, SimpleNamespace(time=time))
    return ratio_of(own_s, rival_s).interval


@pytest.mark.parametrize("noise", [0.002, 0.01, 0.1])
@pytest.mark.parametrize("is_skewed", [False, True])
def test_intervals_hold_the_truth_under_the_stopping_rule(noise, is_skewed, monkeypatch):
    generator = numpy.random.default_rng(0)
    intervals = [simulated(generator, noise, 1.5, is_skewed, monkeypatch) for _ in range(150)]
    assert sum(one.low <= 1.5 <= one.high for one in intervals) >= 0.94 * len(intervals)


def test_one_percent_more_work_shows_at_a_gpus_noise(monkeypatch):
    generator = numpy.random.default_rng(0)
    intervals = [simulated(generator, 0.005, 0.99, True, monkeypatch) for _ in range(100)]
    assert sum(one.high < 1 for one in intervals) >= 98
