"""Findings on the bottleneck: launch overhead, compute, memory bandwidth, or none of them."""

from gpuexp.findings.latency import pageable_copy
from gpuexp.findings.losses import losses_in
from gpuexp.findings.validity import may_stay_in_l2
from gpuexp.hardware.architectures import faster_dtypes
from gpuexp.results.metrics.derived import crosses_link, granted_share
from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds
from gpuexp.traces.operators.loss_messages import OF_IDLE
from gpuexp.workloads.advice import if_lacking, lacking, larger_size, own_remedy, try_one_of

_BUSY_SHARE, _EMPTY_SHARE = 0.5, 0.1
_LAUNCH_BOUND_RATIO = 1.5
_HOST_BOUND_SHARE = 1 - 1 / _LAUNCH_BOUND_RATIO
_OF_HOST = ("launch_gaps", *OF_IDLE)
# More than an eager operator takes to launch a kernel.
_LAUNCH_S = 50e-6
# Kernels that take this long on average are not too small for a GPU.
_LONG_KERNEL_S = 100e-6
# With its memset and its reduction. A single matmul can be long and still have too few blocks.
_KERNELS_OF_ONE_MATMUL = 3
# A unit this busy is the bottleneck, and one this idle is not. In between there is no finding.
_BOUND_SHARE, _IDLE_SHARE = 0.45, 0.3
# Below this share a unit must lead the other by this factor, or the step has kernels of both.
_SATURATED_SHARE, _CLEAR_LEAD = 0.7, 1.2
# Up to this many times the minimum traffic, the minimum is a fair estimate of the real traffic.
_NEAR_MINIMUM = 1.5


def busy_but_empty(record: Record) -> str | None:
    busy, active = record.metrics.get("gpu_busy", 0), record.metrics.get("sm_active")
    if active is None or crosses_link(record):  # a copy engine needs no SM
        return None
    if busy < _BUSY_SHARE or active > _EMPTY_SHARE * busy * granted_share(record):
        return None
    sms = record.environment["device"]["sm_count"]
    return (
        f"nvidia-smi would show {busy:.0%} utilization, but that only means that some kernel was "
        f"running. On average {active * sms:.1f} of {sms} SMs were active (sm_active {active:.3f})."
        + _how_to_fill_the_gpu(record)
    )


def _how_to_fill_the_gpu(record: Record) -> str:
    return try_one_of(larger_size(record) or "kernels with more thread blocks, or fewer stalls")


def _is_cpu_bound(record: Record) -> bool:
    device_s = record.metrics.get("device_time_s")
    if not device_s:
        return False
    call_s, host_s = record.metrics["call_time_s"], record.metrics["host_time_s"]
    # Throttling also makes a call longer, but then the host time is short.
    return call_s >= _LAUNCH_BOUND_RATIO * device_s and host_s >= device_s


def _idle_share(record: Record) -> float:
    """Of a program's step, whose time on the GPU only NVML has seen."""
    has_steps = record.method.get("program", {"step": "run"})["step"] != "run"
    return 1 - record.metrics.get("gpu_busy", 1) if has_steps else 0


def launch_bound(record: Record) -> str | None:
    named_s = sum(loss["time_s"] for code, loss in losses_in(record).items() if code in _OF_HOST)
    # A short wait for a loader does not explain a long idle time.
    if named_s and _idle_share(record) - named_s / record.metrics["time_s"] <= _HOST_BOUND_SHARE:
        return None
    explain = if_lacking(record, "explain=operators", " to see what the host does meanwhile")
    if (idle := _idle_share(record)) > _HOST_BOUND_SHARE:
        return f"The step is CPU-bound: the GPU is idle for {idle:.0%} of it.{try_one_of(explain)}"
    if not _is_cpu_bound(record):
        return None
    call_s, device_s = record.metrics["call_time_s"], record.metrics["device_time_s"]
    remedy = (own := own_remedy(record, "launch_bound")) or _against_launches(record)
    launches_s = _LAUNCH_S * (1 + int(record.method["gpu_step"]["activities"]))
    if call_s - device_s > launches_s and not own:
        causes = "a loader, a sync, a sleep or slow code"
        remedy = f"That is more than launch overhead: look for {causes}.{try_one_of(explain)}"
        if lacking(record, "timer=graph") and not _is_time_gpu_bound(record):
            remedy += " If the step has no sync, timer=graph times the kernels alone."
    if pageable_copy(record) and lacking(record, "workload.pinned=true"):
        remedy = "Try workload.pinned=true, which saves the CPU a staging copy."
    return (
        f"The step is CPU-bound: an eager call takes {format_seconds(call_s)}, but the GPU is busy "
        f"for only {format_seconds(device_s)} of it. {remedy}"
    )


def _against_launches(record: Record) -> str:
    larger = larger_size(record)
    also = f", as would {larger}" if larger else ""
    in_general = f"A CUDA graph or fewer kernels would cut the launch overhead{also}."
    if _is_time_gpu_bound(record):
        return in_general
    graph = if_lacking(record, "timer=graph", " to leave out the launch overhead")
    burst = if_lacking(record, "policy=burst", " to time the kernels alone")
    return try_one_of(graph, burst, larger).strip() or in_general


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
    """Without dram_active only the minimum traffic is known, and operators may move far more."""
    min_bytes = record.metrics.get("bytes", 0)
    is_near_minimum = record.method.get("unfused_bytes", 0) <= _NEAR_MINIMUM * min_bytes
    return "dram_active" in record.metrics or is_near_minimum


def _is_time_gpu_bound(record: Record) -> bool:
    # The graph and CUPTI timers leave out launch overhead, so their time is the GPU's anyway.
    device_s, time_s = record.metrics.get("device_time_s", 0), record.metrics["time_s"]
    if _idle_share(record) > _HOST_BOUND_SHARE:
        return False
    return not _is_cpu_bound(record) or time_s < _LAUNCH_BOUND_RATIO * device_s


def _bound_by(record: Record, unit: str) -> str | None:
    shares = _shares(record)
    if unit not in shares or not _is_time_gpu_bound(record):
        return None
    other = max((share for name, (share, _) in shares.items() if name != unit), default=0)
    if shares[unit][0] < max(_BOUND_SHARE, other, min(_CLEAR_LEAD * other, _SATURATED_SHARE)):
        return None
    if unit == "compute" and not _is_traffic_known(record):
        return shares[unit][1]
    return ", and ".join(shares[name][1] for name in sorted(shares, key=lambda name: name != unit))


def compute_bound(record: Record) -> str | None:
    evidence = _bound_by(record, "compute")
    remedy = "This device has no faster dtype, so only fewer FLOPs would be faster."
    faster = faster_dtypes(record.environment["device"], record.method["dtype_ran"])
    own = own_remedy(record, "compute_bound")
    to_try = [n for n in faster if lacking(record, f"dtype={n}") and (own or n != "fp8")]
    if (
        record.method["dtype_ran"] is None
        or record.environment["device"]["type"] != "cuda"
        or not record.method.get("has_products", True)  # only matmuls gain from tensor cores
    ):
        remedy = "A narrower dtype= may be faster."
    elif to_try:
        remedy = own or "A narrower dtype would be faster: try dtype={dtypes}."
        remedy = remedy.replace("{dtypes}", ",".join(to_try))
    elif faster == ["fp8"]:
        remedy = "Only fewer FLOPs would be faster, or kernels written for fp8."
    return evidence and f"The step is compute-bound: {evidence}. {remedy}"


def memory_bound(record: Record) -> str | None:
    evidence = _bound_by(record, "memory")
    is_narrowest = record.config["dtype"].get("element_bytes") == 1
    how = "fuse kernels" if is_narrowest else "fuse kernels or use a narrower dtype"
    return evidence and f"The step is memory-bound: {evidence}. To move fewer bytes, {how}."


def latency_bound(record: Record) -> str | None:
    shares = _shares(record)
    # Without an MFU, arithmetic outside the tensor cores would go unseen.
    if "mfu" not in record.metrics or "memory" not in shares or not _is_time_gpu_bound(record):
        return None
    memory_share, metrics = shares["memory"][0], record.metrics
    if "dram_active" not in metrics:  # the operators may move far more than the minimum
        memory_share *= record.method.get("unfused_bytes", metrics["bytes"]) / metrics["bytes"]
    # A part of the SMs cannot draw the whole bandwidth.
    if max(shares["compute"][0], memory_share / granted_share(record)) >= _IDLE_SHARE:
        return None
    compute, memory = shares["compute"][1], shares["memory"][1]
    evidence = f"Neither compute nor memory is near its peak: {compute}, and {memory}."
    if not _is_traffic_known(record):
        evidence = f"Compute is far below its peak: {compute}. Memory traffic was not measured."
    return f"{evidence} {_why_idle(record)}"


def _why_idle(record: Record) -> str:
    kernels = int(record.method.get("gpu_step", {}).get("activities", 0))
    are_long = kernels and record.metrics["device_time_s"] >= kernels * _LONG_KERNEL_S
    remedy = own_remedy(record, "latency_bound")
    if not (are_long and (remedy or kernels > _KERNELS_OF_ONE_MATMUL)):
        return (
            "The kernels are too small or too serial to fill this GPU, or alternate between "
            f"compute and memory access.{_how_to_fill_the_gpu(record)}"
        )
    to_try = try_one_of(if_lacking(record, "explain=operators", " to find them"))
    advice = f" {remedy}" if remedy else to_try
    return f"Some kernels move more bytes than they need to, or use this GPU poorly.{advice}"
