"""Finds which points of two sweeps measured the same thing."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from gpuexp.analysis.points import PooledPoint
from gpuexp.config.suggest import did_you_mean
from gpuexp.errors import ConfigError
from gpuexp.results.record import flat_keys

_NEVER_MATTER = ("output_dir", "tracking", "timeout_s", "repeats")
# A shape is its sizes, however they were arrived at.
_SIZES = ("shape.m", "shape.n", "shape.k", "shape.batch", "shape.bytes")
# What follows from a key is ignored with it.
_FOLLOWS = {
    "dtype": ("precision.allow_tf32", "precision.cudnn_allow_tf32"),
    "shape.size": _SIZES[:3],
    "workload.pipeline": ("workload.steps",),
    "policy.window_s": ("policy.sample_s",),
}
_MAX_HINTED = 50


@dataclass(frozen=True)
class Unmatched:
    point: str
    # The keys in which the nearest point of the other sweep differs.
    differs_in: list[str]


@dataclass(frozen=True)
class Matching:
    pairs: list[tuple[PooledPoint, PooledPoint]]
    only_in_a: list[Unmatched]
    only_in_b: list[Unmatched]


def match_points(
    a: Sequence[PooledPoint], b: Sequence[PooledPoint], ignore: Sequence[str] = ()
) -> Matching:
    _require_known(ignore, [*a, *b])
    ignore = [*ignore, *(key for name in ignore for key in _FOLLOWS.get(name, ()))]
    pairs, left_a, left_b = _pair_up(_merged(a), _merged(b), ignore, as_planned=False)
    # A point without numbers never settled its defaults, so only its plan can find its partner.
    late, *_ = _pair_up(left_a, left_b, ignore, as_planned=True)
    late = [pair for pair in late if not all(point.records for point in pair)]
    paired = {id(point) for pair in late for point in pair}
    left_a, left_b = ([p for p in left if id(p) not in paired] for left in (left_a, left_b))
    return Matching(pairs + late, _unmatched(left_a, b, ignore), _unmatched(left_b, a, ignore))


def _is_under(key: str, names: Sequence[str]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names)


def _require_known(ignore: Sequence[str], points: Sequence[PooledPoint]) -> None:
    keys = sorted({key for point in points for key in point.settings})
    for name in ignore:
        if not any(_is_under(key, [name]) for key in keys):
            raise ConfigError(f"--ignore {name}: no point has this key.{did_you_mean(name, keys)}")


def _identity(config: dict[str, Any], ignore: Sequence[str]) -> dict[str, Any]:
    """A key that is off counts as absent, so that results from before it existed still match."""
    return {
        key: float(value) if type(value) is int and abs(value) < 2**53 else value
        for key, value in flat_keys(config).items()
        if value is not None
        and value is not False
        and not key.endswith("._target_")
        and not _is_under(key, (*_NEVER_MATTER, *ignore))
        and (key in _SIZES or not _is_under(key, ["shape"]))
    }


def _grouped(
    points: Sequence[PooledPoint], ignore: Sequence[str], as_planned: bool = False
) -> dict[str, list[PooledPoint]]:
    groups = defaultdict(list)
    for point in points:
        identity = _identity(point.planned if as_planned else point.config, ignore)
        groups[json.dumps(identity, sort_keys=True)].append(point)
    return dict(groups)


def _merged(points: Sequence[PooledPoint]) -> list[PooledPoint]:
    """Points of one sweep with the same config are repeats of each other."""
    return [
        replace(group[0], finished=[done for point in group for done in point.finished])
        for group in _grouped(points, ()).values()
    ]


def _pair_up(
    a: Sequence[PooledPoint], b: Sequence[PooledPoint], ignore: Sequence[str], as_planned: bool
) -> tuple[list[tuple[PooledPoint, PooledPoint]], list[PooledPoint], list[PooledPoint]]:
    """The pairs, and what is left of A and of B. One point may stand against several."""
    groups_a, groups_b = _grouped(a, ignore, as_planned), _grouped(b, ignore, as_planned)
    pairs, left_a = [], []
    for key, in_a in groups_a.items():
        in_b = groups_b.pop(key, [])
        if len(in_a) > 1 and len(in_b) > 1:
            raise ConfigError(
                f"With those keys ignored, '{in_a[0].label}' and '{in_a[1].label}' are alike, "
                "as are points of the other sweep, so the pairs are unclear. Ignore fewer keys."
            )
        pairs += [(point, partner) for point in in_a for partner in in_b]
        left_a += [] if in_b else in_a
    return pairs, left_a, [point for group in groups_b.values() for point in group]


def _unmatched(
    points: Sequence[PooledPoint], others: Sequence[PooledPoint], ignore: Sequence[str]
) -> list[Unmatched]:
    identities = [_identity(other.config, ignore) for other in others] if points else []

    def differing(point: PooledPoint) -> list[str]:
        own = _identity(point.config, ignore)
        each = ([k for k in own | other if own.get(k) != other.get(k)] for other in identities)
        keys = min(each, key=len)
        return [key for key in keys if key.partition(".")[0] not in set(keys) - {key}]

    return [
        Unmatched(point.label, differing(point) if number < _MAX_HINTED else [])
        for number, point in enumerate(points)
    ]
