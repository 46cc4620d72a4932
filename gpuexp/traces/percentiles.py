"""The spread of the times of each kernel and copy, in which a rare slow one shows."""

from collections.abc import Iterator, Sequence
from typing import cast

import numpy as np
import pandas as pd

from gpuexp.results.statistics import rank_of
from gpuexp.traces.events import Trace
from gpuexp.traces.host import RUNTIME
from gpuexp.traces.names import COPY, KERNELS
from gpuexp.traces.schema import Percentiles

_MAX_ROWS_OF_A_KIND = 200
_PERCENTS = {"p50_s": 50, "p99_s": 99, "max_s": 100}
_KEYS = ["kind", "name", "bytes"]


def percentile_rows(traces: Sequence[Trace]) -> list[Percentiles]:
    """The longest in total first. Copies of different sizes have rows of their own."""
    events = pd.concat(part for trace in traces for part in _timed(trace))
    groups = events.groupby(_KEYS, dropna=False, observed=True)["duration_ns"]
    largest = groups.sum().sort_values(ascending=False).groupby("kind").head(_MAX_ROWS_OF_A_KIND)
    rows: list[Percentiles] = []
    for kind, name, size in largest.index:
        times_s = np.sort(groups.get_group((kind, name, size)).to_numpy()) / 1e9
        row = {"kind": kind, "name": name, "bytes": None if size < 0 else int(size)}
        row |= {"count": len(times_s), "time_s": float(times_s.sum())}
        row |= {key: float(times_s[rank_of(len(times_s), p)]) for key, p in _PERCENTS.items()}
        rows.append(cast(Percentiles, row))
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
        yield pd.DataFrame(calls, columns=[*_KEYS, "duration_ns"])
