"""Did the workload's shape, layout or values decide the result?"""

from gpuexp.results.record import Record
from gpuexp.results.sizes import STANDARD_SIZES, sizes_of
from gpuexp.workloads.advice import own_remedy
from gpuexp.workloads.base import CPU_SIZE, GPU_SIZE
from gpuexp.workloads.lookup import workload_spec


def non_finite(record: Record) -> str | None:
    if (where := record.method.get("non_finite")) is None:
        return None
    remedy = own_remedy(record, "non_finite") or (
        "Restore the step's state before each call, with gpuexp.Step(run, prepare=...), or scale "
        "its inputs."
    )
    return (
        f"After the timing, {where}. Such values draw less power than real ones, so a card can "
        f"run faster on them. {remedy}"
    )


def constant_inputs(record: Record) -> str | None:
    inputs = record.config["inputs"]
    uses_inputs = workload_spec(record.config["workload"]).uses_inputs
    uses_inputs &= "route" not in record.method  # a link moves any values at the same rate
    if record.environment["device"]["type"] != "cuda":
        return None
    if record.method.get("are_products_constant") and not non_finite(record):
        return (
            "The step's products give the same value in every element, as they do on zeros or "
            "ones. Constant values draw less power, so the card runs faster than on real data. "
            "Fill its tensors with torch.randn, and see that its state does not decay to zero."
        )
    if "value" not in inputs or not uses_inputs:
        return None
    return (
        f"Every input is {inputs['value']:g}. Constant values draw less power, so the card "
        "runs faster than on real data. Try inputs=normal."
    )


def shape_ignored(record: Record) -> str | None:
    shape, used = record.config["shape"], record.method["shape_keys"]
    # A factory that takes `shape` gets a default for each size, whether it reads it or not.
    size = GPU_SIZE if record.environment["device"]["type"] == "cuda" else CPU_SIZE
    defaults = {"m": size, "n": size, "k": size, "batch": 1}
    sizes = sizes_of(shape)
    has_defaults = (
        defaults.keys() <= sizes.keys() and workload_spec(record.config["workload"]).takes_any_size
    )
    keys = [
        k for k in sizes if k not in used and not (has_defaults and sizes[k] == defaults.get(k))
    ]
    if not keys:
        return None
    takes = f"only {', '.join(used)}" if used else "no shape"
    own = [key for key in keys if key not in STANDARD_SIZES]
    parameter = own[0] if own == keys else "shape"
    remedy = f"give a custom factory a parameter named {parameter}"
    if has_defaults:
        remedy = f"have the factory read shape.{keys[0]}"
    remedy = own_remedy(record, "shape_ignored") or f"Drop those overrides, or {remedy}."
    return (
        f"The workload takes {takes}, so {', '.join(f'{key}={shape[key]}' for key in keys)} "
        f"changed nothing. {remedy}"
    )
