"""Can the rate be what it seems?"""

from gpuexp.results.metrics.derived import cards_of, crosses_link
from gpuexp.results.record import Record
from gpuexp.support.units import format_bytes, significant
from gpuexp.workloads.advice import lacking, own_remedy, try_one_of


def may_stay_in_l2(record: Record) -> bool:
    l2_bytes = record.environment["device"].get("l2_bytes", 0) * cards_of(record)
    hot = record.config["policy"].get("cache", "hot") == "hot"
    return hot and not crosses_link(record) and 0 < record.metrics.get("bytes", 0) <= l2_bytes


def fits_in_l2(record: Record) -> str | None:
    # What passes between a step's operators may be far larger than what it is given.
    between_bytes = record.method.get("unfused_bytes", 0) / 2
    if not may_stay_in_l2(record) or between_bytes > record.environment["device"]["l2_bytes"]:
        return None
    return (
        f"The step's {format_bytes(record.metrics['bytes'])} fit in the "
        f"{format_bytes(record.environment['device']['l2_bytes'])} L2 cache, so repeated calls "
        "may never read memory. Try policy.cache=cold."
    )


def above_peak(record: Record) -> str | None:
    metrics, peak = record.metrics, record.method.get("peak")
    if peak and metrics["tflops"] > peak["ceiling_tflops"]:
        dtype = record.method["dtype_ran"]
        return (
            f"{significant(metrics['tflops'])} TFLOP/s is above the "
            f"{significant(peak['ceiling_tflops'])} that this device can reach in {dtype} "
            f"({peak['source']}), so "
        ) + (
            own_remedy(record, "above_peak")
            or f"the count, the dtype or the time is wrong. Check {_count_of(record, 'flops')}."
            + try_one_of(lacking(record, "timer=wall"), f"another peak with peaks.{dtype}=")
        )
    peak_gb_s = metrics.get("peak_bandwidth_gb_s")
    if peak_gb_s and metrics["bandwidth_gb_s"] > peak_gb_s and not may_stay_in_l2(record):
        return (
            f"{significant(metrics['bandwidth_gb_s'])} GB/s is above the memory's peak of "
            f"{significant(peak_gb_s)}, so "
        ) + (
            own_remedy(record, "above_peak")
            or f"caches hold part of the data, or the count is wrong. "
            f"Check {_count_of(record, 'bytes')}."
            + try_one_of(lacking(record, "policy.cache=cold") or "another peaks.bandwidth_gb_s=")
        )
    return None


def _count_of(record: Record, name: str) -> str:
    """Where a user would correct it."""
    return f"workload.{name}" if name in record.config["workload"] else f"the step's {name}"
