"""Exact counts, to run a published protocol as it was written."""

import time
from statistics import fmean

from gpuexp.errors import UnsupportedError
from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.median import median_of
from gpuexp.policies.specs import FixedSpec
from gpuexp.results.statistics import allowing_for_skew, confidence_interval, consecutive_blocks
from gpuexp.timers.base import Sampling, Task, Timer

# Long enough that the waits between batches leave the device loaded.
_WARMUP_BATCH_S = 0.02


class Fixed(FixedSpec):
    style = "exact"
    agrees = True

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
        phases = [Phase.since(start_s, "warmup", self._warm_up(task))]
        if self.pause_s:
            time.sleep(self.pause_s)
        task.agree(0)  # several ranks start the window together
        start_s = time.monotonic()
        samples = timer.time(task, sampling)
        phases.append(Phase.since(start_s, "window", self.iterations))

        blocks = consecutive_blocks(samples)
        if self.use_mean:
            time_s = fmean(samples)
            interval = confidence_interval(time_s, [fmean(block) for block in blocks])
            interval = allowing_for_skew(interval, self.iterations)
        else:
            median = median_of(blocks)
            time_s, interval = median.time_s, median.interval
        return Measurement(
            time_s, [samples], interval, "iterations_complete", phases, sampling.calls
        )

    def _warm_up(self, task: Task) -> int:
        """Makes `warmup` calls, and then more for `warmup_s`. Returns the number made."""
        task.run_untimed(self.warmup)
        calls, batch = self.warmup, 1
        deadline_s = time.monotonic() + (self.warmup_s or 0)
        while self.warmup_s and not task.agree((start_s := time.monotonic()) >= deadline_s):
            task.run_untimed(batch)
            calls += batch
            if task.agree(time.monotonic() - start_s) < _WARMUP_BATCH_S:
                batch *= 2
        return calls
