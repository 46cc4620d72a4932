"""Compares two sweeps, or the points of one sweep with a baseline among them."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from statistics import fmean
from typing import Any

from gpuexp.analysis.comparing.matching import (
    Unmatched,
    differences_of,
    environment_facts,
    match_points,
)
from gpuexp.analysis.comparing.pairs import (
    TIME,
    Pair,
    judge_pair,
    metric_to_judge,
    side_of_ratio,
    verdict_and_reason,
)
from gpuexp.analysis.points import Estimate, PooledPoint, partners_among, records_of, swept_keys
from gpuexp.analysis.pooling import pooled_points
from gpuexp.analysis.ranking import differ_in_size, headline_metric, with_process_noise
from gpuexp.analysis.tuned import Tuned
from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import own_metrics
from gpuexp.results.repeats import DEFAULT_THRESHOLD
from gpuexp.results.sizes import parse_bytes
from gpuexp.studies.claim import Selection, selection_text
from gpuexp.support.words import did_you_mean

_MAX_LISTED = 12
_MIN_DRIFTING_POINTS = 3
# Drift moves all points similarly: the largest shift is at most this many times the least.
_DRIFT_SPREAD = 4
_LARGEST_DRIFT = 2


@dataclass(frozen=True)
class Comparison:
    pairs: list[Pair]
    unmatched: list[Unmatched]
    # The facts of the environment that differ, with their values in A and in B.
    differences: dict[str, tuple[str, str]]
    # The metric that the pairs are judged by, and the other metrics that the steps reported.
    metric: Metric
    own_metrics: list[Metric]
    # If all the ratios moved together, their geometric mean.
    drift: float | None


def compare_sweeps(
    a: SweepFolder,
    b: SweepFolder,
    ignore: Sequence[str] = (),
    threshold: float = DEFAULT_THRESHOLD,
    metric: str = TIME.name,
) -> Comparison:
    """Of a tuned sweep, only the winners count. The winners of two are paired by size alone."""
    (points_a, tuned_a), (points_b, tuned_b) = _points_to_compare(a), _points_to_compare(b)
    records = records_of([*points_b, *points_a])
    judged = metric_to_judge(metric, records)
    if tuned_a and tuned_b:
        searched = {*tuned_a.searched_keys, *tuned_b.searched_keys}
        held = {key for point in (*points_a, *points_b) for key in point.settings}
        ignore = [*ignore, *sorted(searched & held)]
    matched, unmatched = match_points(points_a, points_b, ignore)
    if bool(tuned_a) != bool(tuned_b):  # the other sweep may hold every point that was tried
        unmatched = [one for one in unmatched if one.side == ("A" if tuned_a else "B")]
    differences = differences_of(environment_facts(points_a), environment_facts(points_b))
    pairs = [judge_pair(*pair, threshold, judged) for pair in matched]
    has_drift = "device.name" not in differences and not judged.exact
    drift = _common_shift(pairs, threshold) if has_drift else None
    others = [one for one in own_metrics(records) if one.name != metric]
    return Comparison(pairs, unmatched, differences, judged, others, drift)


def _points_to_compare(sweep: SweepFolder) -> tuple[list[PooledPoint], Tuned | None]:
    points, tuned = pooled_points(sweep), Tuned.of(sweep)
    return tuned.winners_among(points) if tuned else points, tuned


def _common_shift(pairs: Sequence[Pair], threshold: float) -> float | None:
    """The ratio that all pairs roughly share, if a change in the machine could explain it."""
    shifts = [math.log(pair.ratio or 1) for pair in pairs if (pair.ratio or 0) > 0]
    if len(shifts) < _MIN_DRIFTING_POINTS or min(shifts) * max(shifts) <= 0:
        return None
    sizes = sorted(map(abs, shifts))
    is_alike = sizes[-1] <= _DRIFT_SPREAD * sizes[0]
    is_of_a_drifts_size = math.log1p(threshold) < fmean(sizes) < math.log(_LARGEST_DRIFT)
    return math.exp(fmean(shifts)) if is_alike and is_of_a_drifts_size else None


@dataclass(frozen=True)
class Speedup:
    baseline: PooledPoint
    point: PooledPoint
    # Its A is the baseline.
    pair: Pair
    # time_s, or the rate by which the two are compared if their steps do different work.
    metric: str
    # None if either has no valid time, or if the pair is judged by another metric.
    factor: Estimate | None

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
    # The metric that the pairs are judged by.
    metric: Metric

    @property
    def pairs(self) -> list[Pair]:
        return [one.pair for one in self.each]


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
            unmatched.append(Unmatched("B", point.label, _differing_keys(found)))
    return Speedups(selection, baselines, each, unmatched, metric)


def _differing_keys(points: Sequence[PooledPoint]) -> list[str]:
    keys = ["arm", *swept_keys(points)]
    return [key for key in keys if len({value_text(p.settings.get(key)) for p in points}) > 1]


def _speedup(
    baseline: PooledPoint, point: PooledPoint, threshold: float, judged: Metric
) -> Speedup:
    both = [baseline, point]
    pair = replace(judge_pair(baseline, point, threshold, judged), point=point.label)
    if judged is not TIME:
        return Speedup(baseline, point, pair, judged.name, None)
    old, new = (with_process_noise(p, y) if (y := p.estimate("time_s")) else None for p in both)
    problem = point.why_invalid() or baseline.why_invalid()
    if problem or old is None or new is None or pair.ratio is None:
        reason = problem or (baseline if old is None else point).why_lacking("time_s")
        return Speedup(baseline, point, replace(pair, reason=reason), "time_s", None)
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
        pair = replace(pair, verdict=verdict, reason=reason)
        pair = replace(pair, may_be_slower=may_be_slower, decided_by_wait=False)
    return Speedup(baseline, point, pair, metric, factor)


def read_baseline(typed: Sequence[str], points: Sequence[PooledPoint]) -> Selection:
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


def _key_named(name: str, points: Sequence[PooledPoint]) -> str:
    swept = swept_keys(points) + (["arm"] if any(point.arm for point in points) else [])
    ending = [key for key in swept if key.endswith(f".{name}")]
    if name in swept or (not ending and any(name in point.settings for point in points)):
        return name
    if len(ending) == 1:
        return ending[0]
    known = f"The swept keys are {', '.join(swept)}." if swept else "It sweeps no key."
    problem = "several swept keys end in that." if ending else "the sweep has no such key."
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
