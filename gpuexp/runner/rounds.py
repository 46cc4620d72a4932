"""Chooses a sweep's next points from its records so far, and adds them to the stored plan."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from gpuexp.analysis.points import grouped
from gpuexp.errors import ConfigError
from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.record import Record
from gpuexp.results.repeats import AUTO, needs_another
from gpuexp.results.stored import Config, StoredPoint
from gpuexp.results.tuning import Standings, Tuning
from gpuexp.support.words import did_you_mean


class AutoRepeats:
    """repeats=auto: gives another process to each point whose interval is still too wide."""

    def __init__(self, plan: Plan) -> None:
        self._plan, self.points_left = plan, 0
        self._records = defaultdict[int, dict[int, Record]](dict)

    def add(self, index: int, repeat: int, record: Record) -> None:
        self._records[index][repeat] = record
        self.points_left -= 1

    def rounds(self, sweep: SweepFolder) -> Iterator[list[Point]]:
        points, threshold = self._plan.points, sweep.plan["threshold"]
        by_index = {point.index: point for point in (*self._plan.pending, *points)}
        shuffler = random.Random(points[0].config["seed"])
        while points:
            self.points_left = len(points)
            yield points
            points = []
            for index, point in by_index.items():
                if needs_another([*self._records[index].values()], AUTO, threshold):
                    repeat = max(self._records[index]) + 1
                    folder = f"{point.folder.rpartition('_r')[0]}_r{repeat}"
                    points.append(replace(point, repeat=repeat, folder=folder))
            shuffler.shuffle(points)  # so that a drift does not always favour the same point
            if points:
                sweep.add_points([cast(StoredPoint, vars(point)) for point in points])


class Tuner:
    """tune.*: searches `plan.points` for the best, after running those in `plan.pending`."""

    def __init__(self, plan: Plan, tuning: Tuning) -> None:
        from gpuexp.runner.search import Search  # Optuna is optional

        self._tuning, self._choices, self._pending = tuning, plan.points, list(plan.pending)
        self._by_size = grouped((tuning.size_of(point.swept), point) for point in plan.points)
        self._searches = {
            size: Search([p.swept | {"arm": p.arm} for p in points], tuning.seed)
            for size, points in self._by_size.items()
        }
        self._records: dict[str, dict[tuple[int, int], Record]] = {s: {} for s in self._by_size}
        self._has_a_number = False

    def first_trial(self) -> Point:
        """For a new sweep, whose stored plan needs a point."""
        self._pending = [self._next_trial(next(iter(self._by_size)))]
        return self._pending[0]

    def _next_trial(self, size: str) -> Point:
        return self._by_size[size][self._searches[size].ask()]

    @property
    def points_left(self) -> int:
        return self._tuning.planned_runs - sum(map(len, self._records.values()))

    def add(self, index: int, repeat: int, record: Record) -> None:
        if record.status == "ok" and not self._has_a_number:
            self._require_metrics(record)
            self._has_a_number = True
        trial = self._choices[index]
        size = self._tuning.size_of(trial.swept)
        self._records[size][index, repeat] = record
        if not repeat:
            place = bisect_left(self._by_size[size], index, key=lambda point: point.index)
            self._searches[size].tell(place, self._tuning.loss([record]))

    def _require_metrics(self, record: Record) -> None:
        """A step may add metrics of its own, so a mistyped name can be detected only now."""
        for name in (self._tuning.metric, *self._tuning.at_most, *self._tuning.at_least):
            # A score of the step's own may be NaN here, and a number at the next point.
            is_declared = name in record.method.get("metrics", {})
            if metric_of(record, name) is None and not is_declared:
                why = record.unavailable.get(name) or did_you_mean(name, record.metrics).strip()
                raise ConfigError(f"tune.*: {record.point} has no {name}. {why}".strip())

    def rounds(self, sweep: SweepFolder) -> Iterator[list[Point]]:
        """Each has one point, since that is chosen from the results before it."""
        yield from ([point] for point in self._pending)
        while point := next(filter(None, map(self._next_of, self._by_size)), None):
            sweep.add_points([cast(StoredPoint, vars(point))])
            yield [point]

    def _next_of(self, size: str) -> Point | None:
        standings = Standings(self._tuning, size, self._records[size])
        if standings.needs_trials:
            return self._next_trial(size)
        if not (again := standings.next_repeat()):
            return None
        trial, repeat = self._choices[again[0]], again[1]
        config: Config = {**trial.config, "share_process": False}
        return replace(trial, repeat=repeat, folder=f"{trial.folder}_r{repeat}", config=config)
