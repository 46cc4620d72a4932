"""The event table that every reader fills, and the time that a set of events covers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpuexp.errors import ConfigError
from gpuexp.traces.host import HostSpans

PYTORCH, NSIGHT, NVPROF, CUPTI = "pytorch", "nsight_systems", "nvprof", "cupti"
Times = NDArray[np.int64]
# By the reason why their times are impossible, the names of events.
BadTimes = dict[str, list[str]]


class ForeignFileError(ConfigError):
    """The file is not a trace at all. When a folder is read, such a file is skipped."""


class Event(msgspec.Struct, gc=False):
    kind: str
    name: str
    start_ns: int
    duration_ns: int
    device: str
    process: str = ""
    # A copy's direction, or a collective's operation.
    op: str = ""
    bytes: int | None = None
    # How many ranks take part in a collective, and a text that identifies their group.
    ranks: int | None = None
    group: str = ""
    # Kernels of one collective call share this number, and each has the whole call's bytes.
    call: int | None = None
    # `launch` is the correlation id, which is unique within a process.
    stream: int | None = None
    launch: int | None = None
    launch_ns: int | None = None


_DTYPES = {
    **dict.fromkeys(Event.__struct_fields__, "category"),
    **dict.fromkeys(("start_ns", "duration_ns"), "int64"),
    **dict.fromkeys(("bytes", "ranks", "call", "stream", "launch", "launch_ns"), "Int64"),
}


def event_table(events: Sequence[Event], origin_ns: int = 0) -> pd.DataFrame:
    """Returns a table sorted by start, with a column for each field of `Event`, and `end_ns`."""
    columns = {
        name: pd.Series(list(map(attrgetter(name), events)), dtype=dtype)
        for name, dtype in _DTYPES.items()
    }
    table = pd.DataFrame(columns).sort_values("start_ns", kind="stable", ignore_index=True)
    table["start_ns"] += origin_ns
    table["launch_ns"] += origin_ns
    return table.assign(end_ns=table["start_ns"] + table["duration_ns"])


@dataclass(frozen=True)
class Trace:
    path: Path
    format: str
    events: pd.DataFrame
    rank: int | None = None
    # The times are Unix times, so they can be compared with those of other files.
    wall_clock: bool = False
    # The file lists no process groups, so every rank is assumed to take part in each call.
    groups_assumed: bool = False
    device_names: dict[str, str] = field(default_factory=dict)
    # The file does not map processes to GPUs, so equal GPU numbers are assumed to be one GPU.
    gpus_assumed: bool = False
    # The offset that was added to the file's times.
    origin_ns: int = 0
    # From Hopper on, a kernel can start before the previous one on its stream has ended.
    has_dependent_launch: bool = False
    left_out: BadTimes = field(default_factory=dict)
    doubtful: BadTimes = field(default_factory=dict)
    # Only torch's profiler records operators.
    host: HostSpans = field(default_factory=HostSpans)
    # The name and the SM count of each kind of GPU on its host.
    gpu_models: Collection[tuple[str, int]] = ()


@dataclass(frozen=True)
class Intervals:
    """Sorted intervals that do not overlap, so that overlapping events count once."""

    starts_ns: Times
    ends_ns: Times

    @classmethod
    def of(cls, events: pd.DataFrame) -> "Intervals":
        """The time during which at least one of the events ran."""
        order = np.argsort(events["start_ns"].to_numpy(), kind="stable")
        starts = events["start_ns"].to_numpy(np.int64)[order]
        latest_ends = np.maximum.accumulate(events["end_ns"].to_numpy(np.int64)[order])
        if not starts.size:
            return cls(starts, latest_ends)
        gaps = starts[1:] > latest_ends[:-1]
        return cls(starts[np.r_[True, gaps]], latest_ends[np.r_[gaps, True]])

    @property
    def total_ns(self) -> int:
        return int((self.ends_ns - self.starts_ns).sum())

    def covered_before(self, times_ns: Times) -> Times:
        """For each time, the total length of the intervals up to it."""
        if not self.starts_ns.size:
            return np.zeros_like(times_ns)
        totals = np.r_[0, np.cumsum(self.ends_ns - self.starts_ns)]
        begun = np.searchsorted(self.starts_ns, times_ns, side="right")
        to_come = np.where(begun > 0, np.maximum(self.ends_ns[begun - 1] - times_ns, 0), 0)
        return np.asarray(totals[begun] - to_come, np.int64)

    def overlap_ns(self, other: "Intervals") -> int:
        covered = other.covered_before(self.ends_ns) - other.covered_before(self.starts_ns)
        return int(covered.sum())
