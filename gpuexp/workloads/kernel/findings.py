"""Is a kernel's speed-up over its reference worth publishing?"""

from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.results.record import Record
from gpuexp.support.units import significant
from gpuexp.support.words import listed
from gpuexp.workloads.advice import lacking, suggest

_MAX_NAME = 60
# A reference that moves this many times the least bytes would gain from fusing.
_UNFUSED_FACTOR = 1.8
_WIDE_TOLERANCE = 0.05


def reference_kernels_only(record: Record) -> str | None:
    if not (names := record.method["kernel"]["borrowed"]):
        return None
    kind = "kernels" if record.method["kernel"]["reference_kernels"] else "operators"
    shown = listed([name[:_MAX_NAME] for name in names], most=3)
    return (
        f"The candidate's work is done by the reference's own {kind} ({shown}), so this is no "
        "measure of a new kernel. If it has one, look for a fall-back that it took."
    )


def weak_baseline(record: Record) -> str | None:
    if record.metrics.get("speedup_low", 0) <= 1:
        return None
    method, device = record.method, record.environment["device"]
    lead = f"The speed-up of {significant(record.metrics['speedup'])}× is over a reference"
    has_tf32 = "compute_capability" in device and not lacks_dtype(device, "tf32")
    if has_tf32 and method["has_products"] and method["dtype_ran"] == "fp32":
        advice = suggest(record, "dtype=tf32")
        return f"{lead} with TF32 off, which keeps it off the tensor cores.{advice}"
    times = method["kernel"]["reference_unfused_bytes"] / record.metrics.get("bytes", float("inf"))
    compiled = "workload.candidate=compile"
    if times >= _UNFUSED_FACTOR and not method["has_products"] and lacking(record, compiled):
        return (
            f"{lead} whose unfused operators move {times:.1f} times the bytes that it needs."
            + suggest(record, compiled)
        )
    return None


def weak_check(record: Record) -> str | None:
    info, causes = record.method["kernel"], []
    if info["why_not_float64"]:
        causes.append(
            f"The errors are against {info['judged_against']}, since the reference cannot be run "
            f"in float64: {info['why_not_float64'].rstrip('.')}."
        )
    if record.method["is_tolerance_default"] and record.method["tolerance"] > _WIDE_TOLERANCE:
        causes.append(
            f"The reference's own error widens the tolerance to {record.method['tolerance']:.2g}. "
            "trials.csv says for which result. Use a wider dtype, or better conditioned inputs."
        )
    if info["are_inputs_fixed"]:
        causes.append(
            "The problem gives the same inputs for every seed, so each call had them scaled by "
            "another factor. Draw them from torch's generator, and set no seed of your own."
        )
    return " ".join(causes) or None


def dropout_off(record: Record) -> str | None:
    if not record.method["kernel"]["is_in_eval_mode"]:
        return None
    return (
        "The reference draws random numbers, as dropout does, so both sides ran in eval mode. To "
        "judge the dropout too, draw its mask with the inputs."
    )


def settings_reset(record: Record) -> str | None:
    if not (changed := record.method["kernel"]["changed_settings"]):
        return None
    return (
        f"The candidate changed {listed(changed)}. That was undone before each call, so that both "
        "sides start alike. Choose the precision of both with dtype= and precision=."
    )


FINDINGS = (reference_kernels_only, weak_baseline, weak_check, dropout_off, settings_reset)
