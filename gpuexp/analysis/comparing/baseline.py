"""Compares the points of one sweep with a baseline among them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gpuexp.analysis.comparing.pairs import TIME, Pair, side_of_ratio, verdict_and_reason
from gpuexp.analysis.points import Estimate, Points, PooledPoint
from gpuexp.analysis.ranking import differ_in_size, headline_metric, with_process_noise
from gpuexp.errors import ConfigError
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from gpuexp.results.sizes import parse_bytes
from gpuexp.studies.claim import Selection, selection_text
from gpuexp.support.words import did_you_mean, listed

_MAX_LISTED = 12


class Speedup(Pair):
    """A pair whose A is the baseline."""

    def __init__(self, a: PooledPoint, b: PooledPoint, threshold: float, metric: Metric) -> None:
        super().__init__(a, b, threshold, metric)
        self.point, self.baseline = b.label, a.label
        # time_s, or the rate by which the two are compared if their steps do different work.
        self.speedup_in = metric.name
        # None if either has no valid time, or if the pair is judged by another metric.
        self.factor: Estimate | None = None
        if metric is not TIME:
            return
        if (problem := b.why_invalid() or a.why_invalid()) or self.ratio is None:
            self.reason = problem or (b if a.records else a).why_lacking("time_s")
            return
        times = with_process_noise(b, "time_s").over(with_process_noise(a, "time_s"))
        low, high = (not self.lacks_repeats and self.interval) or (times.low, times.high)
        rate, work_ratio = headline_metric(both := Points([a, b])), 1.0
        if rate in THROUGHPUTS or (rate not in ("time_s", "speedup") and differ_in_size(both)):
            work_ratio = b.value(rate) / a.value(rate) * self.ratio
        self.factor = Estimate(work_ratio / self.ratio, work_ratio / high, work_ratio / low)
        if math.isclose(work_ratio, 1):
            return
        self.speedup_in = rate
        if not (self.lacks_repeats or b.failures):
            side = side_of_ratio(self.factor.low, self.factor.high, threshold)
            side = {"higher": "better", "lower": "worse"}.get(side, side)
            self.verdict, reason = verdict_and_reason(side, threshold)
            self.reason = f"By {rate}, since the steps do different work. {reason}"
            self.may_be_slower, self.decided_by_wait = high / work_ratio > 1 + threshold, False

    def to_dict(self) -> dict[str, Any]:
        y = self.factor
        return super().to_dict() | {
            "speedup": y and y.value,
            "speedup_interval": y and [y.low, y.high],
        }


class Speedups:
    """A point's baseline is in the selection, and agrees with it on every other swept key."""

    def __init__(
        self,
        selection: Selection,
        points: Points,
        threshold: float = DEFAULT_THRESHOLD,
        metric: Metric = TIME,
    ) -> None:
        self.selection, self.metric = selection, metric
        self.baselines = points.having(lambda point: point.is_in(selection))
        self.pairs: list[Speedup] = []
        # The points that have no baseline, or several, with the keys in which those differ.
        self.unmatched: dict[PooledPoint, list[str]] = {}
        for point in (point for point in points if not point.is_in(selection)):
            if len(found := self.baselines.partners_of(point, set(selection))) == 1:
                self.pairs.append(Speedup(found[0], point, threshold, metric))
            else:
                self.unmatched[point] = [key for key, n in found.value_counts().items() if n > 1]


def read_baseline(typed: Sequence[str], points: Points) -> Selection:
    """Parses --baseline KEY=VALUE. KEY may be only the last part of a swept key."""
    selection = {}
    for text in typed:
        name, has_value, value = (part.strip() for part in text.partition("="))
        if not has_value:
            examples = f", such as {points[0].label.split()[-1]}" if points[0].swept else ""
            raise ConfigError(f"--baseline {text}: write it as KEY=VALUE{examples}.")
        key = _key_named(name.lstrip("+"), points)
        selection[key] = [_value_named(key, value.strip("'\""), points)]
    count = sum(point.is_in(selection) for point in points)
    if count in (0, len(points)):
        cause = "no point has all of that" if count == 0 else "every point has that"
        raise ConfigError(
            f"--baseline {selection_text(selection)}: {cause}. Name what only the baseline has."
        )
    return selection


def _key_named(name: str, points: Points) -> str:
    swept = points.swept_keys + (["arm"] if any(point.arm for point in points) else [])
    ending = [key for key in swept if key.endswith(f".{name}")]
    if name in swept or (not ending and any(name in point.settings for point in points)):
        return name
    if len(ending) == 1:
        return ending[0]
    known = f"The swept keys are {', '.join(swept)}." if swept else "It sweeps no key."
    problem = "several swept keys end in that." if ending else "the sweep has no such key."
    raise ConfigError(f"--baseline {name}: {problem}{did_you_mean(name, swept)} {known}")


def _value_named(key: str, text: str, points: Points) -> Any:
    """The value as the points' configs hold it."""
    values: dict[str, Any] = {}
    for point in points:
        if key in point.settings:
            value = point.settings[key]
            values |= {value_text(value): value, value_text(point.swept.get(key, value)): value}
    if text in values:
        return values[text]
    alike = [value for known, value in values.items() if known.lower() == text.lower()]
    with suppress(ValueError):
        number = parse_bytes(text) if key == "shape.bytes" else float(text)
        alike += [v for v in values.values() if type(v) in (int, float) and v == number]
    if len(set(map(value_text, alike))) == 1:
        return alike[0]
    hint = f"{did_you_mean(text, values)} The values are {listed([*values], _MAX_LISTED)}."
    raise ConfigError(f"--baseline {key}={text}: no point has that value.{hint}")
