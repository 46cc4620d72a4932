"""repeats=auto: gives another process to each point whose interval is still too wide."""

import random
from collections import defaultdict
from dataclasses import replace
from typing import cast

from gpuexp.planning.plan import Plan, Point
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.plan import StoredPoint
from gpuexp.results.record import Record
from gpuexp.results.repeats import AUTO, needs_another


class AutoRepeats:
    """Feeds a sweep its rounds, as a Tuner does."""

    def __init__(self, plan: Plan) -> None:
        self._first_round = plan.points
        self._points = {point.index: point for point in (*plan.pending, *plan.points)}
        self._records = defaultdict[int, dict[int, Record]](dict)
        self._shuffler = random.Random(plan.points[0].config["seed"])
        self.points_left = len(plan.points)

    def catch_up(self, sweep: SweepFolder) -> None:
        indices = {point["folder"]: point["index"] for point in sweep.plan["points"]}
        for point in sweep.finished():
            self._records[indices[point.folder.name]][point.record.repeat] = point.record

    def add(self, index: int, repeat: int, record: Record) -> None:
        self._records[index][repeat] = record
        self.points_left -= 1

    def next_round(self, sweep: SweepFolder) -> list[Point]:
        if points := self._first_round:
            self._first_round = []
            return points
        threshold, points = sweep.plan["threshold"], []
        for index, point in self._points.items():
            if needs_another([*self._records[index].values()], AUTO, threshold):
                repeat = max(self._records[index]) + 1
                folder = f"{point.folder.rpartition('_r')[0]}_r{repeat}"
                points.append(replace(point, repeat=repeat, folder=folder))
        self._shuffler.shuffle(points)  # so that a drift does not always favour the same point
        if points:
            sweep.add_points([cast(StoredPoint, vars(point)) for point in points])
        self.points_left = len(points)
        return points
