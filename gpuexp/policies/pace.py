"""Warms a step up, and measures how fast a plain Python loop runs it."""

import time
from dataclasses import dataclass, replace

from gpuexp.timers.base import Task

# Allocators, autotuners and compiled graphs need a second and a third call.
_MAX_WARMUP_CALLS = 3
_WARMUP_LIMIT_S = 0.2
# Short enough not to heat the card.
_PACE_LOAD_S = 0.004
_PACE_ROUNDS = 3


@dataclass(frozen=True)
class Pace:
    # The time per call that an eager caller waits, until the device is done.
    call_time_s: float
    # The part of it that the host spends inside the step.
    host_time_s: float
    # The time per call including its `prepare`, for fitting calls into a time budget.
    cycle_s: float


def warm_up(task: Task) -> int:
    """Returns the number of calls made."""
    task.run_untimed(1)
    calls, deadline_s = 1, time.monotonic() + _WARMUP_LIMIT_S
    while calls < _MAX_WARMUP_CALLS and not task.agree(time.monotonic() >= deadline_s):
        task.run_untimed(1)
        calls += 1
    return calls


def measure_pace(task: Task) -> Pace:
    """Finds how many calls make a brief load, and returns the median of a few such loops."""
    calls, pace = 1, _loop(task, 1)
    if pace.cycle_s > _WARMUP_LIMIT_S:
        return pace
    while calls * pace.cycle_s < _PACE_LOAD_S / 2:
        calls = min(8 * calls, round(_PACE_LOAD_S / pace.cycle_s))
        pace = _loop(task, calls)
    rounds = [pace, *(_loop(task, calls) for _ in range(_PACE_ROUNDS - 1))]
    pace = sorted(rounds, key=lambda pace: pace.call_time_s)[_PACE_ROUNDS // 2]
    return replace(pace, cycle_s=task.agree(pace.cycle_s))  # ranks pick different rounds


def _loop(task: Task, calls: int) -> Pace:
    """Times `calls` calls in a plain loop, on the host's clock."""
    # A prepare has to stay out of the time, so then each call is timed alone.
    runs, calls_per_run = (calls, 1) if task.prepare else (1, calls)
    run, call_s, host_s = task.run, 0.0, 0.0
    task.synchronize()
    loop_start_s = time.perf_counter()
    for _ in range(runs):
        if task.prepare:
            task.prepare()
            task.synchronize()
        start_s = time.perf_counter()
        for _ in range(calls_per_run):
            run()
        host_s += time.perf_counter() - start_s
        task.synchronize()
        call_s += time.perf_counter() - start_s
    loop_s = task.agree(time.perf_counter() - loop_start_s)
    return Pace(call_s / calls, host_s / calls, loop_s / calls)
