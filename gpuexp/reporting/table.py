"""A sweep's table as text, for the terminal and the report alike. A row pools a point's repeats."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpuexp.analysis.comparing.baseline import Speedup, Speedups
from gpuexp.analysis.points import PooledPoint, records_of
from gpuexp.reporting.conditions import shared_and_varying
from gpuexp.results.labels import setting_text
from gpuexp.results.metrics.built_in import METRICS
from gpuexp.results.metrics.derived import is_bound_by_memory
from gpuexp.results.metrics.lookup import describe, own_metrics, why_incomparable
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.throughput import THROUGHPUTS
from gpuexp.results.record import Record, flat_config
from gpuexp.results.stored import Display
from gpuexp.results.validity import flaw_of
from gpuexp.support.units import significant

# Columns, by heading.
Cells = dict[str, list[str]]
# Two repeats that disagree give an interval of any width.
_WIDEST_INTERVAL = 1000


@dataclass(frozen=True)
class Summary:
    row_count: int
    # How the numbers were taken: what all rows share, and what varies.
    shared: list[str]
    varying: Cells
    labels: Cells
    metrics: Cells
    findings: Cells


def summarize(
    points: Sequence[PooledPoint], swept: Sequence[str], speedups: Speedups | None = None
) -> Summary:
    """Each point must have a record."""
    rows = [[done.record for done in point.measured or point.finished] for point in points]
    shared, varying = shared_and_varying(rows, swept)
    processes = [len(point.records) for point in points]
    if len(set(processes) - {0}) > 1:
        varying["repeats"] = [str(count or "") for count in processes]
    elif max(processes, default=0) > 1:
        shared.append(f"{max(processes)} repeats")
    metrics = _metric_cells(points)
    if speedups:
        metrics = _speedup_cells(points, speedups) | metrics
    codes = [", ".join(dict.fromkeys(c for r in row for c in r.finding_codes)) for row in rows]
    findings = {"findings": codes} if any(codes) else {}
    return Summary(len(points), shared, varying, _label_cells(points, swept), metrics, findings)


def _label_cells(points: Sequence[PooledPoint], swept: Sequence[str]) -> Cells:
    labels: Cells = {}
    if any(point.arm for point in points):
        labels["arm"] = [point.arm or "" for point in points]
    # An arm may hold constant a key that another one sweeps.
    settings = [
        {k: v for k, v in flat_config(p.finished[0].record).items() if v is not None} | p.swept
        for p in points
    ]
    for key in swept:
        labels[key] = [setting_text(key, row[key]) if key in row else "" for row in settings]
    if any(len(point.records) < len(point.finished) or point.flaw() for point in points):
        labels["status"] = list(map(_status_text, points))
    return labels


def _status_text(point: PooledPoint) -> str:
    counts = Counter(
        "invalid" if flaw_of([done.record]) else done.record.status for done in point.finished
    )
    return ", ".join(f"{n} {status}" if len(counts) > 1 else status for status, n in counts.items())


def _metric_cells(points: Sequence[PooledPoint]) -> Cells:
    cells: Cells = {}
    records = records_of(points)
    for metric in main_metrics(records):
        name, heading = metric.name, metric.heading
        if not heading or heading in cells or why_incomparable(name, records):
            heading = name
        # Each point is read by its own description, and the heading says which unit is implied.
        cells[heading] = [
            "-"
            if value is None
            else replace(describe(name, p.records), heading=heading).cell(value)
            for p in points
            for value in [_cell_value(p, name)]
        ]
    return cells


def _cell_value(point: PooledPoint, name: str) -> float | None:
    if name == "time_ci" and len(point.records) > 1 and (time := point.estimate("time_s")):
        return math.sqrt(time.high / time.low) - 1
    if name == "mbu" and not any(map(is_bound_by_memory, point.records)):
        return None
    return point.shown_value(name)


def main_metrics(records: Sequence[Record]) -> list[Metric]:
    """Throughput and time, a paced run's tail, the usual figures, and what findings cite."""
    present = {name for record in records for name in record.metrics}
    if all("algbw_gb_s" in r.metrics for r in records if "bandwidth_gb_s" in r.metrics):
        present.discard("bandwidth_gb_s")  # for a collective, the two are one number
    present.discard("mbu")
    if any(map(is_bound_by_memory, records)):
        present.add("mbu")
    first = [*THROUGHPUTS, "time_s", "time_ci"]
    is_shared = records and all(record.display == records[0].display for record in records)
    display = records[0].display if is_shared else Display()
    first = display.get("columns", first)
    present -= {*display.get("omitted", ())}
    metrics = [m for m in (*METRICS.values(), *own_metrics(records)) if m.name in present]
    occasions = ["paced", "always"] if "spikes" in present else ["always"]
    occasions += sorted({code for record in records for code in record.finding_codes})
    shown = dict.fromkeys(m for when in occasions for m in metrics if when in m.shown.split())
    shown |= dict.fromkeys(m for m in metrics if m.name in display.get("columns", ()))
    return sorted(shown, key=lambda m: first.index(m.name) if m.name in first else len(first))


def _speedup_cells(points: Sequence[PooledPoint], speedups: Speedups) -> Cells:
    by_point = {id(one.point): one for one in speedups.each}
    found = [by_point.get(id(point)) for point in points]
    return {
        "speed-up": [
            "baseline" if point.is_in(speedups.selection) else speedup_text(one)
            for point, one in zip(points, found, strict=True)
        ],
        "its 95% CI": [speedup_interval_text(one) if one else "" for one in found],
    }


def speedup_text(speedup: Speedup | None) -> str:
    return f"{significant(speedup.factor.value)}×" if speedup and speedup.factor else "-"


def speedup_interval_text(speedup: Speedup) -> str:
    """In brackets if it rests on a single process."""
    if speedup.factor is None:
        return "-"
    if speedup.factor.high > _WIDEST_INTERVAL * speedup.factor.low:
        return "too wide to tell"
    text = f"{significant(speedup.factor.low)} to {significant(speedup.factor.high)}"
    return f"({text})" if speedup.pair.lacks_repeats else text
