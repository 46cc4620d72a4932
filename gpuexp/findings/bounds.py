"""What limits the step: launches, compute, memory, or none of them?"""

from gpuexp.findings.losses import losses_in
from gpuexp.findings.rates import may_stay_in_l2
from gpuexp.findings.transfers import pageable_copy
from gpuexp.hardware.architectures import faster_dtypes
from gpuexp.results.metrics.derived import granted_share
from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds
from gpuexp.workloads.advice import (
    how_to_fill_the_gpu,
    if_lacking,
    lacking,
    own_remedy,
    sizes_to_grow,
    try_one_of,
)

_LAUNCH_BOUND_RATIO = 1.5
# More than an eager operator takes to launch a kernel.
_LAUNCH_S = 50e-6
# Kernels that take this long on average are not too small for a GPU.
_LONG_KERNEL_S = 100e-6
# With its memset and its reduction. A single product can be long and still have too few blocks.
_KERNELS_OF_ONE_PRODUCT = 3
# A unit that is this busy sets the pace, and one this idle does not. Between, there is no verdict.
_BOUND_SHARE, _IDLE_SHARE = 0.45, 0.3
# Operators that move up to this many times the least bytes count as moving just those.
_NEAR_THE_LEAST = 1.5


def _host_sets_the_pace(record: Record) -> bool:
    device_s = record.metrics.get("device_time_s")
    if not device_s:
        return False
    call_s, host_s = record.metrics["call_time_s"], record.metrics["host_time_s"]
    # Throttling can also stretch a call, but then the host is not what holds it up.
    return call_s >= _LAUNCH_BOUND_RATIO * device_s and host_s >= device_s


def _is_more_than_launches(record: Record) -> bool:
    """Whether the host keeps the GPU waiting for longer than launching its kernels could."""
    idle_s = record.metrics["call_time_s"] - record.metrics["device_time_s"]
    return idle_s > _LAUNCH_S * (1 + int(record.method["gpu_step"]["activities"]))


def launch_bound(record: Record) -> str | None:
    is_said_better = losses_in(record).keys() & {"launch_gaps", "sync_in_step"}
    if is_said_better or not _host_sets_the_pace(record):
        return None
    call_s, device_s = record.metrics["call_time_s"], record.metrics["device_time_s"]
    remedy = (own := own_remedy(record, "launch_bound")) or _against_launches(record)
    if _is_more_than_launches(record) and not own:
        remedy = "Launches do not explain that: look for a sync, a sleep or work in Python."
        if lacking(record, "timer=graph") and not _device_sets_the_pace(record):
            remedy += " Without a sync, timer=graph gives the rate of the kernels."
    if pageable_copy(record) and lacking(record, "workload.pinned=true"):
        remedy = "Try workload.pinned=true, which spares the host a copy."
    return (
        f"An eager call takes {format_seconds(call_s)}, but the GPU works for only "
        f"{format_seconds(device_s)} of it: the host sets the pace. {remedy}"
    )


def _against_launches(record: Record) -> str:
    larger = (keys := sizes_to_grow(record)) and f"a larger {keys}"
    also = f", as would {larger}" if larger else ""
    help_for_caller = f"A CUDA graph or fewer kernels would help a caller{also}."
    if _device_sets_the_pace(record):
        return help_for_caller
    graph = if_lacking(record, "timer=graph", " for the rate without launches")
    burst = if_lacking(record, "policy=burst", " for the kernels alone")
    return try_one_of(graph, burst, larger).strip() or help_for_caller


def _shares(record: Record) -> dict[str, tuple[float, str]]:
    """How near each unit is to its peak while the step runs, with the evidence."""
    metrics, shares = record.metrics, {}
    if "mfu" in metrics or "tensor_active" in metrics:
        name = max(("mfu", "tensor_active"), key=lambda name: metrics.get(name, -1))
        granted = granted_share(record)
        label = "MFU" if name == "mfu" else name
        if granted < 1:
            label += " of the SMs granted"
        shares["compute"] = metrics[name] / granted, label
    if "dram_active" in metrics:
        shares["memory"] = metrics["dram_active"], "dram_active"
    elif "peak_bandwidth_gb_s" in metrics and not may_stay_in_l2(record):
        share = metrics["bandwidth_gb_s"] / metrics["peak_bandwidth_gb_s"]
        shares["memory"] = share, "the share of peak bandwidth"
    loaded_share = metrics.get("loaded_share", 1)
    under_load = " under load" if loaded_share < 1 else ""
    return {
        unit: (share / loaded_share, f"{name}{under_load} is {share / loaded_share:.0%}")
        for unit, (share, name) in shares.items()
    }


def _is_traffic_known(record: Record) -> bool:
    """Without the sensor there are only the least bytes, and many operators move far more."""
    least_bytes = record.metrics.get("bytes", 0)
    is_near_the_least = record.method.get("unfused_bytes", 0) <= _NEAR_THE_LEAST * least_bytes
    return "dram_active" in record.metrics or is_near_the_least


def _device_sets_the_pace(record: Record) -> bool:
    # A graph or CUPTI leaves the launches out, so then the time is the device's in any case.
    device_s, time_s = record.metrics.get("device_time_s", 0), record.metrics["time_s"]
    return not _host_sets_the_pace(record) or time_s < _LAUNCH_BOUND_RATIO * device_s


def _bound_by(record: Record, unit: str) -> str | None:
    shares = _shares(record)
    if unit not in shares or not _device_sets_the_pace(record):
        return None
    if shares[unit][0] < max(_BOUND_SHARE, *(share for share, _ in shares.values())):
        return None
    if unit == "compute" and not _is_traffic_known(record):
        return shares[unit][1]
    return ", and ".join(shares[name][1] for name in sorted(shares, key=lambda name: name != unit))


def compute_bound(record: Record) -> str | None:
    evidence = _bound_by(record, "compute")
    remedy = "This device has no faster dtype, so only fewer operations would be faster."
    faster = faster_dtypes(record.environment["device"], record.method["dtype_ran"])
    own = own_remedy(record, "compute_bound")
    to_try = [n for n in faster if lacking(record, f"dtype={n}") and (own or n != "fp8")]
    if (
        record.method["dtype_ran"] is None
        or record.environment["device"]["type"] != "cuda"
        or not record.method.get("has_products", True)  # only products gain from tensor cores
    ):
        remedy = "A narrower dtype= may be faster."
    elif to_try:
        remedy = own or "A narrower dtype would be faster: try dtype={dtypes}."
        remedy = remedy.replace("{dtypes}", ",".join(to_try))
    elif faster == ["fp8"]:
        remedy = "Only fewer operations would be faster, or kernels written for fp8."
    return evidence and f"Arithmetic sets the pace: {evidence}. {remedy}"


def memory_bound(record: Record) -> str | None:
    evidence = _bound_by(record, "memory")
    is_narrowest = record.config["dtype"].get("element_bytes") == 1
    how = "fusing steps" if is_narrowest else "fusing steps or a narrower dtype="
    return evidence and f"Memory sets the pace: {evidence}. Move fewer bytes, by {how}."


def latency_bound(record: Record) -> str | None:
    shares = _shares(record)
    # Without an MFU, arithmetic outside the tensor cores would go unseen.
    if "mfu" not in record.metrics or "memory" not in shares or not _device_sets_the_pace(record):
        return None
    memory_share, metrics = shares["memory"][0], record.metrics
    if "dram_active" not in metrics:  # the operators may move far more than the least
        memory_share *= record.method.get("unfused_bytes", metrics["bytes"]) / metrics["bytes"]
    # A part of the SMs cannot draw the whole bandwidth.
    if max(shares["compute"][0], memory_share / granted_share(record)) >= _IDLE_SHARE:
        return None
    if not _is_traffic_known(record):
        return (
            f"Arithmetic is far from its peak: {shares['compute'][1]}. The memory's traffic was "
            f"not measured. {_why_idle(record)}"
        )
    return (
        f"Neither arithmetic nor memory is near its peak: {shares['compute'][1]}, and "
        f"{shares['memory'][1]}. {_why_idle(record)}"
    )


def _why_idle(record: Record) -> str:
    kernels = int(record.method.get("gpu_step", {}).get("activities", 0))
    are_long = kernels and record.metrics["device_time_s"] >= kernels * _LONG_KERNEL_S
    remedy = own_remedy(record, "latency_bound")
    if not (are_long and (remedy or kernels > _KERNELS_OF_ONE_PRODUCT)):
        return (
            "The kernels are too small or too serial to fill this GPU, or take turns between the "
            f"two. {how_to_fill_the_gpu(record)}"
        )
    to_try = try_one_of(if_lacking(record, "explain=operators", " to see which"))
    advice = f" {remedy}" if remedy else to_try
    return f"The kernels move more than the least bytes, or use this GPU poorly.{advice}"
