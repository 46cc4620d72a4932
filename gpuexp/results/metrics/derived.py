"""The metrics that follow from the samples, and the rates that follow from those."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from statistics import fmean, harmonic_mean

from gpuexp.hardware.peaks import Peak, compute_peak, find_card, peak_bandwidth_gb_s
from gpuexp.results.record import Record
from gpuexp.results.statistics import Interval, percentile

# Host time counts as hidden from time_s once a caller waits this many times as long.
HIDDEN_WAIT_RATIO = 1.1


def add_time_metrics(
    record: Record, time_s: float, samples: Sequence[float], interval: Interval | None
) -> None:
    record.metrics.update(
        time_s=time_s,
        time_first_s=samples[0],
        time_min_s=min(samples),
        time_mean_s=fmean(samples),
        time_p99_s=percentile(samples, 99),
        time_max_s=max(samples),
        samples=len(samples),
    )
    if interval is None:
        record.unavailable["time_ci"] = "An interval needs at least two samples or bursts."
    else:
        record.metrics.update(
            time_ci=interval.relative_half_width,
            time_ci_low_s=interval.low,
            time_ci_high_s=interval.high,
        )


def add_rates(record: Record) -> None:
    metrics, unavailable = record.metrics, record.unavailable
    if "bytes" in metrics:
        metrics["bandwidth_gb_s"] = metrics["bytes"] / metrics["time_s"] / 1e9
        if crosses_link(record):
            unavailable["peak_bandwidth_gb_s"] = "The bytes cross a link, and not only memory."
        elif peak := peak_bandwidth_gb_s(record.environment["device"], record.config["peaks"]):
            metrics["peak_bandwidth_gb_s"] = peak = peak * cards_of(record)
            metrics.setdefault("mbu", metrics["bandwidth_gb_s"] / peak)
    else:
        reason = unavailable.setdefault("bytes", "The workload declares no bytes.")
        unavailable["bandwidth_gb_s"] = reason
    if "flops" in metrics:
        metrics["tflops"] = metrics["flops"] / metrics["time_s"] / 1e12
        _add_mfu(record)
    else:
        reason = unavailable.setdefault("flops", "The workload declares no operations.")
        unavailable.update(tflops=reason, mfu=reason)
    if "energy_j" in metrics:
        if "flops" in metrics:
            metrics["gflop_per_j"] = metrics["flops"] / metrics["energy_j"] / 1e9
        else:
            unavailable["gflop_per_j"] = unavailable["flops"]
    _add_mfu_at_clock(record)
    if "sm_active" in metrics:
        metrics["active_sms"] = metrics["sm_active"] * record.environment["device"]["sm_count"]
    elif "sm_active" in unavailable:
        unavailable["active_sms"] = unavailable["sm_active"]


def metric_of(record: Record, name: str) -> float | None:
    """A metric's value. Two that only health checks use are derived from the others here."""
    metrics = record.metrics
    if name in metrics:
        return metrics[name]
    if name == "sram_threshold_exceeded" and metrics.get("sram_uncorrected") == 0:
        return 0  # older drivers have no such flag
    if name == "link_needed_lanes" and (most := metrics.get("link_max_lanes")):
        card = find_card(record.environment["device"])
        return min(most, (card and card.least_lanes) or most)
    return None


def is_bound_by_memory(record: Record) -> bool:
    """Whether the step is closer to the peak bandwidth than to the peak compute rate."""
    if (share := record.metrics.get("mbu")) is None or "compute_bound" in record.finding_codes:
        return False
    if not record.method.get("has_products"):
        return True
    if "mfu" not in record.metrics:
        return "memory_bound" in record.finding_codes
    return share > record.metrics["mfu"]


def crosses_link(record: Record) -> bool:
    """Whether the bytes cross a link, so that the GPU's memory and SMs do not limit the rate."""
    return record.method.get("route", {}).get("kind") in ("host_link", "peer", "ranks")


def granted_share(record: Record) -> float:
    """The share of the GPU's SMs that placement.sms granted."""
    granted = record.metrics.get("sm_count")
    return float(granted / record.environment["device"]["sm_count"]) if granted else 1.0


def is_one_collective(record: Record) -> bool:
    """If so, its counts are for one call as in nccl-tests, and are not totals over the ranks."""
    return "algbw_gb_s" in record.metrics


def cards_of(record: Record) -> int:
    """The number of cards whose peaks add up: all of them, if the work is that of all ranks."""
    if program := record.method.get("program"):
        return len(program["gpus"]) or 1
    return 1 if is_one_collective(record) else record.method.get("collective", {}).get("gpus") or 1


def _add_mfu_at_clock(record: Record) -> None:
    metrics, unavailable = record.metrics, record.unavailable
    rated_clock_mhz = record.method.get("peak", {}).get("rated_clock_mhz")
    if rated_clock_mhz and metrics.get("sm_clock_mhz"):
        metrics["mfu_at_clock"] = metrics["mfu"] * rated_clock_mhz / metrics["sm_clock_mhz"]
    elif "sm_clock_mhz" in metrics or "sm_clock_mhz" in unavailable:
        reason = unavailable.get("sm_clock_mhz") or unavailable.get("mfu")
        unavailable["mfu_at_clock"] = reason or "A peak of your own has no clock to scale from."


def _add_mfu(record: Record) -> None:
    device, dtype = record.environment["device"], record.method["dtype_ran"]
    if record.method.get("gpu_step", {}).get("activities") == 0:
        record.unavailable["mfu"] = "The step ran nothing on the GPU."
        return
    if dtype is None:
        record.unavailable.setdefault("mfu", "The dtype of the step is unknown. Give dtype=.")
        return
    accumulates_in_fp16 = record.method["precision"]["allow_fp16_accumulation"]
    flops = record.method.get("flops_by_dtype") or {dtype: 1}
    peaks: dict[str, Peak] = {}
    for name in flops:
        if not (found := compute_peak(device, name, record.config["peaks"], accumulates_in_fp16)):
            record.unavailable["mfu"] = (
                f"No {name} peak is known for {device['name']}. "
                f"Supply one with peaks.{name}=TFLOPS."
            )
            return
        peaks[name] = found

    def blended(field: str) -> float:
        """The rate at which the step would run if each product ran at its own dtype's peak."""
        rates = [getattr(peak, field) for peak in peaks.values()]
        return cards_of(record) * float(harmonic_mean(rates, flops.values()))

    peak = replace(peaks[dtype], tflops=blended("tflops"), ceiling_tflops=blended("ceiling_tflops"))
    record.metrics.update(peak_tflops=peak.tflops, mfu=record.metrics["tflops"] / peak.tflops)
    record.method["peak"] = asdict(peak)
