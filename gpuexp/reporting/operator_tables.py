"""The tables of operators, of their groups and of counters, for a point or for a trace."""

from collections.abc import Mapping, Sequence
from typing import Any

from gpuexp.analysis.points import PooledPoint, grouped
from gpuexp.policies.specs import policy_spec
from gpuexp.reporting.blocks import Columns, Table, cells_of, name_text, time_text
from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.record import Record
from gpuexp.results.tables import (
    COUNTERS,
    GROUPS,
    IDLE_ROW,
    OPERATORS,
    PERCENTILES,
    SHAPES,
    is_explained,
)
from gpuexp.support.units import counted, significant
from gpuexp.traces.operators.kinds import short_kernel_name

_Row = Mapping[str, Any]
_MAX_MISMATCH = 0.05
# A smaller remainder of a step is not worth a sentence.
_MIN_REST_SHARE = 0.01
# By timer: what it adds to a sample, and the most seconds that this can take.
_TIMER_COSTS = {"wall": ("the launch and the wait", 100e-6), "event": ("the pair of events", 10e-6)}
_MAX_NAME, _MAX_GROUPS = 48, 5
_TIMES: Columns[_Row] = {
    "time": "time_s",
    "share": "share",
    "calls": lambda row: f"{round(row['calls'], 1):,.10g}" if row["calls"] else "-",
}
_RATES: Columns[_Row] = {
    "TFLOP/s": "tflops",
    "GB/s": "bandwidth_gb_s",
    "of roofline": "roofline_share",
}
_SPREAD: Columns[_Row] = {
    "bytes": "bytes",
    "count": "count",
    "median": "p50_s",
    "p99": "p99_s",
    "max": "max_s",
}
_DETAILS: Columns[_Row] = {
    "bound": lambda row: row["bound"] or "",
    "shapes": lambda row: name_text(row["shapes"]),
    "kernel": lambda row: name_text(row["kernels"].partition("; ")[0], _MAX_NAME),
}
_COUNTERS: Columns[_Row] = {
    "launches": "launches",
    "time": "time_s",
    "DRAM read": "dram_read_bytes",
    "written": "dram_written_bytes",
    "DRAM": "dram_share",
    "memory": "memory_share",
    "tensor": "tensor_share",
    "occupancy": "occupancy",
    "coalesced loads": "load_coalescing",
    "stores": "store_coalescing",
}


def _timer_cost(record: Record, rest_s: float) -> str | None:
    """The timer's overhead, if it can explain this remainder. Back-to-back calls have none."""
    if policy_spec(record.config["policy"]).runs_back_to_back():
        return None
    cost, most_s = _TIMER_COSTS.get(record.method["timer"], (None, 0))
    return cost if _MIN_REST_SHARE * record.metrics["time_s"] < rest_s < most_s else None


def operator_table(rows: Sequence[_Row], most: int, by_shapes: bool = False) -> Table:
    shown, rest = rows[:most], rows[most:]
    title = "Operators by their shapes" if by_shapes else "Operators"
    names = [name_text(row["operator"].removeprefix("aten::"), _MAX_NAME) for row in shown]
    details = cells_of(shown, _DETAILS if by_shapes else {})
    rest_s = sum(row["time_s"] for row in rest)
    caption = f"{len(rest):,} more took {time_text(rest_s)}." if rest else ""
    return Table(title, {"operator": names}, cells_of(shown, _TIMES | _RATES), details, caption)


def percentile_table(rows: Sequence[_Row], most: int) -> Table:
    """The few longest of each kind, since copies would otherwise be lost among the kernels."""
    by_kind = grouped((row["kind"], row) for row in rows)
    shown = [row for kind in ("copy", "call", "kernel") for row in by_kind.get(kind, [])[:most]]
    names = [name_text(short_kernel_name(row["name"]), _MAX_NAME) for row in shown]
    caption = "A call is a copy as the host sees it, with any wait for earlier work."
    labels, caption = {"each": [row["kind"] for row in shown]}, caption * ("call" in by_kind)
    return Table("Percentiles", labels, cells_of(shown, _SPREAD), {"name": names}, caption)


def group_sentences(rows: Sequence[_Row]) -> list[str]:
    """A line for each grouping, with its largest groups."""
    large = (row for row in rows if row["share"] >= 0.005)
    parts = grouped((row["by"], f"{name_text(row['group'])} {row['share']:.0%}") for row in large)
    return [f"By {by}: {', '.join(groups[:_MAX_GROUPS])}." for by, groups in parts.items()]


class Explanation:
    """What `explain` found in one of a point's processes."""

    def __init__(self, label: str, done: FinishedPoint) -> None:
        self.label, self.record = label, done.record
        self.groups = group_sentences(done.record.tables.get(GROUPS, []))
        trace = done.record.method["explain"].get("trace")
        self.trace = trace and f"{done.folder.name}/{trace}"  # relative to the sweep's folder

    @property
    def lead(self) -> str:
        record, rows = self.record, self.record.tables[OPERATORS]
        times_s = {row["operator"]: float(row["time_s"] or 0) for row in rows}
        idle_s, step_s = times_s.pop(IDLE_ROW, 0), record.metrics["time_s"]
        is_on_gpu = record.environment["device"]["type"] == "cuda"
        idle = "the GPU is idle for" if is_on_gpu else "Python and autograd take"
        busy_s = sum(times_s.values())
        text = f"Of a step's {time_text(step_s)}, operators take {time_text(busy_s)}"
        text += f", and {idle} {time_text(idle_s)}." if idle_s else "."
        rest_s = step_s - busy_s - idle_s
        if is_on_gpu and (cost := _timer_cost(record, rest_s)):
            text += f" The other {time_text(rest_s)} is {cost} around each sample."
        elif abs((ratio := 1 - rest_s / step_s) - 1) > _MAX_MISMATCH:
            text += (
                f" That is {significant(ratio)}× the step, so the kernels ran at another speed "
                "under the profiler. Go by their shares."
            )
        if abs((scale := record.method["explain"]["scale"]) - 1) > _MAX_MISMATCH:
            text += f" The traced times were multiplied by {significant(scale)} to fit the step."
        return text

    def brief_tables(self, most: int) -> list[Table]:
        tables = self.record.tables
        spread = [percentile_table(tables[PERCENTILES], most // 2)] if PERCENTILES in tables else []
        return [operator_table(tables[OPERATORS], most), *spread, *self._counters(most)]

    def all_tables(self, most: int) -> list[Table]:
        tables = self.record.tables
        first, *counters = self.brief_tables(most)
        by_shapes = operator_table(tables[SHAPES], most, by_shapes=True)
        modules: list[_Row] = [row for row in tables[GROUPS] if row["by"] == "module"]
        labels = {"module": [name_text(row["group"]) for row in modules[:most]]}
        by_module = Table("By module", labels, cells_of(modules[:most], _TIMES))
        return [table for table in (first, by_shapes, by_module, *counters) if table.numbers]

    def _counters(self, most: int) -> list[Table]:
        info = self.record.method["explain"]
        if "counted_kernels" not in info or COUNTERS not in self.record.tables:
            return []
        rows: Sequence[_Row] = self.record.tables[COUNTERS][:most]
        labels = {"kernel": [name_text(str(row["kernel"]), _MAX_NAME) for row in rows]}
        if launches := info["counted_kernels"]:
            caption = (
                f"Nsight Compute measured {counted(launches, 'launch', 'launches')} of "
                f"a step's {info['kernels']:,}, each alone and with cold caches."
            )
        else:
            caption = "The step has only copies, which Nsight Compute measured as one range."
        return [Table("Counters", labels, cells_of(rows, _COUNTERS), caption=caption)]


def explanations_of(points: Sequence[PooledPoint]) -> list[Explanation]:
    firsts = ((p, next((m for m in p.measured if is_explained(m.record)), None)) for p in points)
    return [Explanation(p.short_label(), one) for p, one in firsts if one]
