"""Findings that say a figure is not what was asked for: other code, values, dtype or device."""

from gpuexp.hardware.architectures import faster_dtypes, lacks_dtype
from gpuexp.results.metrics.derived import HIDDEN_WAIT_RATIO, cards_of, crosses_link
from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds, significant
from gpuexp.support.words import listed
from gpuexp.workloads.advice import lacking, offers_tf32, own_remedy, suggest, try_one_of

# Every caller pays this much launch overhead, so it needs no finding.
_FEW_LAUNCHES_S = 50e-6


def code_changed(record: Record) -> str | None:
    if not (before := record.method.get("code_before")):
        return None
    now = record.environment["code"]
    edits = [f"{name} from {digest} to {now[name]}" for name, digest in before.items()]
    return (
        "Your code was edited during the sweep, so earlier points measured a different version. "
        f"Changed hashes: {listed(edits)}. Run the sweep again."
    )


def non_finite(record: Record) -> str | None:
    if (where := record.method.get("non_finite")) is None:
        return None
    remedy = own_remedy(record, "non_finite") or (
        "Restore the step's state before each call, with gpuexp.Step(run, prepare=...), or scale "
        "its inputs."
    )
    return (
        f"After the timed calls, {where}. A GPU draws less power on inf and NaN than on real "
        f"data, so it may throttle less and look too fast. {remedy}"
    )


def _hot_l2_bytes(record: Record) -> int:
    """What L2 can keep from one call to the next."""
    is_hot = record.config["policy"].get("cache", "hot") == "hot"
    return record.environment["device"].get("l2_bytes", 0) * cards_of(record) if is_hot else 0


def _share_past_l2(record: Record) -> float:
    """The least share of the step's bytes that must cross the memory bus."""
    return max(0, 1 - _hot_l2_bytes(record) / record.metrics["bytes"])


def may_stay_in_l2(record: Record) -> bool:
    return not crosses_link(record) and 0 < record.metrics.get("bytes", 0) <= _hot_l2_bytes(record)


def above_peak(record: Record) -> str | None:
    metrics, peak = record.metrics, record.method.get("peak")
    peak_gb_s = metrics.get("peak_bandwidth_gb_s")
    if peak and metrics["tflops"] > peak["ceiling_tflops"]:
        dtype = record.method["dtype_ran"]
        evidence = (
            f"{significant(metrics['tflops'])} TFLOP/s is above this device's {dtype} peak of "
            f"{significant(peak['ceiling_tflops'])} ({peak['source']})"
        )
        count, cause = "flops", "the FLOP count, dtype or time is wrong"
        to_try = [lacking(record, "timer=wall"), f"your own peak with peaks.{dtype}=TFLOPS"]
    elif peak_gb_s and metrics["bandwidth_gb_s"] * _share_past_l2(record) > peak_gb_s:
        rate, limit = significant(metrics["bandwidth_gb_s"]), significant(peak_gb_s)
        evidence = f"{rate} GB/s is above the peak memory bandwidth of {limit}"
        count, cause = "bytes", "part of the data comes from a cache, or the byte count is wrong"
        to_try = [lacking(record, "policy.cache=cold") or "your own peaks.bandwidth_gb_s="]
    else:
        return None
    source = f"workload.{count}" if count in record.config["workload"] else f"the step's {count}"
    advice = own_remedy(record, "above_peak") or f"{cause}. Check {source}.{try_one_of(*to_try)}"
    return f"{evidence}, so {advice}"


def _emulated_bf16(record: Record) -> str | None:
    device, method = record.environment["device"], record.method
    if method["dtype_ran"] != "bf16" or not (
        method["has_products"] and lacks_dtype(device, "bf16")
    ):
        return None
    native = "fp16" if "fp16" in faster_dtypes(device, "fp32") else "fp32"
    return (
        f"{device['name']} has no bf16 arithmetic, so the step's bf16 matmuls were emulated in "
        "fp32. This says nothing about a GPU with native bf16."
        + (try_one_of(lacking(record, f"dtype={native}")) or " Make the step use the dtype= given.")
    )


def precision_not_applied(record: Record) -> str | None:
    if (emulated := _emulated_bf16(record)) or record.method.get("chooses_precision"):
        return emulated
    asked, ran = record.config["dtype"]["name"], record.method["dtype_ran"]
    if (asked, ran) == ("fp32", "tf32") and record.config["precision"]["cudnn_allow_tf32"]:
        asked = ran  # the convolutions of a KernelBench problem
    if record.config["workload"].get("quantize"):  # `dtype` is then that of the other layers
        asked = ran
    if asked == "fp32" and ran != "tf32" and record.method.get("has_own_dtypes"):
        asked = ran
    changed = [
        f"{flag}={str(value).lower()}"
        for flag, value in record.method["precision"].items()
        if value != record.config["precision"][flag]
    ]
    if asked and ran and asked != ran:
        if asked == "tf32" and offers_tf32(record) and not record.method["has_products"]:
            evidence = "TF32 applies only to matmuls and convolutions, and the step has none."
        elif {asked, ran} == {"fp32", "tf32"}:
            evidence = f"a test matmul had {ran} precision. {_tf32_cause(record, ran, changed)}"
        else:
            evidence = f"the step's matmuls have {ran} operands."
        return (
            f"{asked} was asked for, but {ran} ran: {evidence} If you meant that, set dtype={ran}."
        )
    if changed:
        overrides = " ".join(f"precision.{setting}" for setting in changed)
        return f"The step set torch's {', '.join(changed)}. If you meant that, set {overrides}."
    return None


def _tf32_cause(record: Record, ran: str, changed_flags: list[str]) -> str:
    variables = record.environment["variables"]
    if ran == "fp32" and not offers_tf32(record):
        return f"{record.environment['device']['name']} has no TF32."
    if "NVIDIA_TF32_OVERRIDE" in variables:
        return f"NVIDIA_TF32_OVERRIDE={variables['NVIDIA_TF32_OVERRIDE']} overrides torch's flags."
    if changed_flags:
        return f"The step set {', '.join(changed_flags)}."
    return "cuBLAS or cuDNN chose that kernel for this shape, or the step sets its own flags."


def tf32_available(record: Record) -> str | None:
    asked_for_tf32 = record.config["dtype"]["name"] == "tf32"
    if record.method["dtype_ran"] != "fp32" or asked_for_tf32 or not offers_tf32(record):
        return None
    if "flops" not in record.metrics or not record.method["has_products"]:
        return None
    if record.environment["variables"].get("NVIDIA_TF32_OVERRIDE") == "0":  # it forbids TF32
        return None
    own = own_remedy(record, "tf32_available")
    advice = f" {own}" if own else suggest(record, "dtype=tf32")
    return (
        f"This ran in full fp32, without tensor cores. {record.environment['device']['name']} has "
        f"TF32, which is faster at a relative error of about 3e-4.{advice}"
    )


def no_gpu_work(record: Record) -> str | None:
    if record.method.get("gpu_step", {}).get("activities") != 0:
        return None
    return (
        f"The step launched nothing on {record.environment['device']['name']}, so this is CPU "
        "time. Put its tensors on the GPU, or use placement.device=cpu."
    )


def other_accelerator(record: Record) -> str | None:
    if not (names := record.method.get("waited_for")):
        return None
    return (
        f"This point is placed on the CPU, but its process also uses {' and '.join(names)}. Each "
        "sample includes a sync with that device, but only the times cover it. For an NVIDIA GPU, "
        "use placement.device=cuda."
    )


def host_time_hidden(record: Record) -> str | None:
    metrics = record.metrics
    time_s, call_s, host_s = (metrics[name] for name in ("time_s", "call_time_s", "host_time_s"))
    # Throttling also makes a call longer, but then the host time is short.
    if call_s < HIDDEN_WAIT_RATIO * time_s + _FEW_LAUNCHES_S or host_s < (call_s - time_s) / 2:
        return None
    if "call_speedup" in metrics:  # a kernel's answer gives both views already
        return None
    cause = f"the {record.method['timer']} timer leaves out CPU time and launch overhead"
    advice = ", or include them with timer=wall"
    if not lacking(record, "timer=wall"):
        cause, advice = "the timed calls took less CPU time than the warm-up calls", ""
    return (
        f"A caller waits {format_seconds(call_s)} for each step, {call_s / time_s:.1f} times its "
        f"time_s of {format_seconds(time_s)}, since {cause}. Read call_time_s{advice}."
    )
