"""Matches the points of two sweeps, and finds how their environments differ."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from gpuexp.analysis.points import PooledPoint, grouped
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
_MAX_HINTED = 50
_ALWAYS_DIFFERENT = ("started", "ended")


@dataclass(frozen=True)
class Unmatched:
    # A or B.
    side: str
    point: str
    # The keys in which the nearest point of the other sweep differs.
    differs_in: list[str]


def match_points(
    a: Sequence[PooledPoint], b: Sequence[PooledPoint], ignore: Sequence[str] = ()
) -> tuple[list[tuple[PooledPoint, PooledPoint]], list[Unmatched]]:
    require_known(ignore, {key for point in (*a, *b) for key in point.settings} if ignore else ())
    a, b = _merged(a), _merged(b)
    pairs = _pair_up(a, b, ignore)
    # A point that was not measured has no resolved config, so it is matched by its planned one.
    planned_a, planned_b = (_grouped(points, ignore, as_planned=True) for points in (a, b))
    paired = {id(point) for pair in pairs for point in pair}
    for key in (key for key in planned_a if key in planned_b):
        for pair in product(planned_a[key], planned_b[key]):
            if any(not point.records and id(point) not in paired for point in pair):
                pairs.append(pair)
    paired = {id(point) for pair in pairs for point in pair}
    left_a, left_b = ([p for p in points if id(p) not in paired] for points in (a, b))
    return pairs, [*_unmatched("A", left_a, b, ignore), *_unmatched("B", left_b, a, ignore)]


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


def _grouped(
    points: Sequence[PooledPoint], ignore: Sequence[str], as_planned: bool = False
) -> dict[str, list[PooledPoint]]:
    return grouped((identity_key(p.planned if as_planned else p.config, ignore), p) for p in points)


def _merged(points: Sequence[PooledPoint]) -> list[PooledPoint]:
    """Points of one sweep with the same config are repeats of each other."""
    return [
        replace(group[0], finished=[done for point in group for done in point.finished])
        for group in _grouped(points, ()).values()
    ]


def _pair_up(
    a: Sequence[PooledPoint], b: Sequence[PooledPoint], ignore: Sequence[str]
) -> list[tuple[PooledPoint, PooledPoint]]:
    """With ignored keys, one point may be paired with several."""
    groups_b, pairs = _grouped(b, ignore), list[tuple[PooledPoint, PooledPoint]]()
    for key, in_a in _grouped(a, ignore).items():
        in_b = groups_b.get(key, [])
        if len(in_a) > 1 and len(in_b) > 1:
            raise ConfigError(
                f"With those keys ignored, '{in_a[0].label}' and '{in_a[1].label}' are alike, "
                "as are points of the other sweep, so the pairs are unclear. Ignore fewer keys."
            )
        pairs += product(in_a, in_b)
    return pairs


def _unmatched(
    side: str, points: Sequence[PooledPoint], others: Sequence[PooledPoint], ignore: Sequence[str]
) -> Iterator[Unmatched]:
    identities = [identity_of(other.config, ignore) for other in others] if points else []
    for number, point in enumerate(points):
        near = identities if number < _MAX_HINTED else []
        keys = nearest_difference(identity_of(point.config, ignore), near)
        yield Unmatched(side, point.label, keys)


def nearest_difference(own: Settings, others: Sequence[Settings]) -> list[str]:
    """The keys in which the nearest of the others differs. A group that differs hides its keys."""
    each = ([k for k in own | other if own.get(k) != other.get(k)] for other in others)
    keys = min(each, key=len, default=[])
    return [key for key in keys if key.partition(".")[0] not in set(keys) - {key}]


def environment_facts(points: Sequence[PooledPoint]) -> dict[str, str]:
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
    return {
        name: (a.get(name, "none"), b.get(name, "none"))
        for name in {**a, **b}
        if a.get(name) != b.get(name)
    }
