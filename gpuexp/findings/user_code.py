"""Is the user's code the one that was meant, and is its result right?"""

from gpuexp.results.record import Record

# The largest relative error that rounding in each dtype plausibly gives, narrowest last.
_ROUNDING_LIMITS = {"fp64": 1e-9, "fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}
_MAX_NAMED = 3


def code_changed(record: Record) -> str | None:
    if not (before := record.method.get("code_before")):
        return None
    now = record.environment["code"]
    edits = [f"{name} from {digest} to {now[name]}" for name, digest in before.items()]
    more = f" and {len(edits) - _MAX_NAMED} more" if len(edits) > _MAX_NAMED else ""
    return (
        f"Your code was edited during the sweep ({', '.join(edits[:_MAX_NAMED])}{more}), so "
        "earlier points measured another version. Run the sweep again."
    )


def large_error(record: Record) -> str | None:
    if not record.method.get("is_tolerance_default") or "kernel" in record.method:
        return None
    dtypes = (record.method.get("dtype_ran"), record.config["dtype"]["name"])
    if dtypes[0] is None or any(name and name not in _ROUNDING_LIMITS for name in dtypes):
        return None
    dtype = max(filter(None, dtypes), key=_ROUNDING_LIMITS.__getitem__)
    if (error := record.metrics["rel_error"]) <= _ROUNDING_LIMITS[dtype]:
        return None
    return (
        f"The step's check gave a relative error of {error:.2g}, where {dtype} seldom gives over "
        f"{_ROUNDING_LIMITS[dtype]:g}. Either it computes in a lower precision, or a part of its "
        "result is wrong. Say what you accept with workload.tolerance=."
    )
