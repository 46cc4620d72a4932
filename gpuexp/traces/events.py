"""The event table that every reader fills."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path

import msgspec
import pandas as pd

from gpuexp.errors import ConfigError
from gpuexp.traces.host import HostSpans

PYTORCH, NSIGHT, NVPROF = "pytorch", "nsight_systems", "nvprof"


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
class BadTimes:
    """Events whose times are impossible for the same reason."""

    cause: str
    count: int
    example: str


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
    left_out: Sequence[BadTimes] = ()
    doubtful: Sequence[BadTimes] = ()
    # Only torch's profiler records operators.
    host: HostSpans = field(default_factory=HostSpans)
    # The name and the SM count of each kind of GPU on its host.
    gpu_models: Collection[tuple[str, int]] = ()
