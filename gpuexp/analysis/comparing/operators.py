"""Which operators account for the change from one point to another."""

from collections import defaultdict
from dataclasses import dataclass

from gpuexp.analysis.points import PooledPoint
from gpuexp.results.explained import OPERATORS, is_explained

_MAX_CHANGES = 8
# Of the longer step.
_MIN_SHARE = 0.005


@dataclass(frozen=True)
class OperatorChange:
    operator: str
    time_a_s: float
    time_b_s: float
    # B's time less A's.
    change_s: float


def operator_changes(a: PooledPoint, b: PooledPoint) -> list[OperatorChange]:
    """The largest first. Empty unless both were run with `explain`."""
    in_a, in_b = _mean_times_s(a), _mean_times_s(b)
    if not (in_a and in_b):
        return []
    changes = [
        OperatorChange(name, in_a[name], in_b[name], in_b[name] - in_a[name])
        for name in [*in_a | in_b]
    ]
    least_s = _MIN_SHARE * max(sum(in_a.values()), sum(in_b.values()))
    large = (change for change in changes if abs(change.change_s) >= least_s)
    return sorted(large, key=lambda change: -abs(change.change_s))[:_MAX_CHANGES]


def _mean_times_s(point: PooledPoint) -> defaultdict[str, float]:
    tables = [record.tables[OPERATORS] for record in point.records if is_explained(record)]
    times_s = defaultdict[str, float](float)
    for row in (row for table in tables for row in table):
        times_s[str(row["operator"])] += float(row["time_s"] or 0) / len(tables)
    return times_s
