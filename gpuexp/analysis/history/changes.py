"""Names each series, finds its changes of level, and lists what else changed with each."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from statistics import median
from typing import Any

from gpuexp.analysis.comparing import matching
from gpuexp.analysis.comparing.pairs import TIME, metric_to_judge, ratio_of
from gpuexp.analysis.history.levels import MIN_RUNS, Level, Levels, find_levels
from gpuexp.analysis.history.series import Run, Series, SeriesReader
from gpuexp.analysis.points import grouped
from gpuexp.results.folder.sweep import RESULT_FILE, read_record
from gpuexp.results.labels import value_text
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import flat_keys

# The most likely causes of a change are listed first.
_LEADING_FACTS = ("git.commit", "device.driver", "versions.torch", "host.name", "device.uuid")
# Noise of this many thresholds could hide nearly any change.
_TOO_NOISY_THRESHOLDS = 10


class Change:
    def __init__(self, runs: list[Run], before: Level, after: Level, ignore: Sequence[str]) -> None:
        self.before, self.after, self.ratio = before, after, ratio_of(after.value, before.value)
        first, last = after.start_range
        # The first sweep at the new level, and the range in which it could lie, given the noise.
        self.sweep = runs[after.start].sweep.name
        self.sweep_range = runs[first].sweep.name, runs[last].sweep.name
        # By dotted key: the values before that range, and at its end.
        facts = _facts(runs[first - 1], ignore), _facts(runs[last], ignore)
        changed = matching.differences_of(*facts)
        self.changed = {name: changed[name] for name in _LEADING_FACTS if name in changed} | changed

    def to_dict(self, metric: Metric) -> dict[str, Any]:
        before, after = self.before.value, self.after.value
        return {
            "sweep": self.sweep,
            "ratio": self.ratio,
            "value_before": before,
            "value_after": after,
            **({"time_before_s": before, "time_after_s": after} if metric is TIME else {}),
            "sweep_range": self.sweep_range,
            "changed": self.changed,
        }


class PointHistory:
    """`name` is the point's label, plus whatever tells it from other series with that label."""

    def __init__(
        self, name: str, series: Series, metric: Metric, threshold: float, ignore: Sequence[str]
    ) -> None:
        self.name, self.series, self.metric, self.threshold = name, series, metric, threshold
        runs = series.runs
        self.levels = levels = _levels_of([run.value for run in runs], metric, threshold)
        self.changes = [Change(runs, *pair, ignore) for pair in pairwise(levels.each)]
        self.is_long_enough = len(runs) >= MIN_RUNS
        most_noise = _TOO_NOISY_THRESHOLDS * max(threshold, 0.01)
        self.is_too_noisy = self.is_long_enough and (levels.noise or 0) > most_noise
        # The latest run's value, if it is an outlier. It may be the start of a new level.
        self.latest_outlier = runs[-1].value if len(runs) - 1 in levels.outliers else None
        # The value of the latest level.
        self.value, best = levels.each[-1].value, levels.each[-1].better_before
        # The change away from the best earlier level, if the latest is significantly worse.
        self.worse_since = None if best is None else self.changes[best]
        self.is_worse = bool(self.worse_since or levels.erratic_ratio)

    @property
    def slowdown(self) -> float | None:
        """How many times worse the latest level is, or the bad runs of an erratic series are."""
        if not (since := self.worse_since):
            return self.levels.erratic_ratio
        low, high = sorted([since.before.value, self.value])
        return ratio_of(high, low)

    @property
    def is_latest_run_worse(self) -> bool:
        if (latest := self.latest_outlier) is None:
            return False
        is_far = abs(latest - self.value) > self.threshold * abs(self.value)
        return is_far and self.is_worsening(self.value, latest)

    def is_worsening(self, before: float, after: float) -> bool:
        return after > before if self.metric.better == "lower" else after < before

    def to_dict(self) -> dict[str, Any]:
        series, failure = self.series, self.series.failure
        return {
            "point": self.name,
            "changes": [change.to_dict(self.metric) for change in self.changes],
            "device": series.card.name,
            "sweeps": len(series.runs),
            "metric": self.metric.name,
            "value": self.value,
            **({"time_s": self.value} if self.metric is TIME else {}),
            "noise": self.levels.noise,
            "slowdown": self.slowdown,
            "erratic": bool(self.levels.erratic_ratio),
            "odd_sweeps": [series.runs[index].sweep.name for index in self.levels.outliers],
            "broke_in": failure and failure.sweep.name,
        }


class History:
    def __init__(
        self, folder: Path, since: str | None, reader: SeriesReader, threshold: float
    ) -> None:
        series, failures = reader.read(folder, since)
        self.folder, self.sweeps, self.skipped = folder, reader.sweeps, reader.skipped
        self.metric = metric_to_judge(reader.metric, reader.examples)
        named = zip(_names(series), series, strict=True)
        self.points = [PointHistory(*one, self.metric, threshold, reader.ignore) for one in named]
        # The points that failed in the latest sweep, and have never succeeded.
        self.never_succeeded = [one for one in failures if one.index == len(self.sweeps) - 1]

    @cached_property
    def successions(self) -> dict[str, tuple[PointHistory, PointHistory]]:
        """By a key in which they differ: two series of one label, of which the second followed."""
        alike = grouped(((point.series.label, point.series.card), point) for point in self.points)
        found: dict[str, tuple[PointHistory, PointHistory]] = {}
        for old, new in (pair for group in alike.values() for pair in pairwise(group)):
            keys = _differing_keys([old.series, new.series])
            joined = {matching.identity_key(point.series.config, keys) for point in (old, new)}
            if len(joined) == 1 and old.series.runs[-1].index < new.series.runs[0].index:
                found.setdefault(keys[0], (old, new))
        return found


def _levels_of(values: Sequence[float], metric: Metric, threshold: float) -> Levels:
    """find_levels needs costs: positive values, of which less is better."""
    sign = 1 if metric.better == "lower" else -1
    if min(values) > 0:
        levels = find_levels([value**sign for value in values], threshold)
        each = [level.value**sign for level in levels.each]
    else:  # a change is then relative to the values' typical size
        size = max(median(map(abs, values)), max(map(abs, values)) / 100) or 1
        levels = find_levels([math.exp(sign * value / size) for value in values], threshold)
        each = [sign * size * round(math.log(level.value), 12) for level in levels.each]
    in_values = [replace(one, value=value) for one, value in zip(levels.each, each, strict=True)]
    return replace(levels, each=in_values)


def _facts(run: Run, ignore: Sequence[str]) -> dict[str, str]:
    """Reads the run's records again, since keeping all of a history's would take much memory."""
    records = [read_record(run.sweep / folder / RESULT_FILE) for folder in run.folders]
    settings = flat_keys(records[0].config).items()
    ignored = {key: value_text(value) for key, value in settings if matching.is_under(key, ignore)}
    return ignored | matching.facts_of(records)


def _names(series: Sequence[Series]) -> list[str]:
    names = {}
    for label, group in grouped((one.label, one) for one in series).items():
        keys, cards = _differing_keys(group), {one.card for one in group}
        for one in group:
            settings = flat_keys(one.config)
            words = [f"{key}={value_text(settings[key])}" for key in keys if key in settings]
            if len(cards) > 1:
                words += ["on", one.card.name]
                if sum(card.name == one.card.name for card in cards) > 1:
                    words.append(f"({one.card.uuid or f'{one.card.sm_count} SMs'})")
            names[id(one)] = " ".join([label, *words])
    return [names[id(one)] for one in series]


def _differing_keys(group: Sequence[Series]) -> list[str]:
    """Returns enough config keys to tell the series apart."""
    identities = [matching.identity_of(one.config, ()) for one in group]
    keys, so_far = list[str](), 1
    # Keep a key only if it separates series that the earlier keys do not.
    for key in sorted({key for one in identities for key in one}, key=lambda k: ("." in k, k)):
        parted = len({repr([one.get(name) for name in (*keys, key)]) for one in identities})
        if parted > so_far:
            keys, so_far = [*keys, key], parted
    return keys
