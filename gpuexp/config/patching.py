"""Turns one composed config into those of many points, redoing only the parts that differ."""

import copy
import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from omegaconf.resolvers import oc

from gpuexp.config.axes import Axis
from gpuexp.config.keys import check_limits, set_key
from gpuexp.errors import ConfigError
from gpuexp.results.repeats import AUTO
from gpuexp.support.components import RESERVED_KEYS, without_built_in_path
from gpuexp.support.credentials import is_distinctive, is_secret, is_secret_key, learn_variable


def _read_variable(name: str, *default: Any, _parent_: Any, _node_: Any) -> str | None:
    """Takes the place of oc.env, to learn which values come from the environment."""
    value = oc.env(name, *default)
    if value is not None:
        is_typed = is_dataclass(OmegaConf.get_type(_parent_))
        # Any text may be a secret if it goes to the user's own code, whatever its name.
        may_be_secret = name in os.environ and not is_typed and is_distinctive(value)
        keys = filter(is_secret_key, _node_._get_full_key(None).split("."))
        learn_variable(name, value, may_be_secret or any(is_secret(key, value) for key in keys))
    return value


OmegaConf.register_new_resolver("oc.env", _read_variable, replace=True)


class Patcher:
    """Sets each point's values in a working copy of the composed config.

    A part is a group or a top-level key. The points' configs share the parts that no swept value
    reaches.
    """

    def __init__(self, base: DictConfig, choices: Mapping[str, str], axes: Sequence[Axis]) -> None:
        self._base, self._choices, self._axes = base, choices, axes
        self._working: DictConfig | None = None
        self._parts: dict[str, Any] = {}
        self._varying = {_part(axis) for axis in axes if axis.is_swept and not axis.is_group}
        self._interpolated: set[str] = set()
        # The copy cannot be reused if a point would leave its mark on the next: a mapping is
        # merged into what is there, and a key can be deleted only once.
        self._copies_each_time = any(
            axis.deletes or (axis.is_swept and any(isinstance(v, dict) for v in axis.values))
            for axis in axes
            if _part(axis) in self._varying
        )

    def patch(self, values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The swept values as the config holds them, and the config."""
        is_fresh = self._working is None or self._copies_each_time
        if self._working is None or is_fresh:
            self._working = copy.deepcopy(self._base)
        swept = {}
        for axis in self._axes:
            value = values[axis.key]
            if not axis.is_group and (is_fresh or _part(axis) in self._varying):
                value = set_key(self._working, axis, value)
            if axis.is_swept:
                swept[axis.key] = value
        if is_fresh:
            unresolved: Any = OmegaConf.to_container(self._working)
            self._interpolated = {name for name, part in unresolved.items() if "${" in repr(part)}
            self._parts = self._resolved(self._working, list(unresolved))
        else:
            self._parts |= self._resolved(self._working, self._varying | self._interpolated)
        return swept, dict(self._parts)

    def _resolved(self, config: DictConfig, names: Collection[str]) -> dict[str, Any]:
        try:
            check_limits(config, only=names)
            parts = {name: _plain(config[name]) for name in names}
        except OmegaConfBaseException as error:
            raise ConfigError(f"{error.full_key}: {str(error).splitlines()[0]}") from error
        if parts.get("repeats", AUTO) != AUTO:  # it has no type that would convert 03 or 1e1
            parts["repeats"] = int(parts["repeats"])
        for group, option in self._choices.items():
            if isinstance(parts.get(group), dict):
                # The name comes first among the keys, and wins over a `name` in the option.
                parts[group] = {"name": option} | _by_base(parts[group]) | {"name": option}
        return parts


def _by_base(option: dict[str, Any]) -> dict[str, Any]:
    """Names a built-in class by its `_base_`, also in each monitor of the option."""
    if option.keys() & RESERVED_KEYS:
        return without_built_in_path(option)
    return {k: without_built_in_path(v) if isinstance(v, dict) else v for k, v in option.items()}


def _part(axis: Axis) -> str:
    return axis.key.partition(".")[0]


def _plain(node: Any) -> Any:
    if OmegaConf.is_config(node):
        return OmegaConf.to_container(node, resolve=True, throw_on_missing=True)
    return node
