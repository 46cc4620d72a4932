"""Adds up the kernels, copies, collectives and operators of traces."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from gpuexp.results.bandwidth import algbw_gb_s
from gpuexp.results.statistics import rank_of
from gpuexp.traces import schema
from gpuexp.traces.events import Intervals, Trace
from gpuexp.traces.files import TraceSet, read_paths
from gpuexp.traces.findings import findings_of
from gpuexp.traces.host import RUNTIME
from gpuexp.traces.lanes import Lane
from gpuexp.traces.names import COMPUTE, COPY, GRAPH, KERNELS, MEMSET, NCCL, OTHER_COLLECTIVE
from gpuexp.traces.operators.profile import MAX_SHAPE_ROWS, group_rows, operator_rows
from gpuexp.traces.operators.steps import profile_of
from gpuexp.traces.waiting import matched_calls

# A straggler causes waiting of over this share of the matched calls' time, and over this many times
# as much as any other rank.
_STRAGGLER_COST, _STRAGGLER_LEAD = 0.05, 2
_MAX_ROWS_OF_A_KIND = 200
_PERCENTS = {"p50_s": 50, "p99_s": 99, "max_s": 100}
_PERCENTILE_KEYS = ["kind", "name", "bytes"]


def summarize_files(*paths: str | Path) -> schema.Summary:
    """Returns what `gpuexp trace --json PATH...` prints. Raises ConfigError for a bad file."""
    return summarize(read_paths([Path(path) for path in paths]))


def summarize(trace_set: TraceSet) -> schema.Summary:
    traces, lanes = trace_set.traces, trace_set.lanes
    matched = matched_calls(lanes)
    kernels = _of_kinds(traces, *KERNELS)
    ranks = [_rank(lane, matched[matched["lane"] == index]) for index, lane in enumerate(lanes)]
    by_name = kernels.groupby("name", observed=True)["duration_ns"].agg(["size", "sum"])
    profile, losses = profile_of(traces)
    summary: schema.Summary = {
        "files": [{"path": str(t.path), "format": t.format, "rank": t.rank} for t in traces],
        "kernels": _count_and_time(kernels),
        "nccl_kernels": _count_and_time(kernels[kernels["kind"] == NCCL]),
        "memsets": _count_and_time(_of_kinds(traces, MEMSET)),
        "copies": {
            str(direction): {**_traffic(rows), "bandwidth_gb_s": _rate_gb_s(rows, "bytes")}
            for direction, rows in _of_kinds(traces, COPY).groupby("op", observed=True)
        },
        "collectives": _collectives(lanes, matched),
        **_gpu_time(lanes),
        **_waiting_split(matched),
        "straggler": _straggler(lanes, matched),
        "ranks": ranks,
        "by_kernel": [
            {"name": name, "count": count, "time_s": total_ns / 1e9}
            for name, count, total_ns in by_name.sort_values("sum", ascending=False).itertuples()
        ],
        "percentiles": _percentile_rows(traces),
        "operators": operator_rows(profile),
        "operator_shapes": operator_rows(profile, by_shapes=True)[:MAX_SHAPE_ROWS],
        "operator_groups": group_rows(profile),
        "losses": losses,
        "findings": [],
    }
    summary["findings"] = findings_of(summary, trace_set, matched)
    return summary


def _gpu_time(lanes: Sequence[Lane]) -> schema.GpuTime:
    """The times are summed over GPUs.

    A GPU that several processes used is busy only once. One that only received copies is left out.
    """
    by_gpu, communication_ns, hidden_ns = defaultdict(list), 0, 0
    for lane in filter(attrgetter("on_gpu"), lanes):
        by_gpu[lane.trace.path, lane.device, lane.window_ns].append(lane.events)
        communicating = lane.time_in(NCCL, OTHER_COLLECTIVE)
        communication_ns += communicating.total_ns
        hidden_ns += communicating.overlap_ns(lane.time_in(COMPUTE, GRAPH))
    used = {key: pd.concat(parts) for key, parts in by_gpu.items()}
    computing = {k: rows for k, rows in used.items() if rows["kind"].isin((*KERNELS, GRAPH)).any()}
    if not (gpus := computing or used):
        return cast(schema.GpuTime, dict.fromkeys(schema.GpuTime.__annotations__))
    window_s = sum(end_ns - start_ns for _, _, (start_ns, end_ns) in gpus) / 1e9
    busy_s = sum(Intervals.of(rows).total_ns for rows in gpus.values()) / 1e9
    return {
        "window_s": window_s,
        "busy_s": busy_s,
        "gpu_busy": busy_s / window_s if window_s else None,
        "communication_s": communication_ns / 1e9,
        "exposed_communication_s": (communication_ns - hidden_ns) / 1e9,
    }


def _of_kinds(traces: Sequence[Trace], *kinds: str) -> pd.DataFrame:
    columns = ["kind", "name", "op", "bytes", "duration_ns"]
    return pd.concat(t.events.loc[t.events["kind"].isin(kinds), columns] for t in traces)


def _seconds(rows: pd.DataFrame, column: str = "duration_ns") -> float:
    return int(rows[column].sum()) / 1e9


def _count_and_time(rows: pd.DataFrame) -> schema.CountAndTime:
    return {"count": len(rows), "time_s": _seconds(rows)}


def _traffic(rows: pd.DataFrame) -> schema.Traffic:
    known = rows["bytes"].dropna()
    known_bytes = sum(known.tolist())
    return {
        **_count_and_time(rows),
        "bytes": known_bytes if len(known) == len(rows) else None,
        "known_bytes": known_bytes,
        "known_share": len(known) / len(rows),
    }


def _rate_gb_s(rows: pd.DataFrame, size: str, duration: str = "duration_ns") -> float | None:
    """Divides the sums of two columns, over the rows whose size is known."""
    known = rows[rows[size].notna()]
    time_s = _seconds(known, duration)
    return algbw_gb_s(float(known[size].sum()), time_s) if time_s else None


def _waiting_split(matched: pd.DataFrame) -> schema.WaitingSplit:
    return {
        "matched_count": len(matched),
        "waiting_s": _seconds(matched, "waiting_ns") if len(matched) else None,
        "transfer_s": _seconds(matched, "transfer_ns") if len(matched) else None,
    }


def _collectives(
    lanes: Sequence[Lane], matched: pd.DataFrame
) -> dict[str, schema.CollectiveTotals]:
    calls = [lane.calls for lane in lanes if len(lane.calls)]
    by_op: dict[str, schema.CollectiveTotals] = {}
    for op, rows in pd.concat(calls).groupby("op") if calls else ():
        own = matched[matched["op"] == op]
        by_op[str(op)] = {
            **_traffic(rows),
            "algbw_gb_s": _rate_gb_s(rows, "bytes"),
            "busbw_gb_s": _rate_gb_s(rows, "bus_bytes"),
            **_waiting_split(own),
            "transfer_busbw_gb_s": _rate_gb_s(own, "bus_bytes", "transfer_ns"),
        }
    return dict(sorted(by_op.items(), key=lambda item: -item[1]["time_s"]))


def _rank(lane: Lane, matched: pd.DataFrame) -> schema.RankTotals:
    return {
        "name": lane.name,
        "rank": lane.trace.rank,
        "path": str(lane.trace.path),
        "device": lane.trace.device_names.get(lane.device, lane.device),
        **_gpu_time([lane]),
        **_waiting_split(matched),
        "caused_waiting_s": _seconds(matched, "caused_ns") if len(matched) else None,
    }


def _straggler(lanes: Sequence[Lane], matched: pd.DataFrame) -> schema.Straggler | None:
    names = [lanes[number].rank_name for number in matched["lane"]]
    caused_s = matched.assign(name=names).groupby("name")["caused_ns"].sum() / 1e9
    if len(caused_s) < 2:
        return None
    (name, worst_s), (_, second_s) = caused_s.nlargest(2).items()
    total_s = _seconds(matched, "waiting_ns") + _seconds(matched, "transfer_ns")
    if worst_s <= max(_STRAGGLER_COST * total_s, _STRAGGLER_LEAD * second_s):
        return None
    rank = next(lane.trace.rank for lane in lanes if lane.rank_name == name)
    return {"name": str(name), "rank": rank, "caused_waiting_s": float(worst_s)}


def _percentile_rows(traces: Sequence[Trace]) -> list[schema.Percentiles]:
    """The longest in total first. Copies of different sizes have rows of their own."""
    events = pd.concat(part for trace in traces for part in _timed(trace))
    groups = events.groupby(_PERCENTILE_KEYS, dropna=False, observed=True)["duration_ns"]
    largest = groups.sum().sort_values(ascending=False).groupby("kind").head(_MAX_ROWS_OF_A_KIND)
    rows: list[schema.Percentiles] = []
    for kind, name, size in largest.index:
        times_s = np.sort(groups.get_group((kind, name, size)).to_numpy()) / 1e9
        row = {"kind": kind, "name": name, "bytes": None if size < 0 else int(size)}
        row |= {"count": len(times_s), "time_s": float(times_s.sum())}
        row |= {key: float(times_s[rank_of(len(times_s), p)]) for key, p in _PERCENTS.items()}
        rows.append(cast(schema.Percentiles, row))
    return rows


def _timed(trace: Trace) -> Iterator[pd.DataFrame]:
    events, host = trace.events, trace.host
    kernels, copies = events[events["kind"].isin(KERNELS)], events[events["kind"] == COPY]
    yield kernels[["name", "duration_ns"]].assign(kind="kernel", bytes=-1)
    sizes = copies["bytes"].fillna(-1).astype("int64")
    yield copies[["duration_ns"]].assign(kind="copy", name=copies["op"].astype(str), bytes=sizes)
    # A copy that is slow for its caller is often not slow on the GPU.
    by_launch = dict(zip(copies["launch"], zip(copies["op"], sizes, strict=True), strict=True))
    calls = [
        ("call", f"{what.name} {copy[0]}", copy[1], host.ends_ns[i] - host.starts_ns[i])
        for i, what in enumerate(host.descriptions)
        if what.category == RUNTIME and (copy := by_launch.get(host.numbers[i]))
    ]
    if calls:
        yield pd.DataFrame(calls, columns=[*_PERCENTILE_KEYS, "duration_ns"])
