"""Reads the steps that a program reports, and chooses those that count as its steady state."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median
from typing import Any

from gpuexp.policies.base import Measurement, Phase
from gpuexp.policies.median import median_of
from gpuexp.policies.specs import default_durations_s, least_window_samples
from gpuexp.results.statistics import Interval, allowing_for_skew, consecutive_blocks, mean_interval
from gpuexp.results.stored import Option
from gpuexp.traces.injected.gpuexp_capture import FORWARD, OPTIMIZER, REPORTS_FILE
from gpuexp.workloads.program import RUN

_TARGET_CI, _LONGEST_WINDOW_S = 0.005, 8.0
# The first step has no start, and the second still allocates memory and records graphs.
_WARMUP_STEPS, _FEWEST_STEPS, _FEWEST_RUNS = 2, 2, 3
# An early part is warm-up if the interval is this many times as narrow without it.
_WARMUP_WIDENING = 2.0
_STEADY_FACTOR = 1.25
# For this long, a program may evaluate before it trains, or meet new shapes before they recur.
_LEAD_IN_S = 60.0


@dataclass(slots=True)
class TimedStep:
    """A step, or a whole run. Its times are on the time.monotonic clock."""

    start_s: float
    end_s: float
    kind: str
    # None without a loader.
    data_wait_s: float | None = None
    # Calls of a model with gradients; calls without them, and checkpoints; steps of optimizers.
    calls: Sequence[int] = (0, 0, 0)
    # Its tokens or items, and what they were counted from: "tokens", "loader" or "input".
    size: float = 0
    source: str = ""
    has_compiled: bool = False
    has_new_shape: bool = False
    # The program has made an optimizer.
    may_train: bool = False
    hook_time_s: float = 0.0

    @property
    def time_s(self) -> float:
        return self.end_s - self.start_s


class Reports:
    """What the program's processes have written so far."""

    def __init__(self, folder: Path) -> None:
        self._path, self._read_bytes = folder / REPORTS_FILE, 0
        self._path.touch()
        # By kind, and then by pid.
        self.steps = defaultdict[str, dict[int, list[TimedStep]]](lambda: defaultdict(list))
        # The other reports, by name and then by pid.
        self.said = defaultdict[str, dict[int, Any]](dict)

    def update(self) -> None:
        with self._path.open("rb") as file:
            file.seek(self._read_bytes)
            lines = [line for line in file if line.endswith(b"\n")]
        self._read_bytes += sum(map(len, lines))
        for pid, name, value in map(json.loads, lines):
            if name == "step":
                self.steps[value["kind"]][pid].append(TimedStep(**value))
            else:
                self.said[name][pid] = value

    def all_of(self, name: str) -> list[Any]:
        return [value for _, value in sorted(self.said[name].items())]

    def steps_to_time(self, takes_forward_calls: bool) -> list[TimedStep]:
        """Those of the process that has stepped for longest. Ranks keep each other's pace."""
        updates, calls = map(self._longest, (OPTIMIZER, FORWARD))
        if updates or not calls:
            return updates
        only_evaluates = _length_s(calls) > _LEAD_IN_S and not calls[-1].calls[0]
        return calls if takes_forward_calls or only_evaluates or not calls[-1].may_train else []

    def _longest(self, kind: str) -> list[TimedStep]:
        sound = (steps for pid, steps in self.steps[kind].items() if pid not in self.said["error"])
        return max(sound, key=_length_s, default=[])


def _length_s(steps: Sequence[TimedStep]) -> float:
    return steps[-1].end_s - steps[0].end_s


@dataclass(frozen=True)
class Window:
    steps: list[TimedStep]
    # All steps from the program's start, with those that were left out.
    everything: list[TimedStep]
    time_s: float
    interval: Interval | None
    stop_reason: str

    @property
    def kind(self) -> str:
        return self.steps[0].kind

    @property
    def left_out(self) -> int:
        start_s, end_s = self.steps[0].end_s, self.steps[-1].end_s
        return sum(start_s <= step.end_s <= end_s for step in self.everything) - len(self.steps)

    @property
    def steady_from_s(self) -> float:
        limit_s = _STEADY_FACTOR * self.time_s
        steady = (s for s in self.everything[1:] if s.time_s <= limit_s and not s.has_compiled)
        return min(next(steady, self.steps[0]).start_s, self.steps[0].start_s)

    def unbroken(self) -> list[TimedStep]:
        """The longest series with no step left out, since a sensor cannot skip one."""
        series = [[self.steps[0]]]
        for step in self.steps[1:]:
            if step.kind != RUN and step.start_s != series[-1][-1].end_s:
                series.append([])
            series[-1].append(step)
        return max(series, key=len)

    def measurement(self) -> Measurement:
        timed = self.unbroken()
        start_s, phases = timed[0].start_s, []
        earlier = [step for step in self.everything[1:] if step.end_s <= start_s]
        if earlier and timed[0] is self.steps[0]:
            phases.append(Phase("settle", earlier[0].start_s, start_s, len(earlier)))
        phases.append(Phase("window", start_s, timed[-1].end_s, len(timed)))
        times_s = [step.time_s for step in self.steps]
        return Measurement(self.time_s, [times_s], self.interval, self.stop_reason, phases)


@dataclass(frozen=True)
class Schedule:
    """Reads the keys of policy=sustained or policy=fixed as they apply to a program."""

    policy: Option
    on_gpu: bool

    def window(self, steps: list[TimedStep], is_final: bool) -> Window | None:
        """None if it needs more steps. With `is_final`, it takes whatever is usable."""
        if not steps:
            return None
        are_runs = steps[0].kind == RUN
        if "iterations" in self.policy:
            return self._counted(steps, max(self.policy["warmup"], not are_runs))
        asked_s = self.policy["window_s"]
        settle_s, least_s = default_durations_s(self.on_gpu, self.policy["settle_s"], asked_s)
        usual = _usual(steps[1 if are_runs else _WARMUP_STEPS :])
        timed = usual if are_runs else _after(usual, settle_s)
        if is_final:
            timed = max(timed, usual[len(usual) // 2 :], key=len) or (steps if are_runs else [])
        if len(timed) < (1 if are_runs else _FEWEST_STEPS):
            return None
        spent_s = sum(step.time_s for step in timed)
        fewest = max(least_window_samples(spent_s / len(timed)), _FEWEST_RUNS)
        # A program's steps vary more than one call does, so its default window is twice as long.
        if not is_final and (spent_s < (asked_s or 2 * least_s) or len(timed) < fewest):
            return None
        if asked_s:
            return _window(timed, steps, "window_complete")
        # Only the longest window drops an early part: a stall that recurs would pass for warm-up.
        is_over = is_final or timed[-1].end_s - timed[0].start_s >= _LONGEST_WINDOW_S
        rests = [_after(timed, spent_s * quarters / 4) for quarters in range(3 if is_over else 1)]
        widths = [_width(rest) if len(rest) >= fewest else math.inf for rest in rests]
        start = next(i for i, width in enumerate(widths) if width <= _WARMUP_WIDENING * min(widths))
        if widths[start] <= _TARGET_CI:
            return _window(rests[start], steps, "confidence_reached")
        reason = "cut_short" if is_final else "time_limit"
        return _window(rests[start], steps, reason) if is_over else None

    def _counted(self, steps: list[TimedStep], warmup: int) -> Window | None:
        count = self.policy["iterations"]
        timed = _after(_usual(steps[warmup:]), self.policy["warmup_s"] or 0)[:count]
        if len(timed) < count:
            return None
        if self.policy["use_mean"] or self.policy["sync"] == "end":
            return _window(timed, steps, "iterations_complete")
        middle = median_of(consecutive_blocks([step.time_s for step in timed]))
        return Window(timed, steps, middle.time_s, middle.interval, "iterations_complete")


def usual_calls(steps: Sequence[TimedStep]) -> list[int]:
    return list(Counter(tuple(step.calls) for step in steps).most_common(1)[0][0])


def _usual(steps: list[TimedStep]) -> list[TimedStep]:
    """Leaves out those that compile, evaluate or save, or span a skipped update."""
    if not (steps := [step for step in steps if not step.has_compiled]):
        return []
    steps = [step for step in steps if step.calls[0]] or steps  # if any trains, only those count
    pauses = min(step.calls[1] for step in steps)
    if sum(step.calls[1] == pauses for step in steps) < len(steps) / 4:  # they are part of a step
        pauses = max(step.calls[1] for step in steps)
    kept = [step for step in steps if step.calls[1] <= pauses]
    calls, _, updates = usual_calls(kept)
    same = [step for step in kept if step.calls[0] == calls or step.calls[2] != updates]
    return _without_slow_first_uses(same if 2 * len(same) > len(kept) else kept)


def _without_slow_first_uses(steps: list[TimedStep]) -> list[TimedStep]:
    """cuDNN builds a plan for each new shape, once. A larger batch may just be slower."""
    known, new = ([s for s in steps if s.has_new_shape == is_new] for is_new in (False, True))
    if len(known) < _FEWEST_STEPS or not new or _length_s(steps) > _LEAD_IN_S:
        return steps
    growth = max(1, fmean(s.size for s in new) / (fmean(s.size for s in known) or 1))
    expected_s = growth * median(s.time_s for s in known)
    return known if median(s.time_s for s in new) > _STEADY_FACTOR * expected_s else steps


def _after(steps: list[TimedStep], settle_s: float) -> list[TimedStep]:
    for index, step in enumerate(steps):
        if settle_s <= 0:
            return steps[index:]
        settle_s -= step.time_s
    return []


def _interval(steps: Sequence[TimedStep]) -> Interval | None:
    return allowing_for_skew(mean_interval([step.time_s for step in steps]), len(steps))


def _width(steps: Sequence[TimedStep]) -> float:
    return interval.relative_half_width if (interval := _interval(steps)) else math.inf


def _window(timed: list[TimedStep], steps: list[TimedStep], stop_reason: str) -> Window:
    return Window(timed, steps, fmean(s.time_s for s in timed), _interval(timed), stop_reason)
