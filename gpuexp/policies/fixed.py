"""Exact counts, to run a published protocol as it was written."""

import time
from dataclasses import dataclass
from statistics import median

from gpuexp.errors import UnsupportedError
from gpuexp.policies.base import Measurement, Phase
from gpuexp.results.statistics import confidence_interval, consecutive_blocks
from gpuexp.timers.base import Sampling, Task, Timer

_BLOCKS = 10


@dataclass
class Fixed:
    warmup: int
    iterations: int
    sync: str
    pause_s: float = 0.0
    style = "exact"

    def measure(self, task: Task, timer: Timer) -> Measurement:
        if self.sync == "each":
            sampling = Sampling(self.iterations)
        elif task.prepare is None:
            sampling = Sampling(1, self.iterations, continuous=True)
        else:
            raise UnsupportedError(
                "policy.sync=end would time the step's prepare too. Use policy.sync=each."
            )
        start_s = time.monotonic()
        task.run_untimed(self.warmup)
        phases = [Phase.since(start_s, "warmup", self.warmup)]
        if self.pause_s:
            time.sleep(self.pause_s)
        start_s = time.monotonic()
        samples = timer.time(task, sampling)
        phases.append(Phase.since(start_s, "window", self.iterations))

        time_s = median(samples)
        blocks = consecutive_blocks(samples, _BLOCKS)
        interval = confidence_interval(time_s, [median(block) for block in blocks])
        return Measurement(
            time_s, [samples], interval, "iterations_complete", phases, sampling.calls
        )
