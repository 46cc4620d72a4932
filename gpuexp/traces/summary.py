"""The accounts of some traces, as `gpuexp trace --json` prints them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from pathlib import Path

import pandas as pd

from gpuexp.results.bandwidth import algbw_gb_s
from gpuexp.traces.accounts import (
    CollectiveAccount,
    CountAndTime,
    GpuTime,
    KernelAccount,
    RankAccount,
    Straggler,
    Summary,
    Traffic,
    WaitingSplit,
)
from gpuexp.traces.event_kinds import COMPUTE, COPY, GRAPH, KERNELS, MEMSET, NCCL, OTHER_COLLECTIVE
from gpuexp.traces.events import Trace
from gpuexp.traces.files import Reading, read_paths
from gpuexp.traces.findings import explain
from gpuexp.traces.intervals import Intervals
from gpuexp.traces.lanes import Lane, split_into_lanes
from gpuexp.traces.operators.accounts import MAX_SHAPE_ROWS, group_rows, operator_rows
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.whole import profile_of
from gpuexp.traces.waiting import matched_calls

# A rank is the straggler if the waiting that it causes is over this share of the matched calls'
# time, and over this many times what the next rank causes.
_STRAGGLER_COST, _STRAGGLER_LEAD = 0.05, 2


def summarize_files(*paths: str | Path) -> Summary:
    """What `gpuexp trace --json PATH...` prints, for trace files or folders of them.

    The result is plain data that `json.dumps` takes, and docs/guides/traces.md lists its keys.
    A file that cannot be read raises `ConfigError`. Nothing is written.
    """
    reading = read_paths([Path(path) for path in paths])
    return summarize(reading, split_into_lanes(reading.traces))


def summarize(reading: Reading, lanes: Sequence[Lane]) -> Summary:
    traces, matched = reading.traces, matched_calls(lanes)
    kernels = _of_kinds(traces, *KERNELS)
    ranks = [_rank(lane, matched[matched["lane"] == index]) for index, lane in enumerate(lanes)]
    window_s, busy_s = _window_and_busy_s(lanes)
    split, profile = _waiting_split(matched), profile_of(traces)
    summary: Summary = {
        "files": [{"path": str(t.path), "format": t.format, "rank": t.rank} for t in traces],
        "kernels": _count_and_time(kernels),
        "nccl_kernels": _count_and_time(kernels[kernels["kind"] == NCCL]),
        "memsets": _count_and_time(_of_kinds(traces, MEMSET)),
        "copies": {
            str(direction): {**_traffic(rows), "bandwidth_gb_s": _rate_gb_s(rows, "bytes")}
            for direction, rows in _of_kinds(traces, COPY).groupby("op", observed=True)
        },
        "collectives": _collectives(lanes, matched),
        "window_s": window_s,
        "busy_s": busy_s,
        "communication_s": _sum_of_known(rank["communication_s"] for rank in ranks),
        "exposed_communication_s": _sum_of_known(rank["exposed_communication_s"] for rank in ranks),
        "gpu_busy": _share(busy_s, window_s),
        "matched_count": split["matched_count"],
        "waiting_s": split["waiting_s"],
        "transfer_s": split["transfer_s"],
        "straggler": _straggler(lanes, ranks),
        "ranks": ranks,
        "by_kernel": _by_kernel(kernels),
        "operators": operator_rows(profile),
        "operator_shapes": operator_rows(profile, by_shapes=True)[:MAX_SHAPE_ROWS],
        "operator_groups": group_rows(profile),
        "losses": losses_of(profile, [] if busy_s else None),
        "findings": [],
    }
    summary["findings"] = explain(summary, reading, lanes, matched)
    return summary


def _sum_of_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _window_and_busy_s(lanes: Sequence[Lane]) -> tuple[float | None, float | None]:
    """The length of the window and the busy time in it, both summed over GPUs.

    A GPU counts once however many processes used it, and not if it was only copied to.
    """
    by_gpu = defaultdict(list)
    for lane in filter(attrgetter("on_gpu"), lanes):
        by_gpu[lane.trace.path, lane.device, lane.window_ns].append(lane.events)
    used = {key: pd.concat(parts) for key, parts in by_gpu.items()}
    computing = {k: rows for k, rows in used.items() if rows["kind"].isin((*KERNELS, GRAPH)).any()}
    if not (gpus := computing or used):
        return None, None
    window_ns = sum(end_ns - start_ns for _, _, (start_ns, end_ns) in gpus)
    busy_ns = sum(Intervals.of(rows).total_ns for rows in gpus.values())
    return window_ns / 1e9, busy_ns / 1e9


def _of_kinds(traces: Sequence[Trace], *kinds: str) -> pd.DataFrame:
    columns = ["kind", "name", "op", "bytes", "duration_ns"]
    return pd.concat(t.events.loc[t.events["kind"].isin(kinds), columns] for t in traces)


def _seconds(rows: pd.DataFrame, column: str = "duration_ns") -> float:
    return int(rows[column].sum()) / 1e9


def _share(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def _count_and_time(rows: pd.DataFrame) -> CountAndTime:
    return {"count": len(rows), "time_s": _seconds(rows)}


def _traffic(rows: pd.DataFrame) -> Traffic:
    known = rows["bytes"].dropna()
    known_bytes = sum(known.tolist())
    return {
        **_count_and_time(rows),
        "bytes": known_bytes if len(known) == len(rows) else None,
        "known_bytes": known_bytes,
        "known_share": len(known) / len(rows),
    }


def _rate_gb_s(rows: pd.DataFrame, size: str, duration: str = "duration_ns") -> float | None:
    """The sum of the column `size` over that of `duration`, in the rows whose size is known."""
    known = rows[rows[size].notna()]
    time_s = _seconds(known, duration)
    return algbw_gb_s(float(known[size].sum()), time_s) if time_s else None


def _waiting_split(matched: pd.DataFrame) -> WaitingSplit:
    return {
        "matched_count": len(matched),
        "waiting_s": _seconds(matched, "waiting_ns") if len(matched) else None,
        "transfer_s": _seconds(matched, "transfer_ns") if len(matched) else None,
    }


def _collectives(lanes: Sequence[Lane], matched: pd.DataFrame) -> dict[str, CollectiveAccount]:
    calls = [lane.calls for lane in lanes if len(lane.calls)]
    accounts: dict[str, CollectiveAccount] = {}
    for op, rows in pd.concat(calls).groupby("op") if calls else ():
        own = matched[matched["op"] == op]
        accounts[str(op)] = {
            **_traffic(rows),
            "algbw_gb_s": _rate_gb_s(rows, "bytes"),
            "busbw_gb_s": _rate_gb_s(rows, "bus_bytes"),
            **_waiting_split(own),
            "transfer_busbw_gb_s": _rate_gb_s(own, "bus_bytes", "transfer_ns"),
        }
    return dict(sorted(accounts.items(), key=lambda item: -item[1]["time_s"]))


def _gpu_time(lane: Lane) -> GpuTime:
    if not lane.on_gpu:
        return {
            "window_s": None,
            "busy_s": None,
            "gpu_busy": None,
            "communication_s": None,
            "exposed_communication_s": None,
        }
    communicating = lane.time_in(NCCL, OTHER_COLLECTIVE)
    hidden_ns = communicating.overlap_ns(lane.time_in(COMPUTE, GRAPH))
    window_s, busy_s = (lane.window_ns[1] - lane.window_ns[0]) / 1e9, lane.time_in().total_ns / 1e9
    return {
        "window_s": window_s,
        "busy_s": busy_s,
        "gpu_busy": _share(busy_s, window_s),
        "communication_s": communicating.total_ns / 1e9,
        "exposed_communication_s": (communicating.total_ns - hidden_ns) / 1e9,
    }


def _rank(lane: Lane, matched: pd.DataFrame) -> RankAccount:
    return {
        "name": lane.name,
        "rank": lane.trace.rank,
        "path": str(lane.trace.path),
        "device": lane.trace.device_names.get(lane.device, lane.device),
        **_gpu_time(lane),
        **_waiting_split(matched),
        "caused_waiting_s": _seconds(matched, "caused_ns") if len(matched) else None,
    }


def _straggler(lanes: Sequence[Lane], ranks: Sequence[RankAccount]) -> Straggler | None:
    by_owner: dict[str, Straggler] = {}
    total_s = 0.0
    for lane, rank in zip(lanes, ranks, strict=True):
        caused_s = rank["caused_waiting_s"]
        waiting_s, transfer_s = rank["waiting_s"], rank["transfer_s"]
        if caused_s is None or waiting_s is None or transfer_s is None:
            continue  # none of its calls was matched
        first = Straggler(name=lane.owner, rank=rank["rank"], caused_waiting_s=0.0)
        by_owner.setdefault(lane.owner, first)["caused_waiting_s"] += caused_s
        total_s += waiting_s + transfer_s
    if len(by_owner) < 2:
        return None
    worst, runner_up = sorted(by_owner.values(), key=lambda rank: -rank["caused_waiting_s"])[:2]
    threshold_s = max(_STRAGGLER_COST * total_s, _STRAGGLER_LEAD * runner_up["caused_waiting_s"])
    return worst if worst["caused_waiting_s"] > threshold_s else None


def _by_kernel(kernels: pd.DataFrame) -> list[KernelAccount]:
    sums = kernels.groupby("name", observed=True)["duration_ns"].agg(["size", "sum"])
    return [
        {"name": name, "count": count, "time_s": total_ns / 1e9}
        for name, count, total_ns in sums.sort_values("sum", ascending=False).itertuples()
    ]
