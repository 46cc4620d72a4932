import itertools

import pytest

from gpuexp import TimerRefusedError, UnsupportedError
from gpuexp.measuring import timing
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.timing import TimerChoice
from gpuexp.policies.burst import Burst
from gpuexp.policies.fixed import Fixed
from gpuexp.policies.sustained import Sustained
from gpuexp.timers.base import Traits
from gpuexp.timers.inspection import Inspection
from gpuexp.timers.wall import WallTimer
from harness.virtual_time import VirtualTime

BURST = Burst(load_s=0.015, idle_s=0.1, min_bursts=3, target_ci=0.01, time_limit_s=2)


@pytest.fixture
def clock(monkeypatch):
    return VirtualTime(monkeypatch)


def duration_s(measurement, name):
    return sum(phase.end_s - phase.start_s for phase in measurement.phases if phase.name == name)


@pytest.mark.parametrize(("step_s", "calls"), [(1e-3, 15), (0.05, 1)])
def test_burst_is_15_ms_or_one_call_after_an_idle_gap(clock, step_s, calls):
    measurement = BURST.measure(clock.task(lambda: step_s), WallTimer())
    assert [len(burst) for burst in measurement.blocks] == [calls] * 3
    assert clock.log.count("idle") == 3
    assert measurement.time_s == pytest.approx(step_s)
    assert measurement.stop_reason == "confidence_reached"


def test_bursts_that_disagree_go_on_until_the_time_limit(clock):
    task = clock.task(lambda: 1e-3 * (1 + clock.log.count("idle") % 2))
    measurement = BURST.measure(task, WallTimer())
    assert measurement.stop_reason == "time_limit"
    assert 1.2 <= clock.now_s < 1.4  # the rest of 2 s is for the point's start and its checks
    assert not measurement.interval.within(0.01)


def test_outliers_are_kept_and_do_not_move_the_median(clock):
    durations_s = itertools.chain([1e-3] * 30, [0.5], itertools.repeat(1e-3))
    measurement = BURST.measure(clock.task(lambda: next(durations_s)), WallTimer())
    assert max(itertools.chain(*measurement.blocks)) == pytest.approx(0.5)
    assert measurement.time_s == pytest.approx(1e-3)


def test_sustained_times_only_the_settled_window(clock):
    task = clock.task(lambda: 1e-3 if clock.now_s < 0.8 else 1.25e-3)
    measurement = Sustained(None, None).measure(task, WallTimer())
    window = measurement.phases[-1]
    assert measurement.time_s == pytest.approx(1.25e-3)
    assert measurement.time_s == pytest.approx((window.end_s - window.start_s) / window.steps)
    assert duration_s(measurement, "settle") >= 1.2 * 0.97
    assert duration_s(measurement, "window") == pytest.approx(2, rel=0.05)
    assert "idle" not in clock.log


def test_sustained_fills_its_window_when_the_step_speeds_up(clock):
    task = clock.task(lambda: 1e-2 if clock.now_s < 0.3 else 1e-3)
    measurement = Sustained(settle_s=0, window_s=2).measure(task, WallTimer())
    assert duration_s(measurement, "window") == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize(("step_s", "samples"), [(0.25, 8), (0.9, 5), (1.9, 5), (3, 3), (60, 2)])
def test_sustained_stretches_the_window_of_a_slow_step(clock, step_s, samples):
    measurement = Sustained(settle_s=0, window_s=2).measure(clock.task(lambda: step_s), WallTimer())
    assert measurement.phases[-1].steps == samples
    assert duration_s(measurement, "window") == pytest.approx(samples * step_s)


@pytest.mark.parametrize("policy", [BURST, Sustained(0.1, 0.2), Fixed(1, 4, "each")])
def test_prepare_precedes_every_call_and_is_not_timed(clock, policy):
    measurement = policy.measure(clock.task(lambda: 1e-3, prepare_s=4e-3), WallTimer())
    work = [event for event in clock.log if event in ("prepare", "step")]
    assert work == ["prepare", "step"] * (len(work) // 2)
    assert measurement.time_s == pytest.approx(1e-3)


@pytest.mark.parametrize(
    ("sync", "expected"),
    [("each", "step sync step sync step sync"), ("end", "step step step sync")],
)
def test_fixed_makes_exactly_its_calls_and_syncs(clock, sync, expected):
    Fixed(warmup=2, iterations=3, sync=sync).measure(clock.task(lambda: 1e-3), WallTimer())
    assert " ".join(clock.log) == f"step step sync sync {expected}"


def test_fixed_without_warm_up_keeps_the_slow_first_call(clock):
    durations_s = iter([1.0, 0.1, 0.1])
    measurement = Fixed(0, 3, "each").measure(clock.task(lambda: next(durations_s)), WallTimer())
    assert measurement.blocks == [pytest.approx([1.0, 0.1, 0.1])]


def test_one_final_sync_cannot_leave_a_prepare_out(clock):
    with pytest.raises(UnsupportedError, match="sync=each"):
        Fixed(0, 3, "end").measure(clock.task(lambda: 1e-3, prepare_s=1e-3), WallTimer())


def test_duty_cycle_counts_its_idle_time_in_the_step(clock):
    measurement = Sustained(0.2, 1, duty_cycle=0.1).measure(clock.task(lambda: 1e-3), WallTimer())
    assert measurement.time_s == pytest.approx(1e-2)
    assert measurement.metrics == pytest.approx({"loaded_time_s": 1e-3, "loaded_share": 0.1})
    assert measurement.pace.call_time_s == pytest.approx(1e-3)
    assert duration_s(measurement, "window") == pytest.approx(1, rel=0.05)


def test_fixed_pauses_between_warm_up_and_timed_calls(clock):
    warmup, window = Fixed(1, 1, "end", 0.5).measure(clock.task(lambda: 1), WallTimer()).phases
    assert window.start_s - warmup.end_s == 0.5


def time_task(task, policy, choice):
    return timing.time_task(task, policy, choice, Monitors({}))


class OneStreamTimer(WallTimer):
    traits = Traits(follows_one_stream=True)


def test_timer_that_missed_a_stream_gives_way_or_refuses(clock, monkeypatch):
    escaping = Inspection(1e-3, 2, [], streams=2, escapes_stream=True, other_devices=[])
    monkeypatch.setattr(timing, "inspect_step", lambda *_: escaping)
    task, timers = clock.task(lambda: 1e-3), {"event": OneStreamTimer()}
    with pytest.raises(TimerRefusedError, match="another stream"):
        time_task(task, BURST, TimerChoice(timers, "asked"))
    notes = time_task(task, BURST, TimerChoice(timers | {"wall": WallTimer()}, "best")).notes
    assert notes["timer"] == "wall"
    assert notes["timer_reason"].startswith("event refused")


@pytest.mark.parametrize("seconds", [[1e-3], [1e-3, float("nan")], [1e-3, -1], [0, 0]])
def test_timers_nonsense_never_becomes_a_number(clock, seconds):
    class Broken:
        def time(self, task, sampling):
            return seconds

    with pytest.raises(ValueError, match="timer=mine must return 2"):
        time_task(
            clock.task(lambda: 1e-3), Fixed(0, 2, "each"), TimerChoice({"mine": Broken()}, "")
        )


def test_fixed_can_warm_up_for_a_time_and_take_the_mean(clock):
    warmup, _ = Fixed(2, 1, "end", warmup_s=3).measure(clock.task(lambda: 1e-3), WallTimer()).phases
    assert 3 <= warmup.end_s - warmup.start_s < 3.05
    assert warmup.steps == clock.log.count("step") - 1
    durations_s = iter([1.0, 0.1, 0.1])
    task = clock.task(lambda: next(durations_s))
    assert Fixed(0, 3, "each", use_mean=True).measure(task, WallTimer()).time_s == pytest.approx(
        0.4
    )
