"""Turns overrides in Hydra's grammar, and a study's settings, into the axes of a sweep."""

import math
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override, QuotedString, RangeSweep
from hydra.errors import HydraException

from gpuexp.config.catalog import COMBINABLE_GROUP, Catalog
from gpuexp.config.values import TEXT_KEYS, Unquoted, ambiguity_notice, map_leaves, read_swept
from gpuexp.config.yaml_text import EmptyValue
from gpuexp.errors import ConfigError
from gpuexp.results.record import flat_keys
from gpuexp.results.stored import is_sweep_wide

MAX_POINTS = 100_000
# For these keys, a list is a single value and not a sweep.
_LIST_KEYS = (
    *("shape.shapes", "workload.steps", "placement.cpus", "placement.devices"),
    *("workload.command", "workload.setup", "workload.server"),
)
# Matches 1,024, which would be read as the two values 1 and 24.
_THOUSANDS = re.compile(r"(?:^|,)[1-9][0-9]{0,2},0[0-9]{2}(?:,|$)")
_FUNCTION = re.compile(
    r"(range|choice|glob|interval|sort|shuffle|tag|int|float|str|bool)\(.*\)", re.S
)
_CHOICE = re.compile(r"choice\(([^=]*)\)")
_ENTRY = re.compile(r"([\w.-]+)\s*:(.*)", re.DOTALL)
# A quote opens only at the start of a value, so that an apostrophe within one is text.
_TOKEN = re.compile(r"""(?:^|(?<=[,\[{(:=]))\s*(['"])(?:\\.|(?!\1).)*\1|\\.|.""", re.DOTALL)
_MAX_NESTING = 50
_PARSER = OverridesParser.create()


@dataclass(frozen=True)
class Axis:
    """One override: a key, with one value or the several that it is swept over."""

    key: str
    # The override or the line, for errors.
    text: str = field(compare=False)
    is_group: bool
    values: list[Any] = field(default_factory=list)
    # Hydra's prefixes: +key, ~key and ++key.
    adds: bool = False
    deletes: bool = False
    forces: bool = False
    # In a study: one of its cases sets the key.
    in_case: bool = False
    # In a study: a later layer chose another option of the key's group, which may lack the key.
    outdated: bool = False
    # The values as typed, and a notice for each that may have been read in an unintended way.
    typed: list[Any] = field(default_factory=list, compare=False)
    notices: tuple[str, ...] = field(default=(), compare=False)

    @property
    def is_swept(self) -> bool:
        return len(self.values) > 1 or self.in_case

    @property
    def part(self) -> str:
        """The group, or the top-level key, that it sets."""
        return self.key.partition(".")[0]

    def picking_from(self, known: Collection[Any]) -> "Axis":
        """Replaces each value by the study's own spelling of it, such as "2.10" or another case."""
        fold = str if _is_untyped(self.key) else str.lower
        texts = {fold(value): value for value in known if isinstance(value, str)}
        values = [
            texts.get(fold(typed), value) if isinstance(typed, Unquoted) else value
            for typed, value in zip(self.typed, self.values, strict=True)
        ]
        return replace(self, values=values)


def refuse_above_limit(count: int, or_more: bool = False) -> None:
    if count > MAX_POINTS:
        points = f"{count:,} points or more" if or_more else f"{count:,} points"
        raise ConfigError(f"This sweep has {points}, and the limit is {MAX_POINTS:,}. Split it.")


def count_points(axes: Sequence[Axis]) -> int:
    """The size of the cross product, including the repeats and sampled shapes that axes set."""
    values = {axis.key: axis.values for axis in axes}
    all_draw_shapes = "shape.index" not in values and len(values.get("shape", [])) == 1
    factors = []
    for key, options in values.items():
        multiplies = key == "repeats" or (key == "shape.count" and all_draw_shapes)
        are_counts = multiplies and all(type(option) is int and option > 0 for option in options)
        factors.append(sum(options) if are_counts else len(options))
    return math.prod(factors)


def override_keys(overrides: Sequence[str]) -> list[str]:
    return [text.lstrip("+~").partition("=")[0] for text in overrides]


def parse_axes(overrides: Sequence[str], catalog: Catalog, multirun: bool) -> list[Axis]:
    # As in Hydra, the last override of a key wins.
    last, axes = dict(zip(override_keys(overrides), overrides, strict=True)), []
    for text in last.values():
        try:
            axes.append(_axis(text, catalog, multirun))
        except UnreadableError as error:
            raise ConfigError(
                f"Cannot read '{text}': {error}. Write key=value or key=a,b; quote a value that "
                "holds a comma or starts with a bracket, as in \"key='a,b'\"."
            ) from error
    return axes


def _axis(text: str, catalog: Catalog, multirun: bool) -> Axis:
    typed_key, equals, values = text.partition("=")
    head = _parse_override(f"{typed_key}=x" if equals else typed_key)
    if head.is_hydra_override() or head.package is not None:
        raise ConfigError(
            f"'{text}' is not supported: of Hydra's own settings, only the launcher applies. "
            "Set the folder with output_dir=, and add your own options with --config-dir."
        )
    key, forces = head.key_or_group, head.is_force_add()
    if (is_group := key in catalog.files) and head.is_delete():
        raise ConfigError(f"'{text}': every point needs a {key}. Choose one with {key}=NAME.")
    if len(typed := _typed(key, values, catalog)) > 1 and not multirun:
        raise ConfigError(f"'{text}' has several values. Add -m to sweep over them.")
    axis = Axis(key, text, is_group, [], head.is_add() or forces, head.is_delete(), forces)
    return _with_values(axis, typed, catalog)


def axes_of_mapping(section: dict[str, Any], catalog: Catalog) -> list[Axis]:
    """Reads a study's `key: value` lines. A list is swept, and unquoted text is an override."""
    axes = []
    for typed_key, value in flat_keys(section).items():
        key = typed_key.lstrip("+")
        head = Axis(key, f"{typed_key}: {value}", key in catalog.files, adds=key != typed_key)
        if isinstance(value, EmptyValue) and head.is_group:  # a heading with nothing under it
            continue
        typed = value if isinstance(value, list) and key not in _LIST_KEYS else [value]
        # Quoted text is a single value, but only for keys that accept arbitrary text.
        is_text = (key in TEXT_KEYS or _is_untyped(typed_key)) and not isinstance(value, Unquoted)
        if isinstance(value, str) and (not is_text or _is_function(key, value)):
            with suppress(UnreadableError):  # a sentence with commas is a single value
                typed = _typed(key, value, catalog)
        axes.append(_with_values(head, typed, catalog))
    return axes


def _is_untyped(typed_key: str) -> bool:
    return ".args." in typed_key or typed_key.startswith("+")


def _with_values(axis: Axis, typed: list[Any], catalog: Catalog) -> Axis:
    key, text = axis.key, axis.text
    if not typed:
        raise ConfigError(f"'{text}' gives no values. Give at least one.")
    if len(typed) > 1 and is_sweep_wide(key):
        example = ", such as [0,1]" if key in _LIST_KEYS else ""
        example = ", in quotes if it holds a comma" if key in TEXT_KEYS else example
        raise ConfigError(f"'{text}': {key} holds for the whole sweep. Give one value{example}.")
    if axis.is_group:
        return replace(axis, values=[_option(catalog, key, value) for value in typed], typed=typed)
    if not _is_untyped(key) and _THOUSANDS.search(",".join(map(str, typed))):
        raise ConfigError(f"'{text}': a comma separates values. Write 1,024 as 1024 or 1_024.")
    values = read_swept(key, typed)
    pairs = zip(typed, values, strict=True) if _is_untyped(key) else ()
    notices = tuple(filter(None, (ambiguity_notice(key, *pair) for pair in pairs)))
    return replace(axis, values=values, typed=typed, notices=notices)


def _option(catalog: Catalog, group: str, value: Any) -> str:
    """The proper name of a group's option. Monitors combine, as monitor=[a,b] or monitor=a+b."""
    parts = [value]
    if group == COMBINABLE_GROUP and value:
        parts = value if isinstance(value, list) else str(value).split("+")
    names = ("none" if part == "null" else str(part) for part in parts)
    return "+".join(dict.fromkeys(catalog.option_named(group, name) for name in names))


class UnreadableError(ValueError):
    pass


def _parse_override(text: str) -> Override:
    try:
        return _PARSER.parse_overrides([text])[0]
    except (HydraException, RecursionError) as error:
        raise UnreadableError(str(error).splitlines()[0]) from error


def _is_function(key: str, text: str) -> bool:
    """Whether the value is one call, such as range(1,5), that may stand for a sweep."""
    is_call = _FUNCTION.fullmatch(text.strip()) and not _CHOICE.fullmatch(text.strip())
    return bool(is_call) and key not in TEXT_KEYS and len(list(_parts(text))) == 1


def typed_values(key: str, text: str) -> list[Any]:
    """Splits the text after = into values: unquoted text, quoted text, lists or mappings.

    Hydra's grammar refuses accents and ~, and reads 2.10 as 2.1, so it is used only for functions,
    quotes and escapes.
    """
    choice = _CHOICE.fullmatch(text.strip())
    parts = list(_parts(choice[1] if choice else text))
    if len(parts) > 1 and "" in parts:
        raise UnreadableError("a comma has no value beside it")
    return [_value(key, part, 0) for part in parts]


def _parts(text: str) -> Iterator[str]:
    """Splits at the commas that are outside all quotes and brackets."""
    depth, start = 0, 0
    for token in _TOKEN.finditer(text):
        depth += (token[0] in "[{(") - (token[0] in "]})")
        if token[0] == "," and depth <= 0:
            yield text[start : token.start()].strip()
            start = token.end()
    yield text[start:].strip()


def _value(key: str, text: str, depth: int) -> Any:
    ends = text[:1] + text[-1:]
    if ends in ("[]", "{}") and depth < _MAX_NESTING:
        items = list(_parts(text[1:-1])) if text[1:-1].strip() else []
        entries = [found for item in items if (found := _ENTRY.fullmatch(item))]
        if ends == "[]" and all(items):
            return [_value(key, item, depth + 1) for item in items]
        if ends == "{}" and len(entries) == len(items):
            return {entry[1]: _value(key, entry[2].strip(), depth + 1) for entry in entries}
    is_placeholder = re.match(r"\{\w+\}", text)  # as in a program's {scratch}/out.json
    is_nested = text.startswith(("'", '"', "[", "{")) and not is_placeholder
    needs_grammar = is_nested or _is_function(key, text)
    if not (needs_grammar or "\\" in text):
        return Unquoted(text)
    try:
        override = _parse_override(f"key={text}")
    except UnreadableError:
        if needs_grammar:
            raise
        return text  # such as a path from Windows
    if override.is_sweep_override():
        raise UnreadableError(f"{text} is a sweep of its own")
    return override.value()


def _typed(key: str, text: str, catalog: Catalog) -> list[Any]:
    """The values after =, with a function's listed."""
    if not _is_function(key, text):
        return typed_values(key, text)
    override = _parse_override(f"{key}={text}")
    if not override.is_sweep_override():
        return [override.value()]
    if isinstance(sweep := override.value(), Glob):
        return list(sweep.filter(list(catalog.files.get(key, []))))
    if isinstance(sweep, RangeSweep) and sweep.start is not None and sweep.stop is not None:
        steps = (sweep.stop - sweep.start) / sweep.step if sweep.step else math.nan
        if not math.isfinite(steps):
            raise ConfigError(f"'{key}={text}' never ends. Give finite bounds and a step.")
        refuse_above_limit(math.ceil(steps), or_more=True)  # before it is listed
    if not override.is_discrete_sweep():
        raise ConfigError(f"'{override.input_line}' cannot be listed. Use range() or a,b,c.")
    values = list(override.sweep_iterator())
    return list(map_leaves(lambda _, v: v.text if isinstance(v, QuotedString) else v, values))
