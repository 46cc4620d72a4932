"""Finds, sets and checks single keys of a composed config."""

from collections.abc import Collection, Iterator
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, get_args, get_origin

from omegaconf import MISSING, DictConfig, OmegaConf, ValidationError
from omegaconf.errors import OmegaConfBaseException

from gpuexp.config.axes import Axis
from gpuexp.config.own_sizes import early_spec, may_add_size
from gpuexp.config.words import TYPE_WORDS
from gpuexp.errors import ConfigError
from gpuexp.support.components import RESERVED_KEYS, SPEC_KEY
from gpuexp.support.keys import Check

# In a plugin's option, which has no types, these mappings take new entries without a +.
_OPEN_IN_PLUGINS = ("args", "env")


def schema_fields(node: DictConfig) -> dict[str, Any]:
    """The typed keys that a user may set. A plugin's YAML file has none."""
    schema = OmegaConf.get_type(node)
    if not is_dataclass(schema):
        return {}
    return {field.name: field for field in fields(schema) if field.metadata}


def settable_keys(node: DictConfig, prefix: str = "") -> Iterator[str]:
    typed = is_dataclass(OmegaConf.get_type(node))
    documented = schema_fields(node)
    for name, child in node.items_ex(resolve=False):
        if name in RESERVED_KEYS:
            continue
        if name in documented or not typed:
            yield f"{prefix}{name!s}"
        if isinstance(child, DictConfig) and (not typed or not prefix or name in documented):
            yield from settable_keys(child, f"{prefix}{name!s}.")


def applies(axis: Axis, config: DictConfig) -> bool:
    """Whether this config has the axis's key, or a place where it may be added."""
    if axis.key in settable_keys(config):
        return True
    if axis.deletes:
        return False
    group, _, rest = axis.key.partition(".")
    if _is_in_open_mapping(config.get(group), rest):
        return True
    if (
        not (axis.adds or (group == "shape" and early_spec(config).takes_any_size))
        or rest == "name"
    ):
        return False
    if config.get(group) is None:
        return True
    if group == "shape" and may_add_size(rest, axis.forces, map(str, config.shape.keys())):
        return True
    # Any other typed option takes no new keys, since its class would not know them.
    parent = OmegaConf.select(config, axis.key.rpartition(".")[0])
    return bool(rest) and isinstance(parent, DictConfig) and OmegaConf.get_type(parent) is dict


def _is_in_open_mapping(option: Any, key: str) -> bool:
    """Under a key that holds a mapping, such as workload.args, the user names the entries."""
    name, _, entry = key.partition(".")
    if not entry or not isinstance(option, DictConfig) or name == SPEC_KEY:
        return False
    if field := schema_fields(option).get(name):
        return _kind(field.type) is dict
    return name in _OPEN_IN_PLUGINS and name in option


def set_key(config: DictConfig, axis: Axis, value: Any) -> Any:
    """Returns the value as the config holds it."""
    parent_key, _, name = axis.key.rpartition(".")
    parent = OmegaConf.select(config, parent_key)
    field = schema_fields(parent).get(name) if isinstance(parent, DictConfig) else None
    if axis.deletes:
        if field is not None:
            raise ConfigError(f"~{axis.key}: this key cannot be deleted. Give it a value.")
        OmegaConf.set_struct(parent, False)
        del parent[name]
        return None
    kind = _kind(field.type) if field else None
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)  # 1e3 is a count too
    if field and isinstance(value, str) and kind in (str, None):
        value = _as_choice(value, field.metadata["check"])
    try:
        if kind and isinstance(value, dict | list) and not isinstance(value, kind):
            raise ValidationError("OmegaConf would turn it into text")
        OmegaConf.update(config, axis.key, value, force_add=True)
    except OmegaConfBaseException as error:
        if kind is None or not isinstance(error, ValidationError):
            raise ConfigError(f"{axis.key}={value}: {str(error).splitlines()[0]}") from error
        raise ConfigError(f"{axis.key}={value}: it must be {TYPE_WORDS[kind]}.") from error
    was_converted = kind in (int, float, bool) and isinstance(value, str) and "${" not in value
    return parent[name] if was_converted and value != MISSING else value


def _as_choice(text: str, check: Check | None) -> str:
    """The text in the letter case that its key accepts, if only that is wrong with it."""
    if check is None or "${" in text:
        return text
    return next((form for form in (text, text.strip().lower()) if not check(form)), text)


def _kind(annotation: Any) -> Any:
    """`list` for `list[Any] | None`, and None where a check decides instead."""
    if annotation is Any:
        return None
    if isinstance(annotation, UnionType):
        annotation = get_args(annotation)[0]
    return get_origin(annotation) or annotation


def check_limits(node: DictConfig, prefix: str = "", only: Collection[str] | None = None) -> None:
    typed = schema_fields(node)
    for name in node if only is None else only:
        check, value = typed[str(name)].metadata["check"] if name in typed else None, node[name]
        if isinstance(value, str) and (choice := _as_choice(value, check)) != value:
            value = node[name] = choice
        if check and value is not None and (expected := check(value)):
            raise ConfigError(f"{prefix}{name!s}={value}: it must be {expected}.")
        if isinstance(value, DictConfig):
            check_limits(value, f"{prefix}{name!s}.")
