"""Feeds a tuned sweep its points one at a time, and keeps the sweep's plan up to date."""

from bisect import bisect_left
from collections import defaultdict
from dataclasses import replace
from typing import cast

from gpuexp.errors import ConfigError
from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.plan import StoredPoint
from gpuexp.results.record import Record
from gpuexp.results.stored import Config
from gpuexp.results.tuning import Standings, Tuning
from gpuexp.runner.tuning.search import Search
from gpuexp.support.words import did_you_mean


class Tuner:
    """`plan.points` are those to choose from, and `plan.pending` those to run before any other."""

    def __init__(self, plan: Plan, tuning: Tuning) -> None:
        self._tuning, self._choices, self._pending = tuning, plan.points, list(plan.pending)
        self._by_size = defaultdict[str, list[Point]](list)
        for point in plan.points:
            self._by_size[tuning.size_of(point.swept)].append(point)
        self._searches = {
            size: Search([p.swept | {"arm": p.arm} for p in points], tuning.seed)
            for size, points in self._by_size.items()
        }
        self._records: dict[str, dict[tuple[int, int], Record]] = {s: {} for s in self._by_size}
        self._has_a_number = False

    def first_trial(self) -> Point:
        """Of a new sweep, whose plan needs a point."""
        self._pending = [self._next_trial(next(iter(self._by_size)))]
        return self._pending[0]

    def _next_trial(self, size: str) -> Point:
        return self._by_size[size][self._searches[size].ask()]

    def catch_up(self, sweep: SweepFolder) -> None:
        finished = {point.folder.name: point.record for point in sweep.finished()}
        for stored in sweep.plan["points"]:
            if stored["folder"] in finished:
                self.add(stored["index"], stored["repeat"], finished[stored["folder"]])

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
        """A step may add metrics of its own, so a mistyped name shows only now."""
        for name in (self._tuning.metric, *self._tuning.at_most, *self._tuning.at_least):
            # A score of the step's own may be NaN here, and a number at the next point.
            is_declared = name in record.method.get("metrics", {})
            if metric_of(record, name) is None and not is_declared:
                why = record.unavailable.get(name) or did_you_mean(name, record.metrics).strip()
                raise ConfigError(f"tune.*: {record.point} has no {name}. {why}".strip())

    def next_round(self, sweep: SweepFolder) -> list[Point]:
        """One point, since each is chosen from those before it. None when the search has ended."""
        if self._pending:
            return [self._pending.pop(0)]
        if point := next(filter(None, map(self._next_of, self._by_size)), None):
            sweep.add_points([cast(StoredPoint, vars(point))])
        return [point] if point else []

    def _next_of(self, size: str) -> Point | None:
        standings = Standings(self._tuning, size, self._records[size])
        if standings.needs_trials:
            return self._next_trial(size)
        if not (again := standings.next_repeat()):
            return None
        trial, repeat = self._choices[again[0]], again[1]
        config: Config = {**trial.config, "share_process": False}
        return replace(trial, repeat=repeat, folder=f"{trial.folder}_r{repeat}", config=config)
