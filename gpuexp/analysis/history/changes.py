"""Gives each series a name, its changes of level, and what else changed with each."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from gpuexp.analysis.comparing.environments import differences_of, facts_of
from gpuexp.analysis.comparing.matching import identity_key, identity_of, is_under
from gpuexp.analysis.history.levels import MIN_RUNS, Level, Levels, find_levels
from gpuexp.analysis.history.series import Run, Series, Skipped, read_series
from gpuexp.planning.labels import value_text
from gpuexp.results.folder.record_file import read_record
from gpuexp.results.folder.sweep import RESULT_FILE
from gpuexp.results.record import flat_keys

# What most often explains a change comes first.
_LEADING_FACTS = ("git.commit", "device.driver", "versions.torch", "host.name", "device.uuid")


@dataclass(frozen=True)
class Change:
    before: Level
    after: Level
    # The first sweep at the new level. Noise may leave room for others, between these two.
    sweep: str
    sweep_range: tuple[str, str]
    # By dotted name: its values before that range, and at its end.
    changed: dict[str, tuple[str, str]]

    @property
    def ratio(self) -> float:
        return self.after.time_s / self.before.time_s

    def to_dict(self) -> dict[str, Any]:
        return {
            "sweep": self.sweep,
            "ratio": self.ratio,
            "time_before_s": self.before.time_s,
            "time_after_s": self.after.time_s,
            "sweep_range": self.sweep_range,
            "changed": self.changed,
        }


@dataclass(frozen=True)
class PointHistory:
    # Its label, and whatever else tells it from the other series with that label.
    name: str
    series: Series
    levels: Levels
    changes: list[Change]

    @property
    def is_long_enough(self) -> bool:
        return len(self.series.runs) >= MIN_RUNS

    @property
    def time_s(self) -> float:
        """Of the latest level."""
        return self.levels.each[-1].time_s

    @property
    def slowdown(self) -> float | None:
        """The latest level over the fastest earlier one, if it is surely slower than that."""
        fastest = self.levels.each[-1].faster_before
        return None if fastest is None else self.time_s / self.levels.each[fastest].time_s

    @property
    def slower_since(self) -> Change | None:
        """The change that left that fastest level."""
        fastest = self.levels.each[-1].faster_before
        return None if fastest is None else self.changes[fastest]

    @property
    def odd_latest_ratio(self) -> float | None:
        """The latest run over its level, if it is odd. It may be the first of a new level."""
        runs = self.series.runs
        return runs[-1].time_s / self.time_s if len(runs) - 1 in self.levels.odd else None

    def to_dict(self) -> dict[str, Any]:
        series, breakdown = self.series, self.series.breakdown
        return {
            "point": self.name,
            "changes": [change.to_dict() for change in self.changes],
            "device": series.card.name,
            "sweeps": len(series.runs),
            "time_s": self.time_s,
            "noise": self.levels.noise,
            "slowdown": self.slowdown,
            "odd_sweeps": [series.runs[place].sweep.name for place in self.levels.odd],
            "broke_in": breakdown and breakdown.sweep.name,
        }


@dataclass(frozen=True)
class History:
    folder: Path
    threshold: float
    points: list[PointHistory]
    sweeps: list[Path]
    skipped: list[Skipped]

    @cached_property
    def successions(self) -> list[tuple[PointHistory, PointHistory, str]]:
        """Series that end before another with their label begins, and the key that parts them."""
        alike = defaultdict(list)
        for point in self.points:
            alike[point.series.label, point.series.card].append(point)
        found = []
        for old, new in (pair for group in alike.values() for pair in pairwise(group)):
            keys = _differing_keys([old.series, new.series])
            joined = {identity_key(point.series.config, keys) for point in (old, new)}
            if len(joined) == 1 and old.series.runs[-1].place < new.series.runs[0].place:
                found.append((old, new, keys[0]))
        return found


def history_of(
    folder: Path,
    threshold: float,
    ignore: Sequence[str] = (),
    per_gpu: bool = False,
    since: str | None = None,
) -> History:
    readout, points = read_series(folder, ignore, per_gpu, since), []
    for name, series in zip(_names(readout.series), readout.series, strict=True):
        levels = find_levels([run.time_s for run in series.runs], threshold)
        changes = [_change(series.runs, *pair, ignore) for pair in pairwise(levels.each)]
        points.append(PointHistory(name, series, levels, changes))
    return History(folder, threshold, points, readout.sweeps, readout.skipped)


def _change(runs: list[Run], before: Level, after: Level, ignore: Sequence[str]) -> Change:
    first, last = after.start_range
    changed = differences_of(_facts(runs[first - 1], ignore), _facts(runs[last], ignore))
    changed = {name: changed[name] for name in _LEADING_FACTS if name in changed} | changed
    sweep_range = runs[first].sweep.name, runs[last].sweep.name
    return Change(before, after, runs[after.start].sweep.name, sweep_range, changed)


def _facts(run: Run, ignore: Sequence[str]) -> dict[str, str]:
    """Its records are read again, since those of a whole history would fill the memory."""
    records = [read_record(run.sweep / folder / RESULT_FILE) for folder in run.folders]
    settings = flat_keys(records[0].config).items()
    ignored = {key: value_text(value) for key, value in settings if is_under(key, ignore)}
    return ignored | facts_of(records)


def _names(series: Sequence[Series]) -> list[str]:
    by_label = defaultdict(list)
    for one in series:
        by_label[one.label].append(one)
    names = {}
    for label, group in by_label.items():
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
    """Enough keys to tell the series apart."""
    if len(group) < 2:
        return []
    identities = [identity_of(one.config, ()) for one in group]
    keys: list[str] = []
    # A key is worth naming only if it parts series that the keys before it leave together.
    for key in sorted({key for one in identities for key in one}, key=lambda k: ("." in k, k)):
        parted, so_far = (
            {repr([one.get(name) for name in names]) for one in identities}
            for names in ([*keys, key], keys)
        )
        if len(parted) > len(so_far):
            keys.append(key)
    return keys
