"""Advice that fits the point: none names a setting that it already has."""

from collections.abc import Callable, Sequence

from gpuexp.policies.specs import policy_spec
from gpuexp.results.record import Record, flat_config
from gpuexp.support.components import BASE_KEY
from gpuexp.workloads.lookup import workload_spec

# With more of the memory in use, twice the size would not fit.
_FULL_SHARE = 0.5


def own_remedy(record: Record, code: str) -> str | None:
    """One that the spec of the point's workload or policy gives."""
    of_workload = workload_spec(record.config["workload"]).remedies
    return of_workload.get(code) or policy_spec(record.config["policy"]).remedies().get(code)


def lacking(record: Record, *overrides: str) -> str:
    """Those of the KEY=VALUE that would change the point, apart by spaces."""
    settings = _in_force(record)
    pairs = (override.split("=") for override in overrides)
    return " ".join(f"{key}={value}" for key, value in pairs if value not in settings(key))


def _in_force(record: Record) -> Callable[[str], set[str]]:
    """For a key, each value that the point has in effect, as it is typed."""
    config, policy = flat_config(record), record.config["policy"]
    implied: dict[str, Sequence[object]] = {
        "timer": [record.method.get("timer")],  # which timer=auto chose
        "policy": [policy.get(BASE_KEY, "").removeprefix("policy/")],  # which policy=search extends
        "monitor": str(config.get("monitor")).split("+"),
    }
    return lambda key: {str(value).lower() for value in (config.get(key), *implied.get(key, ()))}


def try_one_of(*remedies: str | None, verb: str = "Try") -> str:
    """A sentence, after a space, of the remedies that are not empty. Nothing if all are."""
    left = [remedy for remedy in remedies if remedy]
    return f" {verb} {', or '.join(left)}." if left else ""


def suggest(record: Record, override: str) -> str:
    """A sentence, after a space. It asks for no run that the sweep has made itself."""
    if override in record.method.get("also_swept", ()):
        return f" Compare this sweep's {override}."
    return try_one_of(lacking(record, override))


def if_lacking(record: Record, override: str, purpose: str = "") -> str | None:
    """The override and what it is for, unless the point has it."""
    return f"{override}{purpose}" if lacking(record, override) else None


def longer(record: Record, key: str) -> str | None:
    """Only a key that the point has can be made longer."""
    return f"a longer {key}" if key in flat_config(record) else None


def sizes_to_grow(record: Record) -> str | None:
    """As in "shape.size or shape.batch". None for its sweep's largest point, or a full card."""
    used, metrics = record.method["shape_keys"], record.metrics
    memory_bytes = record.environment["device"].get("memory_bytes")
    if record.method.get("is_largest") or (
        memory_bytes and metrics.get("peak_memory_bytes", 0) > _FULL_SHARE * memory_bytes
    ):
        return None
    if {*"mnk"} <= {*used}:
        used = ["size", *(name for name in used if name not in {*"mnk"})]
    return " or ".join(f"shape.{name}" for name in used) or None


def how_to_fill_the_gpu(record: Record) -> str:
    if keys := sizes_to_grow(record):
        return f"Try a larger {keys}."
    return "Each kernel needs more blocks, or fewer waits between its loads and its arithmetic."
