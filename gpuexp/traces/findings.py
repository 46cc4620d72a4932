"""The findings of a trace: what its summary lacks, why, and how to record it next time."""

from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from gpuexp.results.stored import Finding
from gpuexp.support.units import format_seconds
from gpuexp.support.words import listed
from gpuexp.traces.bad_times import too_fast_collectives
from gpuexp.traces.events import CUPTI, NSIGHT, NVPROF, PYTORCH, BadTimes
from gpuexp.traces.files import TraceSet
from gpuexp.traces.names import COLLECTIVES, GRAPH, UNKNOWN
from gpuexp.traces.schema import Summary, Traffic

_CAPTURE = "`gpuexp trace -- python train.py`"
_HOW_TO_RECORD_SIZES = {
    PYTORCH: f"Profile both the CPU and the GPU, with record_shapes=True, as {_CAPTURE} does. "
    "Even then, a call has no size if it was made before the profiler started, in a batch of "
    "sends and receives, from a CUDA graph or outside torch.distributed.",
    NSIGHT: "Record with `nsys profile -t cuda,nvtx` from the program's start, and export with "
    f"`--include-blobs=true`. For PyTorch, use {_CAPTURE}.",
    CUPTI: "CUPTI sees only NCCL's kernels. NCCL logs each size under NCCL_DEBUG=INFO "
    "NCCL_DEBUG_SUBSYS=COLL.",
    NVPROF: "nvprof cannot record them. Use `nsys profile -t cuda,nvtx`, or for PyTorch "
    f"{_CAPTURE}. NCCL also logs each size under NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL.",
}
_MAX_NAME_LENGTH = 60


def findings_of(summary: Summary, trace_set: TraceSet, matched: pd.DataFrame) -> list[Finding]:
    found = {}
    if summary["busy_s"] is None:
        found["no_gpu_activity"] = (
            "No kernel or copy was recorded. If the program used a GPU during the trace, record "
            "with ProfilerActivity.CUDA, and with no other tool that uses CUPTI."
        )
    if left_out := _described(trace.left_out for trace in trace_set.traces):
        found["events_left_out"] = (
            f"The totals leave out events with unusable times: {left_out}. This "
            "happens if the profiler stops before they end, or its buffers fill up. Synchronize "
            "before stopping it, and record for a shorter time."
        )
    too_fast = (too_fast_collectives(lane.calls) for lane in trace_set.lanes)
    if doubtful := _described([*(trace.doubtful for trace in trace_set.traces), *too_fast]):
        found["impossible_timings"] = (
            f"Some events have impossible times: {doubtful}. The totals include them, "
            "so times and rates may be wrong. Record again with no other profiler running. If it "
            "happens again, use a newer profiler."
        )

    if summary["communication_s"] and "PtoP" not in summary["copies"]:
        found["no_peer_copies"] = (
            "The trace has collectives but no peer-to-peer copies, which is normal. NCCL moves "
            "data inside its kernels, not with cudaMemcpy, so its traffic is under collectives."
        )
    if missing := _missing_sizes(summary["collectives"], "collective calls"):
        advice = dict.fromkeys(
            _HOW_TO_RECORD_SIZES[trace.format]
            for trace in trace_set.traces
            if (trace.events["kind"].isin(COLLECTIVES) & trace.events["bytes"].isna()).any()
        )
        found["unknown_collective_bytes"] = " ".join([missing, *advice])
    if missing := _missing_sizes(summary["copies"], "copies"):
        found["unknown_copy_bytes"] = f"{missing} Record with a newer profiler, or Nsight Systems."
    sends = summary["collectives"].get("send_recv")
    if summary["nccl_kernels"]["count"] and sends and sends["bytes"] is None:
        found["send_recv_ambiguous"] = (
            "The trace does not show which calls launched some SendRecv kernels. They are counted "
            "as send_recv, but NCCL also uses that kernel for all-to-all and other collectives."
        )
    if unnamed := summary["collectives"].get(UNKNOWN):
        found["unknown_operations"] = (
            f"The trace names no operation for {unnamed['count']} of the collective calls. They "
            f"are in the row '{UNKNOWN}', so the other rows may be too low."
        )

    if straggler := summary["straggler"]:
        found["straggler"] = (
            f"The other ranks waited {format_seconds(straggler['caused_waiting_s'])} for "
            f"{straggler['name']}, the longest for any rank. Look at what it does before its "
            "collective calls."
        )
    if summary["collectives"] and not len(matched):
        found["waiting_unknown"] = (
            "The collectives' times include waiting for the slowest rank, which lowers their "
            "bandwidth. To separate the waiting, pass a trace from each rank of one run. They need "
            "an all-reduce, all-gather, reduce-scatter or all-to-all in a known process group."
        )
    if (matched["present"] < matched["ranks"]).any():
        found["ranks_missing"] = (
            "Some ranks of a process group have no trace here, so waiting for them counts as "
            "transfer time. Pass every rank's file."
        )
    lacks_group = (matched["group"] == "") & matched["ranks"].isna() & (matched["present"] > 2)
    if lacks_group.any() or any(trace.groups_assumed for trace in trace_set.traces):
        found["groups_assumed"] = (
            "The trace does not say which ranks took part in each call, so gpuexp assumes that all "
            "did. With smaller process groups, bus bandwidth, waiting and gather sizes are wrong."
        )

    if any(trace.gpus_assumed for trace in trace_set.traces):
        found["gpus_assumed"] = (
            "Several processes used the same GPU number, and the total busy time assumes that it "
            "is one GPU. Each process's own row is right either way. To tell the GPUs apart, use a "
            "full export, which has the table TARGET_INFO_CUDA_DEVICE."
        )
    if any((trace.events["kind"] == GRAPH).any() for trace in trace_set.traces):
        found["graphs_not_opened"] = (
            "CUDA graphs were recorded without their kernels. They count as busy and compute "
            "time, but not in the kernel totals. Use `nsys profile --cuda-graph-trace=node`."
        )
    if names := [path.name for path in trace_set.skipped]:
        found["files_skipped"] = f"Skipped files that are not traces: {listed(names, 6)}."
    return [{"code": code, "message": message} for code, message in found.items()]


def _described(bad_times: Iterable[BadTimes]) -> str:
    """Empty if they hold no event."""
    counts, examples = Counter[str](), dict[str, str]()
    for cause, names in (item for by_cause in bad_times for item in by_cause.items() if item[1]):
        counts[cause] += len(names)
        examples.setdefault(cause, names[0][:_MAX_NAME_LENGTH])
    return "; ".join(f"{n} {cause}, such as {examples[cause]}" for cause, n in counts.items())


def _missing_sizes(totals: Mapping[str, Traffic], what: str) -> str | None:
    count = sum(total["count"] for total in totals.values())
    known = sum(round(total["count"] * total["known_share"]) for total in totals.values())
    if known == count:
        return None
    which = f"{count - known:,} of the {count:,}" if known else "the"
    return f"The trace has no sizes for {which} {what}."
