"""Times single calls, two at a time, until the speed-up (or else the time) is precise enough."""

import time

from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.median import Median, median_of
from gpuexp.policies.pace import warm_up
from gpuexp.policies.specs import TurnsSpec
from gpuexp.results.statistics import consecutive_blocks
from gpuexp.timers.base import Sampling, Task, Timer

# A slow step may stop before min_turns, once it has this many turns and this multiple of the limit.
_OVERTIME_FACTOR, _MIN_TURNS_IF_SLOW = 10, 8
# The interval is computed again whenever the number of turns has grown by this share.
_GROWTH = 0.15


class Turns(TurnsSpec):
    style = "isolated"

    def measure(self, task: Task, timer: Timer) -> Measurement:
        start_s = time.monotonic()
        phases = [] if task.is_warm else [Phase.since(start_s, "warmup", warm_up(task))]
        start_s, samples, stop_reason = time.monotonic(), list[float](), None
        next_check = self.min_turns
        while stop_reason is None:
            samples += timer.time(task, Sampling(2))
            if len(samples) >= next_check:
                next_check = round(len(samples) * (1 + _GROWTH))
                if self._is_precise_enough(task, samples):
                    stop_reason = "confidence_reached"
            if not stop_reason and self._is_out_of_time(time.monotonic() - start_s, len(samples)):
                stop_reason = "time_limit"
        phases.append(Phase.since(start_s, "burst", len(samples)))
        median = _median(samples)
        return Measurement(median.time_s, [samples], median.interval, stop_reason, phases)

    def _is_precise_enough(self, task: Task, samples: list[float]) -> bool:
        interval = task.interval_of(len(samples)) if task.interval_of else _median(samples).interval
        return interval is not None and interval.within(self.target_ci)

    def _is_out_of_time(self, spent_s: float, turns: int) -> bool:
        if turns >= self.min_turns:
            return spent_s >= self.time_limit_s
        return turns >= _MIN_TURNS_IF_SLOW and spent_s >= _OVERTIME_FACTOR * self.time_limit_s


def _median(samples: list[float]) -> Median:
    return median_of(consecutive_blocks(samples), may_stop_early=True)
