"""Makes room in a composed `shape` for sizes beside the standard ones."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass, make_dataclass
from difflib import get_close_matches
from typing import Any

from omegaconf import DictConfig, OmegaConf, open_dict

from gpuexp.config.schema import ShapeListSchema, ShapeSamplerSchema
from gpuexp.errors import ConfigError
from gpuexp.results.sizes import STANDARD_SIZES
from gpuexp.support.components import RESERVED_KEYS, SPEC_KEY, without_built_in_path
from gpuexp.support.keys import key, positive
from gpuexp.workloads.lookup import workload_spec
from gpuexp.workloads.spec import Size, WorkloadSpec

_BUILT_IN_KEYS = {"name"} | {
    field.name for schema in (ShapeListSchema, ShapeSamplerSchema) for field in fields(schema)
}
# A name this similar to a key's is taken for a typo of it.
_TYPO_SIMILARITY = 0.75


def declared_sizes(config: DictConfig) -> Mapping[str, Size]:
    return {name: size or Size() for name, size in (early_spec(config).sizes or {}).items()}


def early_spec(config: DictConfig) -> WorkloadSpec:
    """The parts of the workload's spec that no key's value changes."""
    whole: Any = OmegaConf.to_container(config.workload)
    option = {name: whole.get(name) for name in RESERVED_KEYS}
    if isinstance(declared := option[SPEC_KEY], dict):
        # The others may hold interpolations, which only a point's own values resolve.
        needed = ("sizes", "takes_any_size", "default_policy")
        option[SPEC_KEY] = {name: declared.get(name) for name in needed}
    return workload_spec(without_built_in_path(option))


def add_declared_sizes(config: DictConfig) -> None:
    """Each size in the workload's spec becomes a typed key of `shape`, which is null at first."""
    sizes = declared_sizes(config)
    if taken := sorted(sizes.keys() & (_BUILT_IN_KEYS - set(STANDARD_SIZES))):
        raise ConfigError(f"workload.{SPEC_KEY}.sizes: shape.{taken[0]} is taken. Rename the size.")
    new = {name: size for name, size in sizes.items() if name not in list(config.shape)}
    if not new:
        return
    schema = OmegaConf.get_type(config.shape)
    if schema is not None and is_dataclass(schema):
        keys = [(n, int | None, key(s.meaning, positive, default=None)) for n, s in new.items()]
        extended = OmegaConf.structured(make_dataclass(schema.__name__, keys, bases=(schema,)))
        shape = OmegaConf.merge(extended, OmegaConf.to_container(config.shape))
        with open_dict(config):
            del config["shape"]
            config.shape = shape
    else:
        with open_dict(config.shape):
            config.shape.update(dict.fromkeys(new))


def may_add_size(name: str, is_forced: bool, known: Iterable[str]) -> bool:
    """For +shape.NAME. A likely typo of a known key needs ++."""
    if name in _BUILT_IN_KEYS or not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII):
        return False
    return is_forced or not get_close_matches(name, known, cutoff=_TYPO_SIMILARITY)
