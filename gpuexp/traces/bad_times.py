"""Finds events whose recorded times are unusable or impossible."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuexp.traces.events import NVPROF, BadTimes, Trace
from gpuexp.traces.names import COPY, KERNELS
from gpuexp.traces.waiting import SYNCHRONIZING

_Mask = NDArray[np.bool_]
_SECOND_NS = 10**9
# An event is an outlier beyond this gap, if the gap is also this many times the others' span.
_FAR_NS, _FAR_SPANS = 60 * _SECOND_NS, 100
# For an event with no launch time, a shorter gap may just be a pause of the program.
_FAR_WITHOUT_LAUNCH_NS = 3600 * _SECOND_NS
# The profiler only estimates the offset between the GPU's clock and the host's.
_CLOCK_SKEW_NS = 200_000
_ROUNDING_NS = 10_000
# nvprof prints start times with six digits.
_NVPROF_ROUNDING = 1e-5
# Per direction, at least twice the fastest of 2025: NVLink carries 450 GB/s to a Grace CPU and 900
# between GPUs, and memory 8,000.
_MAX_PEER_GB_S = 3600
_MAX_COPY_GB_S = {"HtoD": 900, "DtoH": 900, "PtoP": _MAX_PEER_GB_S}
_MAX_MEMORY_GB_S = 25_000
_RESOLUTION_NS = 1000


def check_times(trace: Trace) -> Trace:
    """Drops the events that have no usable time, and lists those and the impossible ones."""
    events, left_out = trace.events, {}
    checks: dict[str, Callable[[pd.DataFrame], _Mask]] = {
        "with a time of zero": lambda rows: _untimed(rows, trace.origin_ns),
        "with a negative duration": lambda rows: np.asarray(rows["duration_ns"] < 0),
        "with a time far from all the others": _far_off,
    }
    for cause, find in checks.items():
        if len(events) and (unusable := find(events)).any():
            left_out[cause] = events["name"][unusable].tolist()
            events = events[~unusable]
    early = (events["launch_ns"] - events["start_ns"] > _CLOCK_SKEW_NS).fillna(False)
    copies = events[events["kind"] == COPY]
    gb_s = [_MAX_COPY_GB_S.get(direction, _MAX_MEMORY_GB_S) for direction in copies["op"]]
    impossible = {
        "started before being launched": events[early],
        "ran while another was running on the same stream": _overlapping(trace, events),
        "copied faster than any link or memory can": copies[_rates_gb_s(copies, "bytes") > gb_s],
    }
    doubtful = {cause: rows["name"].tolist() for cause, rows in impossible.items()}
    events = events.drop(columns=["stream", "launch_ns"])
    return replace(trace, events=events, left_out=left_out, doubtful=doubtful)


def too_fast_collectives(calls: pd.DataFrame) -> BadTimes:
    # An uneven all-to-all may keep most of its buffer, and a root need not wait for delivery.
    whole = calls[calls["op"].isin(SYNCHRONIZING) & (calls["op"] != "all_to_all")]
    too_fast = whole[_rates_gb_s(whole, "bus_bytes") > _MAX_PEER_GB_S]
    return {"communicated faster than any link can": too_fast["op"].tolist()}


def _untimed(events: pd.DataFrame, origin_ns: int) -> _Mask:
    """CUPTI writes 0 for a time that it could not measure, but a trace may also start at 0."""
    starts_ns = events["start_ns"].to_numpy()
    at_zero = np.asarray(starts_ns == origin_ns)
    later_ns = starts_ns[starts_ns > origin_ns]
    has_long_gaps = later_ns.size > 1 and np.median(np.diff(later_ns)) > _FAR_NS
    if later_ns.size and later_ns[0] - origin_ns > _FAR_NS and not has_long_gaps:
        return at_zero
    return np.asarray(at_zero & (events["duration_ns"].to_numpy() == 0))


def _far_off(events: pd.DataFrame) -> _Mask:
    """Finds events far from the main cluster, unless their launch was at that time too."""
    starts_ns = events["start_ns"].to_numpy(np.float64)
    runs = np.cumsum(np.diff(starts_ns, prepend=starts_ns[0]) > _FAR_NS)
    main = starts_ns[runs == np.bincount(runs).argmax()]
    far_ns = max(_FAR_NS, _FAR_SPANS * (main[-1] - main[0]))
    distances_ns = np.maximum(main[0] - starts_ns, starts_ns - main[-1])
    delays_ns = np.abs(starts_ns - events["launch_ns"].to_numpy(np.float64, na_value=np.nan))
    unexplained = np.where(
        np.isnan(delays_ns),
        (distances_ns > _FAR_WITHOUT_LAUNCH_NS) & (2 * main.size > starts_ns.size),
        delays_ns > distances_ns / 2,
    )
    endless = events["duration_ns"].to_numpy() > max(far_ns, _FAR_WITHOUT_LAUNCH_NS)
    return np.asarray(((distances_ns > far_ns) & unexplained) | endless)


def _overlapping(trace: Trace, events: pd.DataFrame) -> pd.DataFrame:
    """Finds events that overlap the previous one on their stream, where CUDA does not allow it."""
    columns = ["kind", "start_ns", "end_ns", "launch"]
    streams = events.groupby(["process", "device", "stream"], observed=True).ngroup()
    # With a plain int64, the missing first values would turn the times into rounded floats.
    previous = events.astype({"end_ns": "Int64"}).groupby(streams)[columns].shift()
    margin_ns = _ROUNDING_NS + (trace.format == NVPROF) * _NVPROF_ROUNDING * events["start_ns"]
    overlaps = previous["end_ns"] - events["start_ns"] > margin_ns
    # The branches of a CUDA graph run concurrently, and share a launch.
    in_one_graph = (previous["launch"] == events["launch"]).fillna(False)
    # A programmatic dependent launch starts a kernel early. It still ends after the one before.
    starts_early = (
        trace.has_dependent_launch
        & events["kind"].isin(KERNELS)
        & previous["kind"].isin(KERNELS)
        & (previous["end_ns"] - events["end_ns"] <= margin_ns)
    )
    impossible = overlaps & ~in_one_graph & ~starts_early & events["stream"].notna()
    return events[impossible.fillna(False)]


def _rates_gb_s(rows: pd.DataFrame, size: str) -> NDArray[np.float64]:
    """The lowest rate that each row's rounded duration allows. NaN if its size is unknown."""
    sizes = rows[size].to_numpy(np.float64, na_value=np.nan)
    return np.asarray(sizes / (rows["duration_ns"].to_numpy() + _RESOLUTION_NS))
