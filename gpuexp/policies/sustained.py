"""Continuous load, timed once clock and power have settled: the rate that a long job gets."""

import time
from dataclasses import replace
from statistics import fmean

from gpuexp.errors import UnsupportedError
from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.pace import measure_pace, warm_up
from gpuexp.policies.specs import SustainedSpec, default_durations_s, least_window_samples
from gpuexp.results.statistics import allowing_for_skew, mean_interval
from gpuexp.timers.base import Sampling, Task, Timer, Traits, traits_of

_SAMPLES_PER_WINDOW = 50
# A step slows down under load, so the first batch aims short and later ones fill the rest.
_FIRST_GUESS_SHARE = 0.8


class Sustained(SustainedSpec):
    style = "continuous"
    agrees = True

    def measure(self, task: Task, timer: Timer) -> Measurement:
        on_gpu = task.device.type == "cuda"
        settle_s, window_s = default_durations_s(on_gpu, self.settle_s, self.window_s)
        sample_s = self.sample_s or window_s / _SAMPLES_PER_WINDOW
        resolved = {"settle_s": settle_s, "window_s": window_s, "sample_s": sample_s}
        if self.duty_cycle < 1:
            if task.prepare:
                raise UnsupportedError(
                    "A duty cycle would count a flush or a prepare as idle time. "
                    "Use policy.cache=hot and a step without a prepare."
                )
            timer = DutyCycledTimer(timer, self.duty_cycle)

        start_s = time.monotonic()
        phases = [Phase.since(start_s, "warmup", warm_up(task))]
        pace = measure_pace(task)
        calls = 1 if task.prepare else max(1, round(sample_s * self.duty_cycle / pace.cycle_s))
        # The first sample pays for the timer's set-up, and shows the pace under this timer.
        for name, duration_s, min_samples in (
            ("calibrate", 0.0, 1),
            ("settle", settle_s, 0),
            ("window", window_s, least_window_samples(calls * pace.cycle_s / self.duty_cycle)),
        ):
            start_s = time.monotonic()
            samples, sample_s = _load_for(task, timer, calls, sample_s, duration_s, min_samples)
            phases.append(Phase.since(start_s, name, calls * len(samples)))

        time_s, metrics = fmean(samples), {}
        if isinstance(timer, DutyCycledTimer):
            loaded_time_s = fmean(timer.loaded_s[-len(samples) :])
            metrics = {"loaded_time_s": loaded_time_s, "loaded_share": loaded_time_s / time_s}
        if traits_of(timer).eager and task.prepare is None:
            pace = replace(pace, call_time_s=time_s, host_time_s=min(pace.host_time_s, time_s))
        return Measurement(
            time_s,
            [samples],
            allowing_for_skew(mean_interval(samples), calls * len(samples)),
            "window_complete",
            phases,
            calls,
            pace,
            resolved={f"policy.{key}": value for key, value in resolved.items()},
            metrics=metrics,
        )


def _load_for(
    task: Task, timer: Timer, calls: int, sample_s: float, duration_s: float, min_samples: int
) -> tuple[list[float], float]:
    """Turns a duration into a number of samples, so that the timer can queue them all at once.

    Returns the samples, and a better estimate of `sample_s`.
    """
    samples: list[float] = []
    spent_s, share = 0.0, _FIRST_GUESS_SHARE
    while True:
        wanted = round(share * (duration_s - spent_s) / sample_s)
        if (count := max(wanted, min_samples - len(samples))) <= 0:
            return samples, sample_s
        start_s = time.monotonic()
        batch = timer.time(task, Sampling(count, calls, continuous=True))
        if task.prepare or traits_of(timer).eager:
            spent_s += time.monotonic() - start_s
        else:  # the timer also spends time on capturing, or on its trace, with the GPU idle
            spent_s += sum(batch) * calls
        samples += batch
        spent_s = task.agree(spent_s)
        sample_s, share = spent_s / len(samples), 1.0


class DutyCycledTimer:
    """Follows each sample of another timer with idle time, which counts as part of the sample."""

    traits = Traits(eager=False)

    def __init__(self, timer: Timer, duty_cycle: float) -> None:
        self._timer, self._duty_cycle = timer, duty_cycle
        # Seconds per call without the idle time, for every sample so far.
        self.loaded_s: list[float] = []

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        seconds = []
        one_sample = replace(sampling, samples=1)
        if not self.loaded_s:  # a capture or a profiler's start is no part of a cycle
            self._timer.time(task, one_sample)
        for _ in range(sampling.samples):
            start_s = time.monotonic()
            [loaded_s] = self._timer.time(task, one_sample)
            end_s = start_s + loaded_s * sampling.calls / self._duty_cycle
            time.sleep(max(0.0, end_s - time.monotonic()))
            self.loaded_s.append(loaded_s)
            seconds.append((time.monotonic() - start_s) / sampling.calls)
        return seconds
