"""A sweep's tables for the terminal and the report. A row pools a point's repeats."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from gpuexp.analysis.comparing.comparisons import Speedup, Speedups
from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.analysis.points import PooledPoint, records_of
from gpuexp.policies.specs import policy_spec
from gpuexp.reporting.blocks import Cells, Columns, Table, cells_of
from gpuexp.results.labels import setting_text
from gpuexp.results.metrics.derived import is_bound_by_memory
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import METRICS, describe, own_metrics, why_incomparable
from gpuexp.results.record import Record, flat_keys
from gpuexp.results.scaling import COMPUTE_TIME, SENT_BYTES
from gpuexp.results.stored import Display, disturbance_of
from gpuexp.results.validity import flaw_of
from gpuexp.support.units import significant
from gpuexp.workloads.lookup import workload_spec
from gpuexp.workloads.model.metrics import MEMORY_PARTS, OF_MODELS
from gpuexp.workloads.spec import Ranks

# Two repeats that disagree give an interval of any width.
_WIDEST_INTERVAL = 1000


def summarize(
    points: Sequence[PooledPoint], swept: Sequence[str], speedups: Speedups | None = None
) -> Table:
    """The title holds the conditions that all rows share. Each point must have a record."""
    rows = [[done.record for done in point.measured or point.finished] for point in points]
    shared, varying = _conditions_by_heading(rows, swept)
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
    return Table(" · ".join(shared), _label_cells(points, swept) | varying, metrics, findings)


def _label_cells(points: Sequence[PooledPoint], swept: Sequence[str]) -> Cells:
    labels: Cells = {}
    if any(point.arm for point in points):
        labels["arm"] = [point.arm or "" for point in points]
    # One arm may fix a key that another one sweeps.
    settings = [
        {k: v for k, v in flat_keys(p.finished[0].record.config).items() if v is not None} | p.swept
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
        # Points may describe a metric differently. A cell omits a unit that the heading shows.
        described = (replace(describe(name, p.records), heading=heading) for p in points)
        values = zip(described, (_cell_value(point, name) for point in points), strict=True)
        cells[heading] = ["-" if value is None else own.cell(value) for own, value in values]
    return cells


def _cell_value(point: PooledPoint, name: str) -> float | None:
    if name == "time_ci" and len(point.records) > 1 and (time := point.estimate("time_s")):
        return math.sqrt(time.high / time.low) - 1
    if name == "mbu" and not any(map(is_bound_by_memory, point.records)):
        return None
    return point.shown_value(name)


def main_metrics(records: Sequence[Record]) -> list[Metric]:
    """The table's metrics: throughput, time, a paced run's tail, and those that findings cite."""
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
    """In brackets if it comes from a single process."""
    if speedup.factor is None:
        return "-"
    if speedup.factor.high > _WIDEST_INTERVAL * speedup.factor.low:
        return "too wide to tell"
    text = f"{significant(speedup.factor.low)} to {significant(speedup.factor.high)}"
    return f"({text})" if speedup.pair.lacks_repeats else text


@dataclass(frozen=True)
class _Condition:
    value: str | None
    # How it reads above the table, with {} for the value.
    phrase: str = "{}"
    # The config key that it shows, if that is not its heading. A swept key has its column already.
    key: str | None = None


def _conditions_by_heading(
    rows: Sequence[Sequence[Record]], swept: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """How the numbers were taken: phrases that hold for all rows, and columns for what differs."""
    each, records = [_of_repeats(row, swept) for row in rows], [row[0] for row in rows]
    shared, varying = [], {}
    for heading in _merged_order([list(conditions) for conditions in each]):
        column = [conditions.get(heading, _Condition(None)) for conditions in each]
        known = [condition for condition in column if condition.value]
        if not known or any((condition.key or heading) in swept for condition in known):
            continue
        measured = (c for c, record in zip(column, records, strict=True) if record.status == "ok")
        if len({c.value for c in known}) == 1 and all(c.value for c in measured):
            shared.append(known[0].phrase.format(known[0].value))
        else:
            varying[heading] = [condition.value or "" for condition in column]
    return shared, varying


def _of_repeats(records: Sequence[Record], swept: Sequence[str]) -> dict[str, _Condition]:
    """If repeats had different devices or timers, the row names them all."""
    each = [_conditions(record, swept) for record in records]
    merged = {}
    for heading, condition in each[0].items():
        values = dict.fromkeys(one[heading].value for one in each if heading in one)
        merged[heading] = replace(condition, value=" and ".join(filter(None, values)) or None)
    return merged


def _merged_order(orders: list[list[str]]) -> list[str]:
    """Merges lists of headings. A new heading goes after the one that precedes it in its list."""
    merged: list[str] = []
    for order in dict.fromkeys(map(tuple, orders)):
        for position, heading in enumerate(order):
            if heading not in merged:
                merged.insert(merged.index(order[position - 1]) + 1 if position else 0, heading)
    return merged


def _conditions(record: Record, swept: Sequence[str]) -> dict[str, _Condition]:
    """By the heading that its column would have."""
    config, method = record.config, record.method
    workload, policy = config["workload"], config["policy"]
    spec, collective = workload_spec(workload), method.get("collective", {})
    ranks, variant = spec.ranks or Ranks(), workload.get(spec.variant_key or "")
    transport = ", ".join(collective.get("transports", [])) or collective.get("backend")
    of_policy = policy_spec(policy).conditions().items()
    of_workload = spec.conditions.items()
    is_shared = method.get("process", {}).get("shared")
    return {
        "device": _Condition(record.environment.get("device", {}).get("name")),
        "workload": _Condition(workload["name"]),
        "variant": _Condition(_text(variant), key=f"workload.{spec.variant_key}"),
        "workload.ranks": _Condition(_text(ranks.count), "{} ranks"),
        "workload.mode": _Condition(ranks.mode and ranks.mode.replace("_", " ")),
        "transport": _Condition(transport, "over {}"),
        "sizes": _Condition(shape_text(record, swept)),
        **{f"workload.{key}": _Condition(value, phrase) for key, (phrase, value) in of_workload},
        "dtype": _Condition(dtype_text(record)),
        "policy": _Condition(policy["name"], "policy {}"),
        **{f"policy.{key}": _Condition(value, phrase) for key, (phrase, value) in of_policy},
        "policy.cache": _Condition(policy.get("cache"), "{} cache"),
        "timed by": _Condition(method.get("timer"), "timer {}"),
        "disturbance": _Condition((disturbance_of(config) or {}).get("name"), "disturbance {}"),
        "process": _Condition("shared" if is_shared else None, "{} process"),
    }


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def model_table(points: Sequence[PooledPoint]) -> Table | None:
    """The memory of models, and the time that compiling them took."""
    if not (models := [p for p in points if p.records and "model" in p.records[0].method]):
        return None

    def cell(name: str, point: PooledPoint) -> str:
        if not point.values(name):
            return "-"
        value = point.value(name)
        return OF_MODELS[name].text(value) if name.endswith("_bytes") else f"{value:,.0f}"

    def compiling(point: PooledPoint) -> str:
        """Of the first process, since later ones use the compiler's cache."""
        first = point.records[0]
        if "compile_time_s" not in first.metrics:
            return "-"
        cached = ", from cache" if first.method["model"].get("graphs_from_cache") else ""
        return OF_MODELS["compile_time_s"].text(first.metrics["compile_time_s"]) + cached

    names = ["parameters", *(part.name for part in MEMORY_PARTS)]
    columns: Columns[PooledPoint] = {n.removesuffix("_bytes"): partial(cell, n) for n in names}
    columns |= {"compiling": compiling, "graph breaks": partial(cell, "graph_breaks")}
    labels = {"point": [point.short_label() for point in models]} if len(points) > 1 else {}
    return Table("Memory", labels, cells_of(models, columns))


def rank_table(points: Sequence[PooledPoint]) -> Table | None:
    """Each rank's time with nothing sent, and its memory, for steps that both compute and send."""
    rows = [
        (point, rank)
        for point in points
        for record in point.records[:1]
        if SENT_BYTES.name in record.metrics
        for rank in record.method.get("collective", {}).get("ranks", ())
    ]

    def cell(metric: Metric, row: tuple[PooledPoint, Mapping[str, Any]]) -> str:
        return metric.text(row[1][metric.name]) if metric.name in row[1] else "-"

    shown = {
        "compute": COMPUTE_TIME,
        "memory": METRICS["peak_memory_bytes"],
        "power": METRICS["power_w"],
    }
    if not (numbers := cells_of(rows, {h: partial(cell, metric) for h, metric in shown.items()})):
        return None
    labels = {"point": [point.short_label() for point, _ in rows]} if len(points) > 1 else {}
    return Table("Ranks", labels | {"rank": [str(rank["rank"]) for _, rank in rows]}, numbers)
