"""What a value without quotes means. It means the same in a file as on the command line."""

import re
from collections.abc import Sequence
from typing import Any

# A value of these is text, whatever it looks like.
TEXT_KEYS = ("output_dir", "sweep_name", "tracking.experiment", "tracking.uri", "peaks.product")
_CONSTANTS = {"true": True, "false": False, "null": None}
_DIGITS = r"(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:_[0-9]{3})+)"
_WHOLE_NUMBER = re.compile(rf"[-+]?{_DIGITS}")
_NUMBER = re.compile(
    rf"[-+]?(?:(?:{_DIGITS}(?:\.[0-9]*)?|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|nan)", re.I
)
# Such as the commit 1234e56.
_HASH = re.compile(r"(?=.{7})[0-9]+e[0-9]{2,}")
# Python turns no longer text into a whole number.
_MAX_DIGITS = 4000
YAML_BOOLEANS = {"yes": True, "on": True, "no": False, "off": False}


# How an error names the type that a value must have.
TYPE_WORDS = {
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


class Word(str):
    """Text that was typed without quotes, and may stand for a number, a boolean or null."""


def read_word(key: str, word: str) -> Any:
    """A number only as people write numbers: 0123 and 2026_12_26 are text."""
    text = str(word)
    if text.lower() == "null":
        return None
    if key in TEXT_KEYS or len(text) > _MAX_DIGITS:
        return text
    if text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    if _WHOLE_NUMBER.fullmatch(text) or (_holds_counts(key) and re.fullmatch("[0-9]+", text)):
        return int(text)
    return float(text) if _NUMBER.fullmatch(text) and not _HASH.fullmatch(text) else text


def _holds_counts(key: str) -> bool:
    return key.startswith(("shape.", "placement."))


def read_all(key: str, value: Any) -> Any:
    """With each Word read, in lists and mappings too."""
    if isinstance(value, list):
        return [read_all(key, item) for item in value]
    if isinstance(value, dict):
        return {name: read_all(f"{key}.{name}", item) for name, item in value.items()}
    return read_word(key, value) if isinstance(value, Word) else value


def read_apart(key: str, typed: Sequence[Any]) -> list[Any]:
    """The values of one sweep. If two would become one number, as 2.1 and 2.10, all stay text."""
    values = [read_all(key, value) for value in typed]
    if _holds_counts(key) or len(set(map(repr, values))) == len(set(map(repr, typed))):
        return values
    return [_numbers_as_text(one, value) for one, value in zip(typed, values, strict=True)]


def _numbers_as_text(typed: Any, value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers_as_text(*pair) for pair in zip(typed, value, strict=True)]
    if isinstance(value, dict):
        return {name: _numbers_as_text(typed[name], item) for name, item in value.items()}
    return str(typed) if isinstance(typed, Word) and type(value) in (int, float) else value


def doubt_about(key: str, typed: object, value: object) -> str | None:
    """For a key without a type, whose value the user may have meant otherwise."""
    if not isinstance(typed, Word):
        return None
    if type(value) is float and re.fullmatch(r"[0-9]+\.[0-9]*[1-9]0+", typed):
        return f"{key}={typed} is read as the number {value}. To keep it as text, quote it."
    if typed.lower() in YAML_BOOLEANS:
        meant = str(YAML_BOOLEANS[typed.lower()]).lower()
        return f"{key}={typed} is read as text. For a boolean, write {meant}."
    return None
