"""Runs the real policies in virtual time, on made-up samples whose true median and mean are known.

intervals.py and the tests both use it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import fmean, median
from typing import Any
from unittest import mock

import numpy
import torch
import yaml

from gpuexp.support.components import build_component
from gpuexp.timers.base import Sampling, Task

POLICY_OPTIONS = Path(__file__).parents[1] / "conf/policy"
# Each draws values whose standard deviation is 1.
SHAPES: dict[str, Callable[[numpy.random.Generator, int], Any]] = {
    "normal": lambda random, count: random.standard_normal(count),
    "skewed": lambda random, count: random.standard_exponential(count),
    # One call in 50 is slower by 30 deviations.
    "spiky": lambda random, count: (
        random.standard_normal(count) + 30 * (random.random(count) < 0.02)
    ),
}


@dataclass(frozen=True)
class Noise:
    step_s: float
    shape: str
    # Standard deviations as shares of the step: of each call, and of all that one burst shares.
    within: float
    between: float = 0.0
    # The timer reads a clock that moves in ticks of this length.
    tick_s: float = 0.0

    def times_s(self, random: numpy.random.Generator, calls: int, bursts: int = 1) -> Any:
        own = self.within * SHAPES[self.shape](random, calls)
        return self.step_s * (1 + own + self.between * SHAPES[self.shape](random, bursts))


@cache
def truth_s(noise: Noise, is_mean: bool) -> float:
    """From so many calls that its own error is a few percent of the narrowest interval."""
    times_s = noise.times_s(numpy.random.default_rng(0), 10**6, bursts=10**6)
    if noise.shape == "normal":
        return noise.step_s
    if noise.shape == "skewed" and is_mean:
        return noise.step_s * (1 + noise.within + noise.between)
    return float(times_s.mean() if is_mean else numpy.median(times_s))


class SimulatedTimer:
    """It is the clock too, which only calls and sleeps advance."""

    def __init__(self, noise: Noise, seed: int) -> None:
        self.noise, self.random, self.now_s = noise, numpy.random.default_rng(seed), 0.0

    def spend(self, seconds: float) -> None:
        self.now_s += seconds

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        calls_s = self.noise.times_s(self.random, sampling.samples * sampling.calls)
        samples_s = calls_s.reshape(sampling.samples, -1).sum(axis=1)
        self.spend(float(samples_s.sum()))
        if tick_s := self.noise.tick_s:
            phases = self.random.random(sampling.samples)
            samples_s = tick_s * numpy.floor(samples_s / tick_s + phases)
        return list((samples_s / sampling.calls).tolist())


@dataclass(frozen=True)
class Outcome:
    # The share of runs whose interval held the truth.
    coverage: float
    # The median half-width, over the one that would have held the truth in 95% of these runs.
    excess_width: float
    mean_duration_s: float
    longest_duration_s: float


def default_policy(name: str, **changes: object) -> Any:
    option = yaml.safe_load((POLICY_OPTIONS / f"{name}.yaml").read_text())
    if isinstance(parent := option.pop("defaults")[0], str) and "@" not in parent:
        return default_policy(parent, **option | changes)
    del option["cache"]
    return build_component(option | changes)


def simulate(policy: Any, noise: Noise, runs: int, seed: int = 0) -> Outcome:
    timer = SimulatedTimer(noise, seed)
    task = Task(lambda: timer.spend(noise.step_s), torch.device("cpu"), lambda: None)
    is_mean = policy.style == "continuous" or getattr(policy, "use_mean", False)
    true_s, errors, widths, durations_s = truth_s(noise, is_mean), [], [], []
    clock = dict.fromkeys(("monotonic", "perf_counter"), lambda: timer.now_s)
    with mock.patch.multiple("time", sleep=timer.spend, **clock):
        for _ in range(runs):
            timer.now_s = 0.0
            measurement = policy.measure(task, timer)
            errors.append(abs(math.log(measurement.time_s / true_s)))
            widths.append(math.log1p(measurement.interval.relative_half_width))
            durations_s.append(timer.now_s)
    coverage = fmean(error <= width for error, width in zip(errors, widths, strict=True))
    needed = float(numpy.quantile(errors, 0.95))
    return Outcome(coverage, median(widths) / needed, fmean(durations_s), max(durations_s))
