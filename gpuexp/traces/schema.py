"""The keys of a trace's summary, as in `gpuexp trace --json`. See docs/guides/traces.md.

A value is None if the trace does not have the data for it.
"""

from typing import TypedDict

from gpuexp.results.stored import Finding, Loss
from gpuexp.traces.operators.profile import GroupRow, OperatorRow


class TraceFile(TypedDict):
    path: str
    format: str
    rank: int | None


class CountAndTime(TypedDict):
    count: int
    time_s: float


class KernelTotals(CountAndTime):
    name: str


class Percentiles(CountAndTime):
    # "kernel", "copy", or "call" for the host's side of a copy.
    kind: str
    name: str
    # The size of each copy.
    bytes: int | None
    p50_s: float
    p99_s: float
    max_s: float


class Traffic(CountAndTime):
    # None if any size is unknown. The next two fields cover the calls of known size.
    bytes: int | None
    known_bytes: int
    known_share: float


class CopyTotals(Traffic):
    bandwidth_gb_s: float | None


class WaitingSplit(TypedDict):
    """The time of the collective calls that were matched across ranks, split in two."""

    matched_count: int
    waiting_s: float | None
    transfer_s: float | None


class CollectiveTotals(Traffic, WaitingSplit):
    algbw_gb_s: float | None
    busbw_gb_s: float | None
    transfer_busbw_gb_s: float | None


class GpuTime(TypedDict):
    """All values are None if nothing ran on a GPU."""

    window_s: float | None
    busy_s: float | None
    gpu_busy: float | None
    communication_s: float | None
    # The part of communication_s that no compute overlapped.
    exposed_communication_s: float | None


class RankTotals(GpuTime, WaitingSplit):
    name: str
    rank: int | None
    path: str
    device: str
    # How long the other ranks waited in the calls that this one joined last.
    caused_waiting_s: float | None


class Straggler(TypedDict):
    name: str
    rank: int | None
    caused_waiting_s: float


class Summary(GpuTime, WaitingSplit):
    files: list[TraceFile]
    kernels: CountAndTime
    nccl_kernels: CountAndTime
    memsets: CountAndTime
    # By direction, such as HtoD.
    copies: dict[str, CopyTotals]
    # By operation, such as all_reduce.
    collectives: dict[str, CollectiveTotals]
    straggler: Straggler | None
    ranks: list[RankTotals]
    by_kernel: list[KernelTotals]
    percentiles: list[Percentiles]
    # These four are empty unless the traces have torch's operators. Their times are totals.
    operators: list[OperatorRow]
    operator_shapes: list[OperatorRow]
    operator_groups: list[GroupRow]
    losses: list[Loss]
    findings: list[Finding]
