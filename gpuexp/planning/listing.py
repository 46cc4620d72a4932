"""Lists every option, key, study and metric, with a one-line description."""

from collections import defaultdict
from pathlib import Path
from typing import Any, TypedDict

from omegaconf import DictConfig, OmegaConf

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.catalog import Catalog
from gpuexp.config.patching import schema_fields
from gpuexp.config.schema import declared_sizes
from gpuexp.errors import ConfigError
from gpuexp.planning.studies.files import read_study, study_paths
from gpuexp.results.metrics.own import PER_UNIT
from gpuexp.results.metrics.registry import METRICS
from gpuexp.results.scaling import OF_RANKS
from gpuexp.results.sizes import STANDARD_SIZES
from gpuexp.support.components import RESERVED_KEYS
from gpuexp.workloads.kernel.metrics import OF_KERNELS
from gpuexp.workloads.model.metrics import OF_MODELS
from gpuexp.workloads.program.metrics import OF_PROGRAMS

_ALL_METRICS = METRICS | PER_UNIT | OF_KERNELS | OF_MODELS | OF_PROGRAMS | OF_RANKS


class KeyEntry(TypedDict):
    default: Any
    description: str


class OptionEntry(TypedDict):
    description: str
    default: bool
    keys: dict[str, KeyEntry]


class Listing(TypedDict, total=False):
    """As `gpuexp list --json` prints it."""

    groups: dict[str, dict[str, OptionEntry]]
    # The keys that belong to no group.
    keys: dict[str, KeyEntry]
    experiments: dict[str, str]
    metrics: dict[str, str]


def describe_config(catalog: Catalog) -> Listing:
    root, defaults = catalog.compose({})
    groups: dict[str, dict[str, OptionEntry]] = {}
    names = [str(name) for name in root if name in defaults]
    selections = _selections(catalog, names)
    for group in names:
        groups[group] = {
            option: {
                "description": catalog.description(group, option),
                "default": option == defaults[group],
                "keys": _option_keys(catalog.compose(selections[group, option])[0], group),
            }
            for option in catalog.files[group]
        }
    return {
        "groups": groups,
        "keys": _describe_keys(root, "") | _describe_keys(root.tune, "tune."),
        "experiments": {name: _question(path) for name, path in study_paths(catalog).items()},
        "metrics": {name: metric.meaning for name, metric in _ALL_METRICS.items()},
    }


def _selections(catalog: Catalog, groups: list[str]) -> dict[tuple[str, str], dict[str, str]]:
    """The selection in which to compose each option. Built-in options of different groups share
    one, which saves 5 s. A user's option is composed alone, since it may set other groups."""
    together, selections = defaultdict[int, dict[str, str]](dict), {}
    for group in groups:
        for number, (option, path) in enumerate(catalog.files[group].items()):
            selection = together[number] if BUILT_IN_DIR in path.parents else {}
            selection[group], selections[group, option] = option, selection
    return selections


def _question(path: Path) -> str:
    try:
        return read_study(path)[0].question
    except ConfigError as error:  # the others are still worth listing
        return f"Cannot read {path}: {error}"


def _option_keys(config: DictConfig, group: str) -> dict[str, KeyEntry]:
    keys = _describe_keys(config[group], f"{group}.")
    if group == "workload":
        for name, size in declared_sizes(config).items():
            keys[f"shape.{name}"] = {"default": size.default, "description": size.meaning}
    if group == "shape":  # these belong to the workload with which it was composed
        for name in declared_sizes(config).keys() - set(STANDARD_SIZES):
            del keys[f"shape.{name}"]
    return keys


def _describe_keys(node: DictConfig, prefix: str) -> dict[str, KeyEntry]:
    values: Any = OmegaConf.to_container(node)
    if prefix == "monitor.":
        monitors = {name: node[name] for name in values if isinstance(node[name], DictConfig)}
        parts = [_describe_keys(monitor, f"{prefix}{name}.") for name, monitor in monitors.items()]
        return {name: key for part in parts for name, key in part.items()}
    meanings = {name: field.metadata["meaning"] for name, field in schema_fields(node).items()}
    if OmegaConf.get_type(node) is dict:
        meanings = {name: "" for name in values if name not in RESERVED_KEYS}
    return {
        f"{prefix}{name}": {"default": values[name], "description": meaning}
        for name, meaning in meanings.items()
    }
