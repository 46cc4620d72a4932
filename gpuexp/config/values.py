"""Converts unquoted values. They mean the same in a file as on the command line."""

import re
from collections.abc import Callable, Sequence
from typing import Any

# The values of these keys are always text.
TEXT_KEYS = ("output_dir", "sweep_name", "tracking.experiment", "tracking.uri", "peaks.product")
_COUNT_KEYS = ("shape.", "placement.")
_CONSTANTS = {"true": True, "false": False, "null": None}
_DIGITS = r"(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:_[0-9]{3})+)"
_WHOLE_NUMBER = re.compile(rf"[-+]?{_DIGITS}")
_NUMBER = re.compile(
    rf"[-+]?(?:(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan)", re.I
)
# A commit hash such as 1234e56, which float() would accept.
_HASH = re.compile(r"(?=.{7})[0-9]+e[0-9]{2,}")
# int() refuses text that is much longer than this.
_MAX_DIGITS = 4000
YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}
# How an error names the type that a value must have.
TYPE_NAMES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    list: "a list in brackets",
    dict: "a mapping in braces",
}
_TORCH_DTYPE_NAMES = {
    "float64": "fp64",
    "double": "fp64",
    "float32": "fp32",
    "float": "fp32",
    "tfloat32": "tf32",
    "float16": "fp16",
    "half": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8",
}


def canonical_dtype(typed: str) -> str:
    name = typed.lower().removeprefix("torch.")
    return _TORCH_DTYPE_NAMES.get(name, name)


class Unquoted(str):
    """Text that was typed without quotes, and may stand for a number, a boolean or null."""


def read_unquoted(key: str, word: str) -> Any:
    """Only ordinary spellings become numbers: 0123 and 2026_12_26 stay text."""
    text = str(word)
    if text.lower() == "null":
        return None
    if key in TEXT_KEYS or len(text) > _MAX_DIGITS:
        return text
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    is_count = key.startswith(_COUNT_KEYS) and re.fullmatch("[0-9]+", text)
    if is_count or _WHOLE_NUMBER.fullmatch(text):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) and not _HASH.fullmatch(text) else text


def map_leaves(read: Callable[[str, Any], Any], value: Any, key: str = "") -> Any:
    """Applies `read(dotted_key, leaf)` to each value within nested lists and mappings."""
    if isinstance(value, list):
        return [map_leaves(read, item, key) for item in value]
    if isinstance(value, dict):
        return {name: map_leaves(read, item, f"{key}.{name}") for name, item in value.items()}
    return read(key, value)


def read_values(key: str, value: Any) -> Any:
    """Converts each unquoted value, in lists and mappings too."""
    return map_leaves(
        lambda k, v: read_unquoted(k, v) if isinstance(v, Unquoted) else v, value, key
    )


def read_swept(key: str, typed: Sequence[Any]) -> list[Any]:
    """Converts swept values. If two would become one number, as 2.1 and 2.10, all stay text."""
    values = [read_values(key, value) for value in typed]
    if key.startswith(_COUNT_KEYS) or len(set(map(repr, values))) == len(set(map(repr, typed))):
        return values
    return [map_leaves(_read_all_but_numbers, value, key) for value in typed]


def _read_all_but_numbers(key: str, typed: Any) -> Any:
    value = read_values(key, typed)
    return str(typed) if isinstance(typed, Unquoted) and type(value) in (int, float) else value


def ambiguity_notice(key: str, typed: object, value: object) -> str | None:
    """A notice if the value of an untyped key may have been read in an unintended way."""
    if not isinstance(typed, Unquoted):
        return None
    if type(value) is float and re.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+", typed):
        return f"{key}={typed} is read as the number {value}. To keep it as text, quote it."
    if typed.lower() in YAML_BOOLEANS:
        meant = str(YAML_BOOLEANS[typed.lower()]).lower()
        return f"{key}={typed} is read as text. For a boolean, write {meant}."
    return None
