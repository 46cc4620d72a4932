"""Reads a mapping from a study file into a dataclass, with errors that name the key."""

import math
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from types import NoneType, UnionType
from typing import Any, TypeVar, get_args, get_origin

from gpuexp.config.words import TYPE_WORDS, YAML_BOOLEANS, Word, read_word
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
        if value is not None and not (isinstance(value, Word) and value.lower() == "null"):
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
        return _items(name, value if isinstance(value, list) else [value], get_args(kind)[0])
    if isinstance(kind, type) and is_dataclass(kind):
        with located(name):
            return read_section(kind, value)
    for option in (kind, *others):
        if (converted := _as_kind(value, get_origin(option) or option)) is not None:
            return converted
    hint = ""
    if kind is str:
        hint = " Quote it."
    elif str(value).endswith("%"):
        hint = " Write 50% as 0.5."
    expected = TYPE_WORDS[get_origin(kind) or kind]
    raise ConfigError(f"{name} is {value!r}, and must be {expected}.{hint}")


def _items(name: str, values: list[Any], kind: Any) -> list[Any]:
    if not isinstance(kind, type) or not is_dataclass(kind):
        return [_converted(name, value, kind) for value in values]
    items = []
    for number, value in enumerate(values, start=1):
        title = value.get("name", number) if isinstance(value, dict) else number
        with located(f"{name.removesuffix('s')} {title}"):
            items.append(read_section(kind, value))
    return items


def _as_kind(value: Any, kind: type) -> Any:
    """The value as this type, or None if it cannot be one without loss."""
    if kind is bool and isinstance(value, Word):
        value = YAML_BOOLEANS.get(value.lower(), read_word("", value))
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


def require_keys_of_kind(section: Any, needs: dict[str, str], takes: dict[str, str]) -> None:
    """`needs` and `takes` give, by kind, the keys that it must have and those that it may."""
    kind = section.kind
    require_one_of("kind", kind, tuple(needs))
    optional = {name for names in (*needs.values(), *takes.values()) for name in names.split()}
    for field in fields(section):
        value = getattr(section, field.name)
        given = value != field.default and value not in ([], {})
        if field.name in needs[kind].split() and not given:
            raise ConfigError(f"Kind {kind} needs '{field.name}'. Add it.")
        if given and field.name in optional - {*needs[kind].split(), *takes[kind].split()}:
            raise ConfigError(f"Kind {kind} takes no '{field.name}'. Remove it, or change 'kind'.")
