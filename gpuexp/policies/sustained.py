"""A settled window of continuous load: the rate that a long job sees."""

import math
import time
from dataclasses import dataclass, replace
from statistics import fmean

from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.pace import measure_pace, warm_up
from gpuexp.results.statistics import mean_interval
from gpuexp.timers.base import Sampling, Task, Timer, traits_of

# A GPU's power controller overshoots for about a second; a CPU only needs its threads awake.
_GPU_SETTLE_S, _GPU_WINDOW_S = 1.2, 2.0
_CPU_SETTLE_S, _CPU_WINDOW_S = 0.2, 1.0
_SAMPLES_PER_WINDOW = 50
# A load this close to its duration is complete.
_SHORTFALL = 0.03


@dataclass
class Sustained:
    settle_s: float | None
    window_s: float | None
    style = "continuous"

    def measure(self, task: Task, timer: Timer) -> Measurement:
        on_gpu = task.device.type == "cuda"
        settle_s = self.settle_s
        if settle_s is None:
            settle_s = _GPU_SETTLE_S if on_gpu else _CPU_SETTLE_S
        window_s = self.window_s or (_GPU_WINDOW_S if on_gpu else _CPU_WINDOW_S)

        start_s = time.monotonic()
        phases = [Phase.since(start_s, "warmup", warm_up(task))]
        pace = measure_pace(task)
        calls = 1 if task.prepare else max(1, round(window_s / _SAMPLES_PER_WINDOW / pace.cycle_s))
        load = _Load(task, timer, calls, calls * pace.cycle_s)
        # The first sample pays for the timer's set-up, and shows the pace under this timer.
        start_s = time.monotonic()
        load.run_for(0)
        phases.append(Phase.since(start_s, "calibrate", calls))

        start_s = time.monotonic()
        phases.append(Phase.since(start_s, "settle", calls * len(load.run_until(settle_s))))
        start_s = time.monotonic()
        samples = load.run_until(window_s, min_samples=2)
        phases.append(Phase.since(start_s, "window", calls * len(samples)))

        time_s = fmean(samples)
        if traits_of(timer).eager and task.prepare is None:
            pace = replace(pace, call_time_s=time_s, host_time_s=min(pace.host_time_s, time_s))
        return Measurement(
            time_s,
            [samples],
            mean_interval(samples),
            "window_complete",
            phases,
            calls,
            pace,
            resolved={"policy.settle_s": settle_s, "policy.window_s": window_s},
        )


@dataclass
class _Load:
    """Turns a duration into a number of samples, so that the timer can queue them all at once."""

    task: Task
    timer: Timer
    calls: int
    sample_s: float

    def run_for(self, duration_s: float, min_samples: int = 1) -> list[float]:
        count = max(min_samples, math.ceil(duration_s / self.sample_s))
        start_s = time.monotonic()
        samples = list(self.timer.time(self.task, Sampling(count, self.calls, continuous=True)))
        if self.task.prepare is None and not traits_of(self.timer).eager:
            # Such a timer spends time on capturing or on reading its trace, with the GPU idle.
            self.sample_s = fmean(samples) * self.calls
        else:
            self.sample_s = (time.monotonic() - start_s) / count
        return samples

    def run_until(self, duration_s: float, min_samples: int = 0) -> list[float]:
        """Tops the load up if the step has become faster than it was."""
        samples: list[float] = []
        left_s = duration_s
        while left_s > _SHORTFALL * duration_s:
            batch = self.run_for(left_s, max(1, min_samples - len(samples)))
            left_s -= len(batch) * self.sample_s
            samples += batch
        return samples
