"""Runs a policy with a timer, and checks that the timer suits the step."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from gpuexp.errors import TimerRefusedError
from gpuexp.measuring.monitoring import Monitors
from gpuexp.monitors.base import Report
from gpuexp.monitors.readings import Readings
from gpuexp.policies.base import Measurement, Policy
from gpuexp.policies.pace import Pace, measure_pace
from gpuexp.results.stored import Method
from gpuexp.timers.base import Sampling, Task, Timer, traits_of
from gpuexp.timers.inspection import Inspection, inspect_step


@dataclass(frozen=True)
class Timing:
    measurement: Measurement
    report: Report
    readings: Readings
    # For the record's `method`.
    notes: Method
    pace: Pace
    # What the profiler saw of the step, or why it could not look.
    inspection: Inspection | str


@dataclass(frozen=True)
class TimerChoice:
    candidates: dict[str, Timer]
    reason: str
    # A rank may neither try a second timer nor trace its step, since the others would not follow.
    among_ranks: bool = False


def time_task(task: Task, policy: Policy, choice: TimerChoice, monitors: Monitors) -> Timing:
    *preferred, last = choice.candidates
    reason, refusals = choice.reason, []
    for name in preferred:
        try:
            return _time_with(task, policy, name, choice, reason, monitors)
        except TimerRefusedError as refusal:
            task.synchronize()
            refusals.append(f"{name} refused: {refusal}")
            reason = " ".join(refusals)
    return _time_with(task, policy, last, choice, reason, monitors)


def _time_with(
    task: Task, policy: Policy, name: str, choice: TimerChoice, reason: str, monitors: Monitors
) -> Timing:
    timer = choice.candidates[name]
    measurement, report, readings = monitors.watch(
        task, lambda: policy.measure(task, _CheckedTimer(name, timer))
    )
    notes: Method = {"timer": name, "timer_reason": reason}
    timing = partial(Timing, measurement, report, readings, notes)
    if task.device.type != "cuda":  # there, call time and host time are the same
        time_s = measurement.metrics.get("loaded_time_s", measurement.time_s)
        return timing(Pace(time_s, time_s, time_s), "There is no GPU.")

    pace, traits = measurement.pace or measure_pace(task), traits_of(timer)
    if choice.among_ranks:
        return timing(pace, "A collective's kernel also waits for other ranks.")
    try:
        inspection = inspect_step(task, pace.call_time_s)
    except TimerRefusedError as refusal:
        notes["streams_unchecked"] = traits.follows_one_stream
        return timing(pace, str(refusal))
    inspection.require_suits(traits)
    return timing(pace, inspection)


class _CheckedTimer:
    """Rejects invalid samples from a plugin's timer."""

    def __init__(self, name: str, timer: Timer) -> None:
        self._name, self._timer, self.traits = name, timer, traits_of(timer)

    def time(self, task: Task, sampling: Sampling) -> Sequence[float]:
        seconds = [float(sample_s) for sample_s in self._timer.time(task, sampling)]
        valid = all(0 <= sample_s < math.inf for sample_s in seconds) and any(seconds)
        if len(seconds) != sampling.samples or not valid:
            raise ValueError(
                f"timer={self._name} must return {sampling.samples} positive, finite times in "
                f"seconds. It returned {len(seconds)}, starting with {seconds[:3]}."
            )
        return seconds
