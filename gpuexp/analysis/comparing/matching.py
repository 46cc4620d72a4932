"""Says which configs measure the same thing, and how two environments differ."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from gpuexp.analysis.points import Points
from gpuexp.errors import ConfigError
from gpuexp.policies.specs import policy_spec
from gpuexp.results.labels import value_text
from gpuexp.results.record import Record, flat_keys, flatten
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import SWEEP_WIDE, Config, Settings, as_parts, disturbance_of
from gpuexp.support.keys import keys_with
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import workload_of, workload_spec

_NEVER_MATTER = (*SWEEP_WIDE, "timeout_s", "explain")
# For a key, the keys that follow from it. Workloads and policies declare their own.
_DERIVED_KEYS = {
    "dtype": ("precision.allow_tf32", "precision.cudnn_allow_tf32"),
    "shape.size": ("shape.m", "shape.n", "shape.k"),
}
_ALWAYS_DIFFERENT = ("started", "ended")


def identity_key(config: Config, ignore: Sequence[str]) -> str:
    """Equal for configs that measure the same thing."""
    return json.dumps(identity_of(config, ignore), sort_keys=True)


def is_under(key: str, names: Sequence[str]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names)


def require_known(ignore: Sequence[str], known: Iterable[str]) -> None:
    keys = sorted(known)
    for name in ignore:
        if not any(is_under(key, [name]) for key in keys):
            raise ConfigError(f"--ignore {name}: no point has this key.{did_you_mean(name, keys)}")


def identity_of(config: Config, ignore: Sequence[str]) -> Settings:
    """The settings that decide what a point measures."""
    ignored = _with_derived(ignore, config)
    incidental = (f"workload.{key}" for key in workload_spec(config["workload"]).incidental_keys)
    left_out = (*_NEVER_MATTER, "shape", *incidental, *ignored)
    settings = {k: v for k, v in flat_keys(config).items() if not is_under(k, left_out)}
    # Only a shape's sizes count, and not how they were chosen.
    sizes = flatten(sizes_of(config["shape"]), "shape.")
    settings |= {key: size for key, size in sizes.items() if not is_under(key, ignored)}
    if disturbance_of(config) is None:
        settings.pop("disturbance", None)
    # A key that is off counts as absent, since an option of the user's may leave it out.
    identity = {
        key: float(value) if type(value) is int and abs(value) < 2**53 else value
        for key, value in settings.items()
        if value is not None and value is not False
    }
    # A function's or a model's arguments stay exact: null differs from false, and 1 from 1.0.
    return identity | {k: v for k, v in settings.items() if ".args." in k or ".config." in k}


def _with_derived(ignore: Sequence[str], config: Config) -> list[str]:
    """Adds the keys whose defaults depend on an ignored key."""
    derived = [key for name in ignore for key in _DERIVED_KEYS.get(name, ())]
    for group, _, name in (key.partition(".") for key in ignore):
        if group in ("workload", "policy"):
            keys = (workload_of if group == "workload" else policy_spec)(as_parts(config)[group])
            derived += [f"{group}.{key}" for key in keys_with(keys, "follows", name)]
    return [*ignore, *derived]


def nearest_difference(own: Settings, others: Sequence[Settings]) -> list[str]:
    """The keys in which the nearest of the others differs. A group that differs hides its keys."""
    each = ([k for k in own | other if own.get(k) != other.get(k)] for other in others)
    keys = min(each, key=len, default=[])
    return [key for key in keys if key.partition(".")[0] not in set(keys) - {key}]


def environment_facts(points: Points) -> dict[str, str]:
    return facts_of(finished.record for point in points for finished in point.finished)


def facts_of(records: Iterable[Record]) -> dict[str, str]:
    """Every value that the records hold for each fact of the machine and the software."""
    seen: dict[str, set[str]] = defaultdict(set)
    for record in records:
        for name, value in flatten(record.environment).items():
            if name not in _ALWAYS_DIFFERENT and value is not None:
                text = ".".join(map(str, value)) if isinstance(value, list) else value_text(value)
                seen[name].add(text)
    return {name: ", ".join(sorted(values)) for name, values in seen.items()}


def differences_of(a: Mapping[str, str], b: Mapping[str, str]) -> dict[str, tuple[str, str]]:
    names = (name for name in {**a, **b} if a.get(name) != b.get(name))
    return {name: (a.get(name, "none"), b.get(name, "none")) for name in names}
