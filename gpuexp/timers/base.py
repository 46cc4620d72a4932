"""The timer protocol."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    import torch

    from gpuexp.results.statistics import Interval


@dataclass(frozen=True)
class Task:
    """A step as timers and policies see it."""

    run: Callable[[], object]
    device: torch.device
    # Waits for all of the device's streams; does nothing on a CPU.
    synchronize: Callable[[], object]
    # Runs untimed before each call, the flush for a cold cache included.
    prepare: Callable[[], object] | None = None
    # Among several ranks, waits for all and returns the largest of their values.
    agree: Callable[[float], float] = float
    # Gives the interval of a result other than the median time, such as a speed-up, from the number
    # of samples so far.
    interval_of: Callable[[int], Interval | None] | None = None
    # The step needs no further warm-up.
    is_warm: bool = False

    def run_untimed(self, calls: int) -> None:
        for _ in range(calls):
            if self.prepare:
                self.prepare()
            self.run()
        self.synchronize()


@dataclass(frozen=True)
class Sampling:
    """Asks for `samples` samples, each of `calls` calls in a row.

    `calls` is 1 if the task has a `prepare`. Continuous samples follow each other without a wait
    for the device, and cover the whole time that passes. Otherwise each stands alone.
    """

    samples: int
    calls: int = 1
    continuous: bool = False


@dataclass(frozen=True)
class Traits:
    """What a timer may declare, as its attribute `traits`."""

    needs_gpu: bool = False
    # It misses work that the current stream does not wait for.
    follows_one_stream: bool = False
    # It launches the step as a plain caller would, at the same cost.
    eager: bool = True
    # Its overhead is negligible only in samples at least this long, made of several calls.
    min_sample_s: float = 0.0
    # It reads the host's clock around a call and a sync, so a policy may do that itself.
    is_host_clock: bool = False


class Timer(Protocol):
    def time(self, task: Task, sampling: Sampling) -> Sequence[float]:
        """Seconds per call for each sample. Raises TimerRefusedError if they would be wrong."""


def traits_of(timer: Timer) -> Traits:
    return getattr(timer, "traits", Traits())
