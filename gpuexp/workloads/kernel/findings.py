"""Findings on whether a kernel's speed-up, and the check of its result, can be trusted."""

from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds, significant
from gpuexp.support.words import listed
from gpuexp.workloads.advice import lacking, offers_tf32, suggest
from gpuexp.workloads.kernel.metrics import BUILT_KERNELS

_MAX_NAME = 60
# A reference that moves this many times the minimum bytes would gain from fusing.
_UNFUSED_FACTOR = 1.8
_WIDE_TOLERANCE = 0.05


def register_spills(record: Record) -> str | None:
    if not record.metrics.get("spill_bytes"):
        return None
    worst = max(record.tables[BUILT_KERNELS], key=lambda row: int(row["spill_bytes"] or 0))
    return (
        f"{str(worst['kernel'])[:_MAX_NAME]} spills {worst['spill_bytes']} bytes to local memory, "
        f"at {worst['registers']} registers a thread. Give a thread fewer values to hold, or "
        "loosen its __launch_bounds__."
    )


def reference_kernels_only(record: Record) -> str | None:
    if not (names := record.method["kernel"]["borrowed"]):
        return None
    kind = "kernels" if record.method["kernel"]["reference_kernels"] else "operators"
    shown = listed([name[:_MAX_NAME] for name in names], most=3)
    return (
        f"The candidate runs the reference's own {kind} ({shown}), so no new kernel was measured. "
        "If it has one, check whether it fell back to torch."
    )


def weak_baseline(record: Record) -> str | None:
    if record.metrics.get("speedup_low", 0) <= 1:
        return None
    method = record.method
    lead = f"The speed-up of {significant(record.metrics['speedup'])}× is over a reference"
    if offers_tf32(record) and method["has_products"] and method["dtype_ran"] == "fp32":
        return f"{lead} with TF32 off, so it uses no tensor cores.{suggest(record, 'dtype=tf32')}"
    times = method["kernel"]["reference_unfused_bytes"] / record.metrics.get("bytes", float("inf"))
    compiled = "workload.candidate=compile"
    if times >= _UNFUSED_FACTOR and not method["has_products"] and lacking(record, compiled):
        return (
            f"{lead} whose unfused operators move {times:.1f} times the bytes of a fused kernel."
            + suggest(record, compiled)
        )
    return None


def weak_check(record: Record) -> str | None:
    info, causes = record.method["kernel"], []
    if info["why_not_float64"]:
        causes.append(
            f"Errors were measured against {info['judged_against']}, since the reference cannot "
            f"run in float64: {info['why_not_float64'].rstrip('.')}."
        )
    if record.method["is_tolerance_default"] and record.method["tolerance"] > _WIDE_TOLERANCE:
        causes.append(
            f"The reference's rounding error widens the tolerance to "
            f"{record.method['tolerance']:.2g}, so a wrong result could pass. trials.csv shows "
            "for which output. Use a wider dtype, or better conditioned inputs."
        )
    if info["is_constant"]:
        causes.append(
            "The reference gave the same result for every input, so a candidate that returns a "
            "constant passes. Check the problem, or give it inputs that change its result."
        )
    elif zeros := info["true_zeros"]:
        causes.append(
            f"The true value of {listed(zeros)} is zero, so returning zeros passes. Only the size "
            "of the rounding noise was checked."
        )
    if info["are_inputs_fixed"]:
        causes.append(
            "The problem gives the same inputs for every seed, so gpuexp could only vary them by "
            "scaling. Generate them with torch's random functions, and do not set a seed."
        )
    return " ".join(causes) or None


def charged_for_host(record: Record) -> str | None:
    if not (why := record.method["kernel"]["host_work"]):
        return None
    device_s = record.metrics.get("device_time_s")
    busy = f" The GPU is busy for {format_seconds(device_s)} of it." if device_s else ""
    return (
        f"The candidate {why}, so its time_s of {format_seconds(record.metrics['time_s'])} is the "
        f"whole call's, and not its kernels' alone.{busy}"
    )


def dropout_off(record: Record) -> str | None:
    if not record.method["kernel"]["is_in_eval_mode"]:
        return None
    return (
        "The reference draws random numbers, as dropout does, so both sides ran in eval mode. To "
        "check the dropout too, generate its mask as one of the inputs."
    )


def settings_reset(record: Record) -> str | None:
    if not (changed := record.method["kernel"]["changed_settings"]):
        return None
    return (
        f"The candidate changed {listed(changed)}. gpuexp reset that before each call, to keep "
        "the comparison fair. Set the precision of both sides with dtype= and precision=."
    )
