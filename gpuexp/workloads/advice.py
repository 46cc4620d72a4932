"""Builds the advice in findings, which never suggests a setting that the point has already."""

from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.policies.specs import policy_spec
from gpuexp.results.record import Record, flat_keys
from gpuexp.support.components import BASE_KEY
from gpuexp.workloads.lookup import workload_spec

# With more of the memory in use, twice the size would not fit.
_FULL_SHARE = 0.5


def own_remedy(record: Record, code: str) -> str | None:
    """The advice for this finding in the spec of the point's workload or policy, if any."""
    of_workload = workload_spec(record.config["workload"]).remedies
    return of_workload.get(code) or policy_spec(record.config["policy"]).remedies().get(code)


def lacking(record: Record, *overrides: str) -> str:
    """Those of the KEY=VALUE overrides that would change the point, joined by spaces."""
    config = flat_keys(record.config)
    implied: dict[str, list[object]] = {
        "timer": [record.method.get("timer")],  # the one that timer=auto chose
        "policy": [record.config["policy"].get(BASE_KEY, "").removeprefix("policy/")],  # its base
        "monitor": [*str(config.get("monitor")).split("+")],
    }

    def is_set(key: str, value: str) -> bool:
        return value in {str(one).lower() for one in (config.get(key), *implied.get(key, ()))}

    return " ".join(override for override in overrides if not is_set(*override.split("=")))


def try_one_of(*remedies: str | None, verb: str = "Try") -> str:
    """As in " Try A, or B.", with a leading space. Empty if all the remedies are."""
    left = [remedy for remedy in remedies if remedy]
    return f" {verb} {', or '.join(left)}." if left else ""


def suggest(record: Record, override: str) -> str:
    """Like `try_one_of`, but points to the sweep's own point if one has this override."""
    if override in record.method.get("also_swept", ()):
        return f" Compare this sweep's {override}."
    return try_one_of(lacking(record, override))


def if_lacking(record: Record, override: str, purpose: str = "") -> str | None:
    """The override and what it is for, unless the point has it."""
    return f"{override}{purpose}" if lacking(record, override) else None


def longer(record: Record, key: str) -> str | None:
    """None if the point has no such key."""
    return f"a longer {key}" if key in flat_keys(record.config) else None


def larger_size(record: Record) -> str | None:
    """As in "a larger shape.size". None for a sweep's largest point, or if memory is short."""
    used, metrics = record.method["shape_keys"], record.metrics
    memory_bytes = record.environment["device"].get("memory_bytes")
    if record.method.get("is_largest") or (
        memory_bytes and metrics.get("peak_memory_bytes", 0) > _FULL_SHARE * memory_bytes
    ):
        return None
    if {*"mnk"} <= {*used}:
        used = ["size", *(name for name in used if name not in {*"mnk"})]
    return "a larger " + " or ".join(f"shape.{name}" for name in used) if used else None


def offers_tf32(record: Record) -> bool:
    device = record.environment["device"]
    return "compute_capability" in device and not lacks_dtype(device, "tf32")
