"""Matches collective calls across ranks, to split their time into waiting and transfer.

No rank finishes an all-reduce before the last one has joined it. So the shortest duration among the
ranks is the transfer, and the rest of each duration is waiting. This needs no common clock.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuexp.traces.events import Times
from gpuexp.traces.lanes import Lane
from gpuexp.traces.names import BARRIER

# In other operations a rank can finish before its peers arrive, as the root of a broadcast does.
SYNCHRONIZING = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", BARRIER)
# Matching by time replaces matching in order only if it matches this share of the calls.
_MIN_MATCHED_SHARE = 0.8
# A group's calls on each of its lanes, by the lane's index.
_Members = dict[int, pd.DataFrame]
_ADDED = ("lane", "present", "transfer_ns", "waiting_ns", "caused_ns")
_COLUMNS = ["op", "group", "bus_bytes", "ranks", *_ADDED]


def matched_calls(lanes: Sequence[Lane]) -> pd.DataFrame:
    """Returns a row for each lane and each call that was found on all lanes of its group.

    `caused_ns` is the other lanes' total waiting, on the row of the lane that arrived last.
    """
    parts = []
    for members in _groups(lanes):
        positions = _match([lanes[number] for number in members], list(members.values()))
        if not positions.size:
            continue
        rows = [calls.iloc[at] for calls, at in zip(members.values(), positions, strict=True)]
        durations = np.array([calls["duration_ns"] for calls in rows])
        transfer, last = durations.min(axis=0), durations.argmin(axis=0)
        waiting = durations - transfer
        parts += [
            calls.assign(
                lane=number,
                present=len(members),
                transfer_ns=transfer,
                waiting_ns=waiting[index],
                caused_ns=np.where(last == index, waiting.sum(axis=0), 0),
            )
            for index, (number, calls) in enumerate(zip(members, rows, strict=True))
        ]
    return pd.concat(parts)[_COLUMNS] if parts else pd.DataFrame(columns=_COLUMNS)


def _groups(lanes: Sequence[Lane]) -> list[_Members]:
    groups: dict[Hashable, _Members] = defaultdict(dict)
    for number, lane in enumerate(lanes):
        calls, trace = lane.calls, lane.trace
        comparable = trace.wall_clock or trace.rank is not None
        scope = (trace.format, lane.on_gpu) if comparable else (trace.path, lane.process)
        for group, rows in calls[calls["op"].isin(SYNCHRONIZING)].groupby("group"):
            # An unnamed group could be any of those that the file lists.
            if group or trace.rank is None or rows["ranks"].notna().all():
                groups[scope, group][number] = rows
    cycles = (
        {number: members[number] for number in sorted(cycle)}
        for members in groups.values()
        for cycle in _cycles(lanes, members)
    )
    return [members for members in cycles if _is_one_group(lanes, members)]


def _is_one_group(lanes: Sequence[Lane], members: _Members) -> bool:
    """False if the lanes come from several runs, or outnumber the ranks of a call."""
    ranked = [(lanes[n].trace.rank, lanes[n].device) for n in members]
    ranked = [pair for pair in ranked if pair[0] is not None]
    too_many = any((calls["ranks"] < len(members)).any() for calls in members.values())
    return len(members) > 1 and len(set(ranked)) == len(ranked) and not too_many


def _match(lanes: Sequence[Lane], calls: Sequence[pd.DataFrame]) -> NDArray[np.intp]:
    """Returns, for each lane, the positions of its matched calls."""
    signatures = [_signatures(rows) for rows in calls]
    one_job = all(lane.trace.rank is not None for lane in lanes) or (
        max(lane.window_ns[0] for lane in lanes) <= min(lane.window_ns[1] for lane in lanes)
    )
    if not (one_job and all(np.array_equal(signatures[0], other) for other in signatures)):
        return _match_by_time(calls, signatures)
    in_order = np.tile(np.arange(len(calls[0])), (len(calls), 1))
    if _overlapping(calls, in_order).mean() >= 0.5:
        return in_order
    # Either the clocks differ, or windows of equal length begin with different calls.
    by_time = _match_by_time(calls, signatures)
    matches_most = by_time.shape[1] >= _MIN_MATCHED_SHARE * in_order.shape[1]
    if matches_most and _offset_spread_ns(calls, by_time) <= _offset_spread_ns(calls, in_order):
        return by_time
    return in_order


def _match_by_time(
    calls: Sequence[pd.DataFrame], signatures: Sequence[NDArray[np.str_]]
) -> NDArray[np.intp]:
    """Matches the calls whose ends are nearest, since all ranks finish a call almost together."""
    ends = [rows["end_ns"].to_numpy() for rows in calls]
    positions = np.array([_nearest(other, ends[0]) for other in ends])
    agree = np.ones(len(ends[0]), bool)
    for index, at in enumerate(positions):
        agree &= signatures[index][at] == signatures[0]
        agree &= _nearest(ends[0], ends[index][at]) == positions[0]
    return positions[:, agree & _overlapping(calls, positions)]


def _times_ns(calls: Sequence[pd.DataFrame], positions: NDArray[np.intp], column: str) -> Times:
    return np.array([c[column].to_numpy()[at] for c, at in zip(calls, positions, strict=True)])


def _overlapping(calls: Sequence[pd.DataFrame], positions: NDArray[np.intp]) -> NDArray[np.bool_]:
    last_start_ns = _times_ns(calls, positions, "start_ns").max(axis=0)
    return np.asarray(last_start_ns <= _times_ns(calls, positions, "end_ns").min(axis=0))


def _offset_spread_ns(calls: Sequence[pd.DataFrame], positions: NDArray[np.intp]) -> float:
    """How much the offset between ranks' end times varies. For right matches it is constant."""
    ends_ns = _times_ns(calls, positions, "end_ns")
    return float((ends_ns - ends_ns[0]).std(axis=1).max())


def _signatures(calls: pd.DataFrame) -> NDArray[np.str_]:
    """Each call's operation and size as a text, which is the same on every rank."""
    # The ranks of an all-to-all may send different amounts.
    sizes = calls["bytes"].mask(calls["op"] == "all_to_all").fillna(-1)
    return np.asarray(calls["op"] + sizes.astype(str), dtype=str)


def _nearest(times_ns: NDArray[np.int64], targets_ns: NDArray[np.int64]) -> NDArray[np.intp]:
    """For each target, the position of the time nearest to it."""
    order = np.argsort(times_ns, kind="stable")
    ordered = times_ns[order]
    return order[np.searchsorted(ordered[:-1] + np.diff(ordered) // 2, targets_ns)]


def _cycles(lanes: Sequence[Lane], members: _Members) -> list[list[int]]:
    """Groups the members by the cycle of the profiler's schedule. Returns [] if that is unclear."""
    are_ranked = all(lanes[number].trace.rank is not None for number in members)
    if are_ranked and _is_one_group(lanes, members):
        return [list(members)]
    by_start = sorted(members, key=lambda number: lanes[number].window_ns)
    by_rank = defaultdict(list)
    for number in by_start:
        by_rank[lanes[number].rank_name].append(number)
    # Cycles never overlap, so overlapping files of one rank are copies or other runs.
    for numbers in by_rank.values():
        if any(lanes[a].window_ns[1] > lanes[b].window_ns[0] for a, b in pairwise(numbers)):
            return []
    cycles: list[list[int]] = []
    for number in by_start:
        lane = lanes[number]
        for cycle in reversed(cycles):
            is_free = all(lanes[other].rank_name != lane.rank_name for other in cycle)
            if is_free and _coincide(lanes[cycle[0]], lane):
                cycle.append(number)
                break
        else:
            cycles.append([number])
    if len(cycles) == len(members) and are_ranked and len(set(map(len, by_rank.values()))) == 1:
        # The ranks' clocks differ, so only the order of their files can pair them.
        return [list(cycle) for cycle in zip(*by_rank.values(), strict=True)]
    return cycles


def _coincide(a: Lane, b: Lane) -> bool:
    """Whether at least half of the shorter window overlaps the other."""
    (a_start_ns, a_end_ns), (b_start_ns, b_end_ns) = a.window_ns, b.window_ns
    shared_ns = min(a_end_ns, b_end_ns) - max(a_start_ns, b_start_ns)
    return 2 * shared_ns >= min(a_end_ns - a_start_ns, b_end_ns - b_start_ns)
