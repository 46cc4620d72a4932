"""Short bursts from idle: the rate before the power limit takes hold."""

import math
import time
from collections.abc import Sequence

from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.median import Median, median_of
from gpuexp.policies.pace import Pace, measure_pace, warm_up
from gpuexp.policies.specs import BurstSpec
from gpuexp.timers.base import Sampling, Task, Timer, traits_of

# A timer does work of its own for each sample, so very many samples would stretch a burst.
_MAX_SAMPLES_PER_BURST = 256
# The part of the time limit that is kept for starting the process and for the final checks.
_RESERVE_S, _MAX_RESERVE_SHARE = 0.65, 1 / 3


class Burst(BurstSpec):
    style = "isolated"
    agrees = True

    def measure(self, task: Task, timer: Timer) -> Measurement:
        start_s = time.monotonic()
        phases = [Phase.since(start_s, "warmup", warm_up(task))]
        pace = measure_pace(task)
        sampling = self._sampling(task, timer, pace)
        first_idle_s = time.monotonic()
        bursts: list[Sequence[float]] = []
        stop_reason = None
        while stop_reason is None:
            time.sleep(self.idle_s)
            start_s = time.monotonic()
            bursts.append(timer.time(task, sampling))
            phases.append(Phase.since(start_s, "burst", sampling.samples * sampling.calls))
            # Calls within a burst share a clock and a temperature, so each burst is a block.
            median = median_of(bursts, may_stop_early=True)
            if len(bursts) >= self.min_bursts:
                stop_reason = self._why_precise_enough(task, median)
            if not stop_reason and task.agree(self._is_out_of_time(first_idle_s, len(bursts))):
                stop_reason = "time_limit"
        return Measurement(
            median.time_s, bursts, median.interval, stop_reason, phases, sampling.calls, pace
        )

    def _why_precise_enough(self, task: Task, median: Median) -> str | None:
        width = median.interval.relative_half_width if median.interval else math.inf
        if not task.agree(width > self.target_ci):
            return "confidence_reached"
        if not task.agree(width > max(self.target_ci, median.tick_s / median.time_s)):
            return "timer_resolution"
        return None

    def _is_out_of_time(self, first_idle_s: float, bursts: int) -> bool:
        """Beyond `min_bursts`, another burst must fit in the limit."""
        spent_s = time.monotonic() - first_idle_s
        if bursts < self.min_bursts:
            return spent_s >= self.time_limit_s
        reserve_s = min(_RESERVE_S, _MAX_RESERVE_SHARE * self.time_limit_s)
        return spent_s + spent_s / bursts + reserve_s > self.time_limit_s

    def _sampling(self, task: Task, timer: Timer, pace: Pace) -> Sampling:
        total_calls = max(1, round(self.load_s / pace.cycle_s))
        calls = 1 if task.prepare else math.ceil(traits_of(timer).min_sample_s / pace.cycle_s)
        calls = min(max(1, calls), total_calls)
        return Sampling(min(total_calls // calls, _MAX_SAMPLES_PER_BURST), calls)
