"""A sweep's tables for the terminal and the report. A row pools a point's repeats."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from gpuexp.analysis.comparing.baseline import Speedup, Speedups
from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.analysis.points import Points, PooledPoint
from gpuexp.policies.specs import policy_spec
from gpuexp.reporting.blocks import Cells, Columns, Table, cells_of
from gpuexp.results.labels import setting_text
from gpuexp.results.metrics.derived import is_bound_by_memory
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS
from gpuexp.results.metrics.registry import METRICS, own_metrics, why_incomparable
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


def summarize(points: Points, swept: Sequence[str], speedups: Speedups | None = None) -> Table:
    """The title holds the conditions that all rows share. Each point must have a record."""
    rows = [[done.record for done in point.measured or point.finished] for point in points]
    shared, varying = _conditions_by_heading(rows, swept)
    processes = [len(point.records) for point in points]
    if len(set(processes) - {0}) > 1:
        varying["repeats"] = [str(count or "") for count in processes]
    elif max(processes, default=0) > 1:
        shared.append(f"{max(processes)} repeats")
    metrics = (_speedup_cells(points, speedups) if speedups else {}) | _metric_cells(points)
    codes = [", ".join(dict.fromkeys(c for r in row for c in r.finding_codes)) for row in rows]
    findings = {"findings": codes} if any(codes) else {}
    return Table(" · ".join(shared), _label_cells(points, swept) | varying, metrics, findings)


def _label_cells(points: Points, swept: Sequence[str]) -> Cells:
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


def _metric_cells(points: Points) -> Cells:
    cells: Cells = {}
    records = points.records
    for metric in main_metrics(records):
        name, heading = metric.name, metric.heading
        if not heading or heading in cells or why_incomparable(name, records):
            heading = name
        # Points may describe a metric differently. A cell omits a unit that the heading shows.
        described = (replace(point.metric(name), heading=heading) for point in points)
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
    if not any(map(is_bound_by_memory, records)):
        present.discard("mbu")
    is_shared = records and all(record.display == records[0].display for record in records)
    display = records[0].display if is_shared else Display()
    first = display.get("columns", [*THROUGHPUTS, "time_s", "time_ci"])
    present -= {*display.get("omitted", ())}
    metrics = [m for m in (*METRICS.values(), *own_metrics(records)) if m.name in present]
    occasions = ["paced", "always"] if "spikes" in present else ["always"]
    occasions += sorted({code for record in records for code in record.finding_codes})
    shown = dict.fromkeys(m for when in occasions for m in metrics if when in m.shown.split())
    shown |= dict.fromkeys(m for m in metrics if m.name in display.get("columns", ()))
    return sorted(shown, key=lambda m: first.index(m.name) if m.name in first else len(first))


def _speedup_cells(points: Points, speedups: Speedups) -> Cells:
    pairs = {one.b: one for one in speedups.pairs}
    texts = dict.fromkeys(speedups.baselines, "baseline")
    return {
        "speed-up": [texts.get(point) or speedup_text(pairs.get(point)) for point in points],
        "its 95% CI": [speedup_interval_text(pairs[p]) if p in pairs else "" for p in points],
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
    return f"({text})" if speedup.lacks_repeats else text


class _Condition(NamedTuple):
    value: object
    # How it reads above the table, with {} for the value.
    phrase: str = "{}"
    # The config key that it shows, if that is not its heading. A swept key has its column already.
    key: str | None = None


def _conditions_by_heading(
    rows: Sequence[Sequence[Record]], swept: Sequence[str]
) -> tuple[list[str], Cells]:
    """How the numbers were taken: phrases that hold for all rows, and columns for what differs."""
    each = [[_conditions(record, swept) for record in row] for row in rows]
    shared, varying = [], {}
    for heading in _merged_order([list(repeats[0]) for repeats in each]):
        column = [[one[heading] for one in repeats if heading in one] for repeats in each]
        column = [[one for one in repeats if one.value not in (None, "")] for repeats in column]
        known = [*chain(*column)]
        if not known or any((condition.key or heading) in swept for condition in known):
            continue
        # If repeats had different devices or timers, the row names them all.
        cells = [" and ".join(dict.fromkeys(str(one.value) for one in own)) for own in column]
        texts = {c for c, row in zip(cells, rows, strict=True) if c or row[0].status == "ok"}
        if len(texts) == 1:
            shared.append(known[0].phrase.format(*texts))
        else:
            varying[heading] = cells
    return shared, varying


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
        "variant": _Condition(variant, key=f"workload.{spec.variant_key}"),
        "workload.ranks": _Condition(ranks.count, "{} ranks"),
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


def model_table(points: Points) -> Table | None:
    """The memory of models, and the time that compiling them took."""
    if not (models := [point for point in points if "model" in point.method]):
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


def rank_table(points: Points) -> Table | None:
    """Each rank's time with nothing sent, and its memory, for steps that both compute and send."""
    sending = (point for point in points if point.values(SENT_BYTES.name))
    rows = [(p, rank) for p in sending for rank in p.method.get("collective", {}).get("ranks", ())]

    def cell(metric: Metric, row: tuple[PooledPoint, Mapping[str, Any]]) -> str:
        return metric.text(row[1][metric.name]) if metric.name in row[1] else "-"

    memory, power = METRICS["peak_memory_bytes"], METRICS["power_w"]
    shown = {"compute": COMPUTE_TIME, "memory": memory, "power": power}
    if not (numbers := cells_of(rows, {h: partial(cell, metric) for h, metric in shown.items()})):
        return None
    labels = {"point": [point.short_label() for point, _ in rows]} if len(points) > 1 else {}
    return Table("Ranks", labels | {"rank": [str(rank["rank"]) for _, rank in rows]}, numbers)
