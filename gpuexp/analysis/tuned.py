"""The winner of a tuned sweep, from its folder."""

import re
from dataclasses import dataclass

from gpuexp.config.scope import is_sweep_wide
from gpuexp.planning.labels import value_text
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.results.record import Record
from gpuexp.results.stored import StoredPoint
from gpuexp.results.tuning import Standings, Tuning, pooled_metrics


@dataclass(frozen=True)
class Tuned:
    tuning: Tuning
    standings: Standings
    # The trials' entries in the plan, by index.
    points: dict[int, StoredPoint]
    typed_overrides: list[str]

    @classmethod
    def of(cls, sweep: SweepFolder) -> "Tuned | None":
        if not (stored := sweep.plan.get("tuning")):
            return None
        tuning, finished = Tuning(**stored), {p.folder.name: p.record for p in sweep.finished()}
        planned = [point for point in sweep.plan["points"] if point["folder"] in finished]
        records = {(p["index"], p["repeat"]): finished[p["folder"]] for p in planned}
        points = {point["index"]: point for point in planned}
        return cls(tuning, Standings(tuning, records), points, sweep.plan["overrides"])

    def best(self) -> dict[str, object] | None:
        """What best.json holds."""
        if (winner := self.standings.winner) is None:
            return None
        return {"overrides": self.overrides_of(winner), "metrics": self.metrics_of(winner)}

    def metrics_of(self, index: int) -> dict[str, float]:
        records: list[Record] = self.standings.again[index]
        return pooled_metrics(records, records[0].metrics)

    def overrides_of(self, index: int) -> list[str]:
        """They run this point alone."""
        point = self.points[index]
        chosen = point["swept"] | ({"arm": point["arm"]} if point["arm"] else {})
        kept, signs = [], {}
        for text in self.typed_overrides:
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
