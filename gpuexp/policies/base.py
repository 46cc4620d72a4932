"""The policy protocol."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from gpuexp.policies.pace import Pace
from gpuexp.results.statistics import Interval
from gpuexp.results.step_log import StepLog
from gpuexp.results.stored import Settings
from gpuexp.timers.base import Task, Timer

TIMED_PHASES = ("window", "burst")


@dataclass(frozen=True)
class Phase:
    """A stretch of the measurement, on the time.monotonic clock that processes share.

    Monitors look for the timed load in the phase named "window".
    """

    name: str
    start_s: float
    end_s: float
    steps: int

    @classmethod
    def since(cls, start_s: float, name: str, steps: int) -> "Phase":
        return cls(name, start_s, time.monotonic(), steps)


@dataclass(frozen=True)
class Measurement:
    time_s: float
    # Seconds per call, in order. Each period of continuous load is one block.
    blocks: Sequence[Sequence[float]]
    interval: Interval | None
    stop_reason: str
    phases: list[Phase]
    calls_per_sample: int = 1
    # If None, gpuexp measures it afterwards.
    pace: Pace | None = None
    # The final value of each config key that the policy chose, by dotted name.
    resolved: Settings = field(default_factory=dict)
    # Further metrics that only this policy has.
    metrics: dict[str, float] = field(default_factory=dict)
    # What happened beside each sample, from which gpuexp explains spikes.
    steps: StepLog | None = None


class Policy(Protocol):
    """Decides when to warm up, sample and stop.

    With `agrees = True` it may run on several ranks. All ranks must make the same calls, so any
    measured time that decides their number has to pass through `task.agree`. An attribute `metrics`
    may describe the Measurement's own metrics, each as a Metric.
    """

    # Guides timer=auto. "isolated": single calls; "continuous": a window; "exact": set counts;
    # "paced": the latency of single calls.
    style: str

    def measure(self, task: Task, timer: Timer) -> Measurement:
        """Warms up, samples and stops."""
