"""Expands the axes of a sweep, and its lists or samples of shapes, into the configs of points."""

import itertools
import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

from gpuexp.config.axes import Axis, count_points, refuse_above_limit
from gpuexp.config.catalog import Catalog
from gpuexp.config.patching import Patcher, applies, settable_keys
from gpuexp.config.schema import is_count, may_add_size
from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError, located
from gpuexp.planning.rules import finish_point
from gpuexp.results.record import flat_keys, flatten
from gpuexp.results.sizes import own_size_names, parse_bytes
from gpuexp.results.stored import Config, Option, Settings
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import built_in_workloads, workload_of, workload_spec

_ENTRY_KEYS = ("m", "n", "k", "size", "batch", "bytes")


@dataclass(frozen=True)
class Grid:
    """One cross product. A plain sweep is one grid; a study has one for each arm or case."""

    axes: list[Axis]
    arm: str | None = None


@dataclass(frozen=True)
class Variant:
    """A point, before it is multiplied by `repeats`."""

    swept: Settings
    config: Config
    arm: str | None = None

    @cached_property
    def settings(self) -> Settings:
        return flat_keys(self.config) | {"arm": self.arm}


# By the options that a grid's groups have.
_Patchers = dict[tuple[str, ...], Patcher]


def expand(grids: Sequence[Grid], catalog: Catalog, targets: TargetChecker) -> list[Variant]:
    refuse_above_limit(sum(count_points(grid.axes) for grid in grids))
    composed = [(grid, _compose(grid, catalog)) for grid in grids]
    _require_known_keys(composed, catalog)
    variants = []
    for grid, patchers in composed:
        with located(grid.arm and f"arm {grid.arm}"):
            for swept, config in _finished(_cross(grid.axes, patchers), targets):
                shapes = _shapes(config["shape"])
                declared = (workload_spec(config["workload"]).sizes or {}).items()
                for shape in shapes:
                    shape |= {n: s and s.default for n, s in declared if shape.get(n) is None}
                    index = {"shape.index": shape["index"]} if len(shapes) > 1 else {}
                    variants.append(Variant(swept | index, {**config, "shape": shape}, grid.arm))
                refuse_above_limit(len(variants), or_more=True)
    return variants


def _finished(
    points: Iterable[tuple[Settings, Config]], targets: TargetChecker
) -> Iterator[tuple[Settings, Config]]:
    """Completes each config. A workload may split one into cases, which may lack some keys."""
    seen = set[str]()
    for swept, config in points:
        typed = config["workload"]
        for changes in workload_of(typed).cases(targets.folders):
            case: Config = {**config, "workload": typed | changes} if changes else config
            finish_point(case, targets, typed)
            if not changes:
                yield swept, case
                continue
            settings, before = flat_keys(case), flatten(typed, "workload.").items()
            named = dict(one for one in flatten(changes, "workload.").items() if one not in before)
            own = {key: value for key, value in swept.items() if key in settings} | named
            if (identity := repr(own)) not in seen:  # a dropped key must not multiply the point
                seen.add(identity)
                yield own, case


def _compose(grid: Grid, catalog: Catalog) -> _Patchers:
    """Composes once for each choice of options. The other keys are patched in, which is faster."""
    groups = {axis.key: dict.fromkeys(axis.values) for axis in grid.axes if axis.is_group}
    return {
        options: Patcher(*catalog.compose(dict(zip(groups, options, strict=True))), grid.axes)
        for options in itertools.product(*groups.values())
    }


def _require_known_keys(composed: list[tuple[Grid, _Patchers]], catalog: Catalog) -> None:
    """An axis that several grids share needs its key in only one of them."""
    axes = [(axis, patchers.values()) for grid, patchers in composed for axis in grid.axes]
    used = {id(axis) for axis, patchers in axes if any(axis.key in one.keys for one in patchers)}
    for axis, patchers in axes:
        if id(axis) in used:
            continue
        problem = f"No point of this run has the key '{axis.key}'."
        keys = [key for patcher in patchers for key in settable_keys(patcher.base)]
        size_hint = _own_size_hint(axis, keys)
        if (owner := _owner(axis, catalog)) is None:
            hint = did_you_mean(axis.key, [*catalog.files, *keys]) + size_hint
            raise ConfigError(f"{problem}{hint} 'gpuexp list' shows all keys.")
        if not axis.outdated:
            raise ConfigError(f"{problem} It belongs to {owner}; add that.{size_hint}")


def _own_size_hint(axis: Axis, known_keys: Sequence[str]) -> str:
    group, _, name = axis.key.partition(".")
    sizes = [key.removeprefix("shape.") for key in known_keys if key.startswith("shape.")]
    for sign, is_forced in ("+", False), ("++", True):
        if group == "shape" and may_add_size(name, is_forced, sizes):
            return f" To add a size of your own, write {sign}{axis.key}=VALUE."
    return ""


def _owner(axis: Axis, catalog: Catalog) -> str | None:
    """The GROUP=OPTION that would provide the axis's key, if there is one."""
    group = axis.part
    # A workload may bring sizes of its own.
    for owner_group in (group, "workload") if group == "shape" else (group,):
        for option in catalog.files.get(owner_group, {}):
            if owner_group == "workload" and _built_in_lacks(option, axis.key):
                continue  # composing every workload would delay the error by 2 s
            config = catalog.compose({owner_group: option})[0]
            if axis.key in settable_keys(config) if group == "shape" else applies(axis, config):
                return f"{owner_group}={option}"
    return None


def _built_in_lacks(workload: str, key: str) -> bool:
    group, _, rest = key.partition(".")
    if (kind := built_in_workloads().get(f"workload/{workload}")) is None:
        return False
    names = kind().spec().sizes if group == "shape" else [one.name for one in fields(kind)]
    return rest.partition(".")[0] not in (names or ())


def _cross(axes: list[Axis], patchers: _Patchers) -> Iterator[tuple[Settings, Config]]:
    """The swept values and the config of each point, the last axis varying fastest."""
    for indices in itertools.product(*(range(len(axis.values)) for axis in axes)):
        picks = list(zip(axes, indices, strict=True))
        patcher = patchers[tuple(axis.values[index] for axis, index in picks if axis.is_group)]
        # A key that this point lacks must not multiply it.
        if not any(index > 0 and axis.key not in patcher.keys for axis, index in picks):
            yield patcher.patch({axis.key: axis.values[index] for axis, index in picks})


def _shapes(shape: Option) -> list[Option]:
    """One shape, or each of a list or a sample. A size that the user gave overrides theirs."""
    if "index" not in shape:
        return [_with_mnk(shape)]
    size_keys = [*_ENTRY_KEYS, *own_size_names(shape)]
    entries = _entries(shape, size_keys)
    if shape["index"] is not None and shape["index"] not in range(len(entries)):
        raise ConfigError(
            f"shape.index={shape['index']}: there are {len(entries)} shapes, counted from 0."
        )
    given = {key: value for key, value in _with_mnk(shape).items() if value is not None}
    given.pop("shapes", None)  # every record would repeat the list
    indices = range(len(entries)) if shape["index"] is None else [shape["index"]]
    blank = dict.fromkeys(size_keys)
    return [blank | _with_mnk(entries[index]) | given | {"index": index} for index in indices]


def _with_mnk(shape: Option) -> Option:
    sizes = {name: shape.get(name) or shape.get("size") for name in "mnk"}
    if shape.get("bytes") is not None:
        sizes["bytes"] = parse_bytes(str(shape["bytes"]))
    return shape | sizes


def _entries(shape: Option, size_keys: list[str]) -> list[Option]:
    keys = ("distribution", "count", "low", "high", "multiple", "seed")
    if "shapes" not in shape and shape.keys() >= {*keys}:
        if shape["low"] > shape["high"] or shape["multiple"] > shape["high"]:
            raise ConfigError("shape.low and shape.multiple must not be above shape.high.")
        return sample_shapes(*(shape[key] for key in keys))
    if not (isinstance(shape.get("shapes"), list) and shape["shapes"]):
        example = "'shape.shapes=[[64,64,64],[128,64,32]]'"
        raise ConfigError(f"shape={shape['name']} needs shapes, as in {example}.")
    return [_listed(entry, size_keys) for entry in shape["shapes"]]


def _listed(entry: Any, keys: list[str]) -> Option:
    sizes = entry
    if isinstance(entry, list) and len(entry) == 3:
        sizes = dict(zip("mnk", entry, strict=True))
    valid = isinstance(sizes, dict) and sizes and sizes.keys() <= set(keys)
    if not valid or not all(is_count(size) for name, size in sizes.items() if name != "bytes"):
        raise ConfigError(
            f"shape.shapes holds {entry}. Write each shape as [m, n, k] or as a mapping of "
            f"{', '.join(keys)}, with whole numbers above 0."
        )
    return {name: size if name == "bytes" else int(size) for name, size in sizes.items()}


@lru_cache(maxsize=8)
def sample_shapes(
    distribution: str, count: int, low: int, high: int, multiple: int, seed: int
) -> list[Option]:
    """Draws m, k and n in that order from Python's generator, as published scripts do."""
    generator = random.Random(seed)

    def draw() -> int:
        if distribution == "uniform":
            size = generator.randint(low, high)
        else:
            size = int(2 ** generator.uniform(math.log2(low), math.log2(high)))
        return max(multiple, max(size, low) // multiple * multiple)

    return [{name: draw() for name in "mkn"} for _ in range(count)]
