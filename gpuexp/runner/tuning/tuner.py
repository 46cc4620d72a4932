"""Feeds a tuned sweep its points one at a time, and keeps the sweep's plan up to date."""

from dataclasses import replace
from typing import cast

from gpuexp.errors import ConfigError
from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.record import Record
from gpuexp.results.stored import StoredPoint
from gpuexp.results.tuning import FINALISTS, Standings, Tuning
from gpuexp.runner.tuning.search import Search
from gpuexp.support.suggest import did_you_mean


class Tuner:
    """`plan.points` are those to choose from, and `plan.pending` those to run before any other."""

    def __init__(self, plan: Plan, tuning: Tuning) -> None:
        self._tuning, self._choices, self._pending = tuning, plan.points, list(plan.pending)
        self._search = Search([p.swept | {"arm": p.arm} for p in plan.points], tuning.seed)
        self._records: dict[tuple[int, int], Record] = {}

    def first_trial(self) -> Point:
        """Of a new sweep, whose plan needs a point."""
        self._pending = [self._choices[self._search.ask()]]
        return self._pending[0]

    def catch_up(self, sweep: SweepFolder) -> None:
        finished = {point.folder.name: point.record for point in sweep.finished()}
        for stored in sweep.plan["points"]:
            if stored["folder"] in finished:
                self._note(stored["index"], stored["repeat"], finished[stored["folder"]])

    @property
    def points_left(self) -> int:
        """At most, unless all of the finalists fail."""
        finalists = min(FINALISTS, self._tuning.trials)
        return self._tuning.trials + finalists * self._tuning.repeats - len(self._records)

    def add(self, point: Point, record: Record) -> None:
        self._note(point.index, point.repeat, record)

    def _note(self, index: int, repeat: int, record: Record) -> None:
        is_first_number = all(earlier.status != "ok" for earlier in self._records.values())
        if record.status == "ok" and is_first_number:
            self._require_metrics(record)
        self._records[index, repeat] = record
        if not repeat:
            self._search.tell(index, self._tuning.loss([record]))

    def _require_metrics(self, record: Record) -> None:
        """A step may add metrics of its own, so a mistyped name shows only now."""
        for name in (self._tuning.metric, *self._tuning.at_most, *self._tuning.at_least):
            if metric_of(record, name) is None:
                why = record.unavailable.get(name) or did_you_mean(name, record.metrics).strip()
                raise ConfigError(f"tune.*: {record.point} has no {name}. {why}".strip())

    def next_point(self, sweep: SweepFolder) -> Point | None:
        if self._pending:
            return self._pending.pop(0)
        standings = Standings(self._tuning, self._records)
        if len(standings.trials) < self._tuning.trials:
            point = self._choices[self._search.ask()]
        elif again := standings.next_repeat():
            trial, repeat = self._choices[again[0]], again[1]
            point = replace(
                trial,
                repeat=repeat,
                folder=f"{trial.folder}_r{repeat}",
                config={**trial.config, "share_process": False},
            )
        else:
            return None
        sweep.add_point(cast(StoredPoint, vars(point)))
        return point
