"""Reads the SQLite exports of Nsight Systems.

An export holds the user's environment variables, so only kernel and GPU names are kept as text.
"""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gpuexp.errors import ConfigError
from gpuexp.traces import names
from gpuexp.traces.events import NSIGHT, Event, ForeignFileError, Trace, event_table
from gpuexp.traces.names import COMPUTE, COPY, GRAPH, MEMSET, UNKNOWN
from gpuexp.traces.readers.nsight_collectives import describe_collectives
from gpuexp.traces.readers.nsight_database import Export, open_export

_COPIES = ("HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP")
_UNIFIED_MEMORY_MIGRATIONS = ("HtoD", "DtoH", "PtoP")
# By the value of the column copyKind.
_DIRECTIONS = dict(enumerate(_COPIES + _UNIFIED_MEMORY_MIGRATIONS, start=1))
_PREFIX = "CUPTI_ACTIVITY_KIND_"
_TABLES = {"KERNEL": COMPUTE, "MEMCPY": COPY, "MEMSET": MEMSET, "GRAPH_TRACE": GRAPH}
_COLUMNS = "deviceId globalPid streamId correlationId demangledName shortName bytes copyKind"


def read_nsight(path: Path) -> Trace:
    with open_export(path) as export:
        if "StringTable" in export.tables:
            raise ConfigError(
                "it is nvprof's own database. Convert it: nvprof -i FILE --print-gpu-trace --csv "
                "--log-file trace.csv"
            )
        if not any(name == "StringIds" or name.startswith(_PREFIX) for name in export.tables):
            raise ForeignFileError("it is an SQLite database, but not an Nsight Systems export.")
        events = _events(export)
        starts = export.rows("TARGET_INFO_SESSION_START_TIME", "", "utcEpochNs")
        origin_ns = next((start for (start,) in starts if isinstance(start, int)), 0)
        gpus = list(export.rows("TARGET_INFO_GPU", "", "id name computeMajor"))
        gpus_assumed = _renumber_gpus(export, events)
    if not events:
        raise ConfigError(
            "the export holds no GPU activity. Record with nsys profile -t cuda,nvtx."
        )
    return Trace(
        path,
        NSIGHT,
        event_table(events, origin_ns),
        wall_clock=origin_ns > 0,
        device_names={f"GPU {number}": str(name) for number, name, _ in gpus if name},
        gpus_assumed=gpus_assumed,
        origin_ns=origin_ns,
        has_dependent_launch=not gpus or any(major not in range(9) for *_, major in gpus),
    )


def _events(export: Export) -> list[Event]:
    calls = export.rows(_PREFIX + "RUNTIME", "", "start globalTid correlationId")
    # The driver's call lies within the runtime's and shares its id, so either one will do.
    launches = {(_pid(thread), launch): (thread, start_ns) for start_ns, thread, launch in calls}
    events, collectives = [], []
    for table, kind in _TABLES.items():
        for row in export.rows(_PREFIX + table, "start end", _COLUMNS):
            start_ns, end_ns, device, process, stream, launch, name, short_name, size, copy = row
            if not (isinstance(start_ns, int) and isinstance(end_ns, int)):
                raise ConfigError(f"a row of {_PREFIX}{table} has no time. Export it again.")
            where = sys.intern(f"GPU {device or 0}"), sys.intern(f"process {_pid(process)}")
            event = Event(kind, kind, start_ns, end_ns - start_ns, *where)
            thread, launch_ns = launches.get((_pid(process), launch), (None, None))
            event.stream, event.launch = stream, launch
            event.launch_ns = launch_ns if launch else None
            events.append(event)
            if kind == COPY:
                event.op = _DIRECTIONS.get(copy, UNKNOWN)
                event.bytes = size if isinstance(size, int) and size >= 0 else None
            elif kind == COMPUTE:
                event.name = export.string(name) or export.string(short_name) or UNKNOWN
                event.kind, event.op = names.classify_kernel(event.name)
                if event.kind != COMPUTE:
                    collectives.append((event, thread, launch_ns or 0))
    if collectives:
        describe_collectives(export, collectives)
    return events


def _pid(global_id: int | None) -> int:
    """A global id packs the host, then 24 bits of process id and 24 of thread id."""
    return (global_id or 0) >> 24 & 0xFFFFFF


def _renumber_gpus(export: Export, events: Sequence[Event]) -> bool:
    """Gives each event the host's GPU number. Returns whether two GPUs were assumed to be one.

    An export numbers GPUs per process, so ranks that each see a single GPU all call it 0.
    """
    listed = export.rows("TARGET_INFO_CUDA_DEVICE", "", "pid cudaId gpuId")
    renamed = {
        (f"process {pid}", f"GPU {in_process}"): f"GPU {on_host}"
        for pid, in_process, on_host in listed
        if on_host is not None
    }
    unlisted = {(e.process, e.device, e.kind) for e in events}
    unlisted = {use for use in unlisted if use[:2] not in renamed}
    # NCCL refuses two ranks on one GPU, so these are different GPUs even if their numbers match.
    ranks = {(process, device) for process, device, kind in unlisted if kind == names.NCCL}
    ranks_by_number = Counter(device for _, device in ranks)
    for process, device in ranks:
        if ranks_by_number[device] > 1:
            renamed[process, device] = f"{device} of {process}"
    for event in events:
        event.device = renamed.get((event.process, event.device), event.device)
    computing = {use[:2] for use in unlisted if use[2] in names.KERNELS} - renamed.keys()
    return len({device for _, device in computing}) < len(computing)
