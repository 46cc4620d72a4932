"""Reads a mapping from a study file into a dataclass, with errors that name the key."""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from functools import partial
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from gpuexp.config.values import TYPE_NAMES, YAML_BOOLEANS, Unquoted, read_unquoted
from gpuexp.errors import ConfigError, located
from gpuexp.support.words import did_you_mean

_Section = TypeVar("_Section")


def read_section(schema: type[_Section], data: Any) -> _Section:
    """Builds the dataclass `schema` from a mapping.

    If it has a `read_shorthand`, that first rewrites the mapping. OmegaConf could do this too,
    but it would run any resolver that a stored text names.
    """
    assert is_dataclass(schema)
    known = {field.name: field for field in fields(schema)}
    if not isinstance(data, dict):
        raise ConfigError(f"It must be 'key: value' lines, with keys of {', '.join(known)}.")
    if read_shorthand := getattr(schema, "read_shorthand", None):
        data = read_shorthand(data)
    values = {}
    for name, value in data.items():
        if name not in known:
            hint = did_you_mean(str(name), known) or f" The keys are {', '.join(known)}."
            raise ConfigError(f"There is no key '{name}'.{hint}")
        if value is not None and not (isinstance(value, Unquoted) and value.lower() == "null"):
            values[name] = _converted(name, value, known[name].type)
    for name, field in known.items():
        is_required = field.default is MISSING and field.default_factory is MISSING
        if is_required and name not in values:
            raise ConfigError(f"'{name}' is missing. Add it.")
    return schema(**values)


def _converted(name: str, value: Any, annotation: Any) -> Any:
    kinds = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    kind, *others = (kind for kind in kinds if kind is not NoneType)
    if get_origin(kind) is list:
        items, item_kind = value if isinstance(value, list) else [value], get_args(kind)[0]
        if isinstance(item_kind, type) and is_dataclass(item_kind):
            return read_each(name.removesuffix("s"), partial(read_section, item_kind), items)
        return [_converted(name, item, item_kind) for item in items]
    if isinstance(kind, type) and is_dataclass(kind):
        with located(name):
            return read_section(kind, value)
    for option in (kind, *others):
        if (converted := _as_kind(value, get_origin(option) or option)) is not None:
            return converted
    hint = " Quote it." if kind is str else " Write 50% as 0.5." if str(value).endswith("%") else ""
    expected = TYPE_NAMES[get_origin(kind) or kind]
    raise ConfigError(f"{name} is {value!r}, and must be {expected}.{hint}")


def read_each(noun: str, read: Callable[[Any], _Section], items: Iterable[Any]) -> list[_Section]:
    """An error names its item, by its name or else by its number."""
    results = []
    for number, item in enumerate(items, start=1):
        is_dict = isinstance(item, dict)
        title = item.get("name", number) if is_dict else getattr(item, "name", number)
        with located(f"{noun} {title}"):
            results.append(read(item))
    return results


def _as_kind(value: Any, kind: type) -> Any:
    """The value as this type, or None if it cannot be one without loss."""
    if kind is bool and isinstance(value, Unquoted):
        value = YAML_BOOLEANS.get(value.lower(), read_unquoted("", value))
    if kind in (bool, dict) or isinstance(value, bool | dict | list | NoneType):
        return value if type(value) is kind else None
    if kind is str:
        return str(value)
    with suppress(ValueError, OverflowError):
        number = float(value)  # 1e3 is a count too
        if math.isfinite(number) and kind(number) == number:
            return kind(number)
    return None


def require_one_of(name: str, value: str, options: tuple[str, ...]) -> None:
    if value not in options:
        raise ConfigError(
            f"{name} is '{value}', and must be one of {', '.join(options)}."
            + did_you_mean(value, options)
        )


def require_keys_of_kind(section: Any, keys_by_kind: dict[str, tuple[str, str]]) -> None:
    """Each kind has required keys and optional ones, and may not have those of other kinds."""
    kind = section.kind
    require_one_of("kind", kind, tuple(keys_by_kind))
    required, optional = map(str.split, keys_by_kind[kind])
    of_any_kind = {name for keys in keys_by_kind.values() for name in " ".join(keys).split()}
    for field in fields(section):
        value = getattr(section, field.name)
        given = value != field.default and value not in ([], {})
        if field.name in required and not given:
            raise ConfigError(f"Kind {kind} needs '{field.name}'. Add it.")
        if given and field.name in of_any_kind - {*required, *optional}:
            raise ConfigError(f"Kind {kind} takes no '{field.name}'. Remove it, or change 'kind'.")
