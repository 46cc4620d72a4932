"""Expands overrides into a plan: every point of a sweep, validated before any runs."""

import copy
import itertools
import math
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from gpuexp.config.axes import MAX_POINTS, Axis, parse_axes
from gpuexp.config.catalog import Catalog
from gpuexp.config.keys import applies, check_limits, set_key, settable_keys
from gpuexp.config.rules import finish_point
from gpuexp.config.shapes import expand_shape
from gpuexp.config.suggest import did_you_mean
from gpuexp.config.targets import TargetChecker, import_folders
from gpuexp.credentials import redact
from gpuexp.errors import ConfigError

_MAX_FOLDER_LABEL = 80


@dataclass(frozen=True)
class Point:
    """One process's worth of work. Repeats of a point share its index and label."""

    index: int
    label: str
    folder: str
    swept: dict[str, Any]
    config: dict[str, Any]
    repeat: int = 0
    arm: str | None = None


@dataclass(frozen=True)
class Plan:
    overrides: list[str]
    swept_keys: list[str]
    import_folders: list[str]
    points: list[Point]

    @property
    def output_dir(self) -> Path:
        return Path(self.points[0].config["output_dir"]).expanduser().absolute()

    @property
    def tracking(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.points[0].config["tracking"])


def build_plan(
    overrides: Sequence[str], config_dirs: Sequence[str | Path] = (), multirun: bool = True
) -> Plan:
    catalog = Catalog(config_dirs)
    axes = parse_axes(overrides, catalog, multirun)
    _refuse_above_limit(math.prod(len(axis.values) for axis in axes))
    folders = import_folders(catalog.user_dirs)
    targets = TargetChecker(folders)
    variants = []
    for swept, config in _expand(axes, catalog):
        finish_point(config, targets)
        shapes = expand_shape(config["shape"])
        for shape in shapes:
            index = {"shape.index": shape["index"]} if len(shapes) > 1 else {}
            variants.append((swept | index, config | {"shape": shape}))
        _refuse_above_limit(len(variants))
    swept_keys = [axis.key for axis in axes if len(axis.values) > 1]
    if "shape.index" not in swept_keys and any("shape.index" in swept for swept, _ in variants):
        swept_keys.append("shape.index")
    return Plan(list(overrides), swept_keys, folders, _with_repeats(variants))


def _refuse_above_limit(count: int) -> None:
    if count > MAX_POINTS:
        raise ConfigError(
            f"This sweep has {count:,} points or more, and the limit is {MAX_POINTS:,}. Split it."
        )


def _expand(axes: list[Axis], catalog: Catalog) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The swept values and the config of each point, the last axis varying fastest."""
    groups = [axis for axis in axes if axis.is_group]
    # Composing is slow and patching is quick, so compose once per choice of options.
    bases = {}
    for options in itertools.product(*(dict.fromkeys(axis.values) for axis in groups)):
        base, choices = catalog.compose({a.key: o for a, o in zip(groups, options, strict=True)})
        present = {axis.key for axis in axes if axis.is_group or applies(axis, base)}
        bases[options] = base, choices, present
    for axis in axes:
        if not any(axis.key in present for _, _, present in bases.values()):
            raise _unknown_key(axis, [base for base, _, _ in bases.values()], catalog)

    for indices in itertools.product(*(range(len(axis.values)) for axis in axes)):
        picks = list(zip(axes, indices, strict=True))
        base, choices, present = bases[tuple(a.values[i] for a, i in picks if a.is_group)]
        # A key that this point lacks must not multiply it.
        if any(index > 0 and axis.key not in present for axis, index in picks):
            continue
        config, swept = copy.deepcopy(base), {}
        for axis, index in picks:
            if axis.key in present:
                value = axis.values[index]
                if not axis.is_group:
                    value = set_key(config, axis, value)
                if len(axis.values) > 1:
                    swept[axis.key] = value
        yield swept, _resolved(config, choices)


def _resolved(config: DictConfig, choices: dict[str, str]) -> dict[str, Any]:
    try:
        check_limits(config)
        plain = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
    values = cast(dict[str, Any], plain)
    for group, option in choices.items():
        if isinstance(values.get(group), dict):
            values[group] = {"name": option} | values[group] | {"name": option}
    return values


def _unknown_key(axis: Axis, bases: list[DictConfig], catalog: Catalog) -> ConfigError:
    problem = f"No point of this run has the key '{axis.key}'."
    group = axis.key.partition(".")[0]
    for option in catalog.files.get(group, {}):
        if applies(axis, catalog.compose({group: option})[0]):
            return ConfigError(f"{problem} It belongs to {group}={option}; add that.")
    known = [*catalog.files, *(key for base in bases for key in settable_keys(base))]
    return ConfigError(f"{problem}{did_you_mean(axis.key, known)} 'gpuexp list' shows all keys.")


def _with_repeats(variants: list[tuple[dict[str, Any], dict[str, Any]]]) -> list[Point]:
    settings = variants[0][1]
    _refuse_above_limit(len(variants) * settings["repeats"])
    width = max(3, len(str(len(variants) - 1)))
    shuffler = random.Random(settings["seed"])
    points = []
    for repeat in range(settings["repeats"]):
        order = list(enumerate(variants))
        # Drift in the machine should not always favour the same point.
        if repeat > 0:
            shuffler.shuffle(order)
        for index, (swept, config) in order:
            label = point_label(swept) or config["workload"]["name"]
            folder = f"{index:0{width}}_{file_name(label)}"
            if settings["repeats"] > 1:
                folder += f"_r{repeat}"
            points.append(Point(index, label, folder, swept, config, repeat))
    return points


def point_label(swept: dict[str, Any]) -> str:
    return " ".join(f"{key}={value_text(value)}" for key, value in swept.items())


def value_text(value: Any) -> str:
    """A value as it is typed in an override."""
    if value is None:
        return "null"
    return str(value).lower() if isinstance(value, bool) else str(value)


def file_name(label: str) -> str:
    return re.sub(r"[^A-Za-z0-9._=-]+", "_", redact(label))[:_MAX_FOLDER_LABEL]
