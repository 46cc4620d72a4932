"""Did the arithmetic that was asked for run?"""

from gpuexp.hardware.architectures import faster_dtypes, lacks_dtype
from gpuexp.results.record import Record
from gpuexp.workloads.advice import lacking, suggest, try_one_of


def _offers_tf32(record: Record) -> bool:
    device = record.environment["device"]
    return "compute_capability" in device and not lacks_dtype(device, "tf32")


def _emulated_bf16(record: Record) -> str | None:
    device, method = record.environment["device"], record.method
    if method["dtype_ran"] != "bf16" or not (
        method["has_products"] and lacks_dtype(device, "bf16")
    ):
        return None
    native = "fp16" if "fp16" in faster_dtypes(device, "fp32") else "fp32"
    return (
        f"{device['name']} has no bf16 arithmetic, so the step's bf16 products were emulated in "
        f"fp32. This is no measure of a card that has it."
        + (try_one_of(lacking(record, f"dtype={native}")) or " Have the step use its dtype.")
    )


def precision_not_applied(record: Record) -> str | None:
    if emulated := _emulated_bf16(record):
        return emulated
    asked, ran = record.config["dtype"]["name"], record.method["dtype_ran"]
    changed = [
        f"{flag}={str(value).lower()}"
        for flag, value in record.method["precision"].items()
        if value != record.config["precision"][flag]
    ]
    if asked and ran and asked != ran:
        if asked == "tf32" and _offers_tf32(record) and not record.method["has_products"]:
            evidence = "TF32 applies only to products, and the step has none."
        elif {asked, ran} == {"fp32", "tf32"}:
            kept = "kept a bit that TF32 drops" if ran == "fp32" else "lost a bit that fp32 keeps"
            evidence = f"a test product {kept}. {_tf32_cause(record, ran, changed)}"
        else:
            evidence = f"the step's products have {ran} operands."
        return f"{asked} was asked for, but {ran} ran: {evidence} Use dtype={ran} to say so."
    if changed:
        overrides = " ".join(f"precision.{setting}" for setting in changed)
        return f"The step left torch's flags at {', '.join(changed)}. Use {overrides} to say so."
    return None


def _tf32_cause(record: Record, ran: str, changed_flags: list[str]) -> str:
    variables = record.environment["variables"]
    if ran == "fp32" and not _offers_tf32(record):
        return f"{record.environment['device']['name']} has no TF32."
    if "NVIDIA_TF32_OVERRIDE" in variables:
        return f"NVIDIA_TF32_OVERRIDE={variables['NVIDIA_TF32_OVERRIDE']} overrules torch."
    if changed_flags:
        return f"The step set {', '.join(changed_flags)}."
    return "The library chose such a kernel for this shape, or the step sets its own flags."


def tf32_available(record: Record) -> str | None:
    asked_for_tf32 = record.config["dtype"]["name"] == "tf32"
    if record.method["dtype_ran"] != "fp32" or asked_for_tf32 or not _offers_tf32(record):
        return None
    if "flops" not in record.metrics or not record.method["has_products"]:
        return None
    if record.environment["variables"].get("NVIDIA_TF32_OVERRIDE") == "0":  # it is ruled out
        return None
    return (
        f"This ran in full fp32, off the tensor cores, and {record.environment['device']['name']} "
        "has TF32, which is faster at a relative error near 3e-4." + suggest(record, "dtype=tf32")
    )
