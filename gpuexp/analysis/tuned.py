"""The winner of a tuned sweep, from its folder."""

import re
from collections import defaultdict
from dataclasses import replace

from gpuexp.analysis.points import Points
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.labels import value_text
from gpuexp.results.record import Record
from gpuexp.results.stored import is_sweep_wide
from gpuexp.results.tuning import Standings, Tuning, pooled_metrics


class Tuned:
    def __init__(self, sweep: SweepFolder) -> None:
        plan, finished = sweep.plan, {p.folder.name: p.record for p in sweep.finished()}
        self.tuning = tuning = Tuning(**plan["tuning"] or {})
        self._typed_overrides = plan["overrides"]
        self.searched_keys = [key for key in plan["swept_keys"] if key not in tuning.size_keys]
        planned = [point for point in plan["points"] if point["folder"] in finished]
        # The trials' entries in the plan, by index.
        self.points = {point["index"]: point for point in planned}
        records = defaultdict[str, dict[tuple[int, int], Record]](dict)
        for p in planned:
            records[tuning.size_of(p["swept"])][p["index"], p["repeat"]] = finished[p["folder"]]
        # By size. A sweep over one size has the single key "".
        self.standings = {s: Standings(tuning, s, records[s]) for s in tuning.trials_by_size}
        self.has_ended = all(one.has_ended for one in self.standings.values())
        # The index of each size's winner, if it has one.
        found = ((size, one.winner) for size, one in self.standings.items())
        self.winners = {size: winner for size, winner in found if winner is not None}
        self.has_every_winner = len(self.winners) == len(self.standings)

    def winners_among(self, points: Points) -> Points:
        """Without their trials, which are biased: a lucky trial makes a point a finalist."""
        folders = {self.points[index]["folder"] for index in self.winners.values()}
        return Points(
            replace(point, finished=[done for done in point.finished if done.record.repeat])
            for point in points
            if any(done.folder.name in folders for done in point.finished)
        )

    def best(self) -> dict[str, object] | None:
        """What best.json holds."""
        each: dict[str, dict[str, object]] = {
            size: {"overrides": self.overrides_of(index), "metrics": self.metrics_of(index)}
            for size, index in self.winners.items()
        }
        if len(self.standings) == 1 or not each:
            return next(iter(each.values()), None)
        return {"sizes": [{"size": size, **best} for size, best in each.items()]}

    def metrics_of(self, index: int) -> dict[str, float]:
        records = self.standings[self.tuning.size_of(self.points[index]["swept"])].again[index]
        return pooled_metrics(records, records[0].metrics)

    def overrides_of(self, index: int) -> list[str]:
        """The overrides that run this point alone."""
        point = self.points[index]
        chosen = point["swept"] | ({"arm": point["arm"]} if point["arm"] else {})
        kept, signs = [], {}
        for text in self._typed_overrides:
            head = text.partition("=")[0]
            key = head.lstrip("+~")
            signs[key] = head.removesuffix(key)
            if key not in chosen and not is_sweep_wide(key):
                kept.append(text)
        return kept + [f"{signs.get(k, '')}{k}={_as_typed(value)}" for k, value in chosen.items()]


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_as_typed(item)}" for key, item in value.items()) + "}"
    is_plain = re.fullmatch(r"(?!true$|false$|null$)[A-Za-z_/][\w./+-]*|\d+[KMGT]i?B", str(value))
    if isinstance(value, str) and not is_plain:
        return "'" + value.replace("'", "\\'") + "'"
    return value_text(value)
