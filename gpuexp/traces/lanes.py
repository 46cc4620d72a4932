"""Splits traces into lanes. A lane is one process's work on one device: usually a rank."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import pandas as pd

from gpuexp.results.bandwidth import OPS, bus_factor
from gpuexp.traces.events import Intervals, Trace
from gpuexp.traces.names import COLLECTIVES, HOST


@dataclass(frozen=True, eq=False)
class Lane:
    name: str
    trace: Trace
    process: str
    device: str
    events: pd.DataFrame
    # From the first event to the last, on any GPU that shares this lane's file and clock.
    window_ns: tuple[int, int]
    # If the profiler wrote a file for each cycle of its schedule, a rank's lanes share this name.
    rank_name: str

    @property
    def on_gpu(self) -> bool:
        return bool(self.events["kind"].iloc[0] != HOST)

    def time_in(self, *kinds: str) -> Intervals:
        """The time during which events of these kinds ran. No kinds means all."""
        return Intervals.of(self.events[self.events["kind"].isin(kinds)] if kinds else self.events)

    @cached_property
    def calls(self) -> pd.DataFrame:
        """A row for each collective call, however many kernels it launched."""
        rows = self.events[self.events["kind"].isin(COLLECTIVES)]
        rows = rows.astype({"op": str, "group": str})
        # A kernel without a call number is a call of its own, so it gets a unique negative one.
        keys = rows["call"].fillna(pd.Series(-1 - rows.index, rows.index))
        how = dict.fromkeys(("op", "group", "bytes", "ranks", "start_ns"), "first")
        calls = rows.groupby(keys, sort=False).agg(how | {"end_ns": "max", "duration_ns": "sum"})
        # The bus factor of these operations is known even if the number of ranks is not.
        any_size = calls["op"].isin(("broadcast", "reduce", "send_recv"))
        factors = [
            bus_factor(op, ranks) if op in OPS and ranks > 0 else None
            for op, ranks in zip(calls["op"], calls["ranks"].fillna(2 * any_size), strict=True)
        ]
        calls["bus_bytes"] = calls["bytes"] * pd.array(factors, dtype="Float64")
        return calls.reset_index(drop=True)


def split_into_lanes(traces: Sequence[Trace]) -> list[Lane]:
    lanes = [lane for trace in traces for lane in _lanes_of(trace, len(traces) > 1)]
    counts = Counter(lane.name for lane in lanes)
    for index, lane in enumerate(lanes):
        if counts[lane.name] > 1:
            name = f"{lane.name} ({lane.trace.path})"
            rank_name = name if lane.trace.rank is None else lane.rank_name
            lanes[index] = replace(lane, name=name, rank_name=rank_name)
    return lanes


def _lanes_of(trace: Trace, among_others: bool) -> list[Lane]:
    events = trace.events
    processes, devices = events["process"].nunique(), events["device"].nunique()
    rank_name = trace.path.name if among_others else ""
    if trace.rank is not None:
        rank_name = f"rank {trace.rank}"
    on_host = events["kind"] == HOST
    lanes = []
    for _, rows in events.groupby(["process", "device"], observed=True):
        kind, process, device = (str(rows[key].iloc[0]) for key in ("kind", "process", "device"))
        peers = events[on_host == (kind == HOST)]
        if not trace.wall_clock:
            peers = peers[peers["process"] == process]
        # The name includes only what distinguishes this lane from the others.
        words = [rank_name]
        if processes > 1 and not device.endswith(process):
            words.append(process)
        if devices > 1 or not rank_name:
            words.append(device)
        window_ns = int(peers["start_ns"].min()), int(peers["end_ns"].max())
        name = ", ".join(filter(None, words))
        lanes.append(Lane(name, trace, process, device, rows, window_ns, rank_name=name))
    return lanes
