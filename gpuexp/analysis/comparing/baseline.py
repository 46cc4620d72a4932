"""Gives each point of a sweep its speed-up over a baseline within that sweep."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from gpuexp.analysis.comparing.change import TIME, side_of_ratio
from gpuexp.analysis.comparing.compare import Pair, judge_pair, verdict_and_reason
from gpuexp.analysis.comparing.matching import Unmatched
from gpuexp.analysis.points import Estimate, PooledPoint, partners_among
from gpuexp.analysis.ranking import differ_in_size, headline_metric, plausible
from gpuexp.errors import ConfigError
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.throughput import THROUGHPUTS
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from gpuexp.results.sizes import parse_bytes
from gpuexp.studies.selection import Selection, selection_text
from gpuexp.support.words import did_you_mean

_MAX_LISTED = 12


@dataclass(frozen=True)
class Speedup:
    baseline: PooledPoint
    point: PooledPoint
    # The baseline is its A. Its verdict is that of the speed-up.
    pair: Pair
    # time_s, or the rate by which the two are compared if their steps do different work.
    metric: str
    # None if either has no valid time, or if the pair is judged by another metric.
    factor: Estimate | None

    @property
    def side(self) -> str | None:
        """The colour of its bar: faster or slower, if even one process's interval says so."""
        if self.factor is None:
            return None
        side = side_of_ratio(self.factor.low, self.factor.high, DEFAULT_THRESHOLD)
        return {"higher": "faster", "lower": "slower"}.get(side)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self.pair) | {
            "baseline": self.baseline.label,
            "speedup": self.factor and self.factor.value,
            "speedup_interval": self.factor and [self.factor.low, self.factor.high],
            "speedup_in": self.metric,
        }


@dataclass(frozen=True)
class Speedups:
    selection: Selection
    baselines: list[PooledPoint]
    each: list[Speedup]
    # The points that have no baseline, or several. `differs_in` says how those differ.
    unmatched: list[Unmatched]
    # What the pairs are judged by.
    metric: Metric = TIME


def speedups_over(
    selection: Selection,
    points: Sequence[PooledPoint],
    threshold: float = DEFAULT_THRESHOLD,
    metric: Metric = TIME,
) -> Speedups:
    """A point's baseline is in the selection, and agrees with it on every other swept key."""
    baselines = [point for point in points if point.is_in(selection)]
    each, unmatched = [], []
    for point in (point for point in points if not point.is_in(selection)):
        found = partners_among(baselines, point, set(selection))
        if len(found) == 1:
            each.append(_speedup(found[0], point, threshold, metric))
        else:
            unmatched.append(Unmatched(point.label, _differing_keys(found)))
    return Speedups(selection, baselines, each, unmatched, metric)


def _differing_keys(points: Sequence[PooledPoint]) -> list[str]:
    keys = dict.fromkeys(key for point in points for key in ("arm", *point.swept))
    return [key for key in keys if len({value_text(p.settings.get(key)) for p in points}) > 1]


def _speedup(
    baseline: PooledPoint, point: PooledPoint, threshold: float, judged: Metric
) -> Speedup:
    both = [baseline, point]
    pair = replace(judge_pair(baseline, point, threshold, judged), point=point.label)
    if judged is not TIME:
        return Speedup(baseline, point, pair, judged.name, None)
    if problem := point.why_invalid() or baseline.why_invalid():
        return Speedup(baseline, point, replace(pair, reason=problem), "time_s", None)
    old, new = (plausible(p, y) if (y := p.estimate("time_s")) else None for p in both)
    if old is None or new is None or pair.ratio is None:
        lacking = baseline if old is None else point
        return Speedup(
            baseline, point, replace(pair, reason=lacking.why_lacking("time_s")), "time_s", None
        )
    metric, work_ratio = headline_metric(both), 1.0
    is_rate = metric not in ("time_s", "speedup")
    if metric in THROUGHPUTS or (is_rate and differ_in_size(both)):
        work_ratio = point.value(metric) / baseline.value(metric) * pair.ratio
    low, high = new.low / old.high, new.high / old.low
    if pair.interval and not pair.lacks_repeats:
        low, high = pair.interval
    factor = Estimate(work_ratio / pair.ratio, work_ratio / high, work_ratio / low)
    if math.isclose(work_ratio, 1):
        return Speedup(baseline, point, pair, "time_s", factor)
    if not (pair.lacks_repeats or point.failures):
        side = side_of_ratio(factor.low, factor.high, threshold)
        side = {"higher": "better", "lower": "worse"}.get(side, side)
        verdict, reason = verdict_and_reason(side, threshold)
        may_be_slower = 1 / factor.low > 1 + threshold
        reason = f"By {metric}, since the steps do different work. {reason}"
        pair = replace(pair, verdict=verdict, reason=reason, may_be_slower=may_be_slower)
    return Speedup(baseline, point, pair, metric, factor)


def read_baseline(typed: Sequence[str], points: Sequence[PooledPoint]) -> Selection:
    """From KEY=VALUE, in which the end of a swept key may stand for all of it."""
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


def _key_named(name: str, points: Sequence[PooledPoint]) -> str:
    swept = list(dict.fromkeys(key for point in points for key in point.swept))
    swept += ["arm"] if any(point.arm for point in points) else []
    ending = [key for key in swept if key.endswith(f".{name}")]
    if name in swept or (not ending and any(name in point.settings for point in points)):
        return name
    if len(ending) == 1:
        return ending[0]
    known = f"The swept keys are {', '.join(swept)}." if swept else "It sweeps no key."
    problem = "several keys end so." if ending else "the sweep has no such key."
    raise ConfigError(f"--baseline {name}: {problem}{did_you_mean(name, swept)} {known}")


def _value_named(key: str, text: str, points: Sequence[PooledPoint]) -> Any:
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
    known = ", ".join(list(values)[:_MAX_LISTED]) + (", ..." if len(values) > _MAX_LISTED else "")
    raise ConfigError(
        f"--baseline {key}={text}: no point has that value.{did_you_mean(text, values)} "
        f"The values are {known}."
    )
