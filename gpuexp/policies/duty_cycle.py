"""Load for part of the time."""

import time
from dataclasses import replace

from gpuexp.timers.base import Sampling, Task, Timer, Traits


class DutyCycledTimer:
    """Follows each sample of another timer with idle time, which counts as part of the sample."""

    traits = Traits(eager=False)

    def __init__(self, timer: Timer, duty_cycle: float) -> None:
        self._timer, self._duty_cycle = timer, duty_cycle
        # Seconds per call without the idle time, for every sample so far.
        self.loaded_s: list[float] = []
        self._is_set_up = False

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        seconds = []
        one_sample = replace(sampling, samples=1)
        if not self._is_set_up:  # a capture or a profiler's start is no part of a cycle
            self._timer.time(task, one_sample)
            self._is_set_up = True
        for _ in range(sampling.samples):
            start_s = time.monotonic()
            [loaded_s] = self._timer.time(task, one_sample)
            end_s = start_s + loaded_s * sampling.calls / self._duty_cycle
            time.sleep(max(0.0, end_s - time.monotonic()))
            self.loaded_s.append(loaded_s)
            seconds.append((time.monotonic() - start_s) / sampling.calls)
        return seconds
