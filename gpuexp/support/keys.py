"""Declares a config key: its meaning, and the limits on its value."""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal

# Returns what the value must be, or None if it is that.
Check = Callable[[Any], str | None]


def must_be(expected: str, holds: Callable[[Any], object]) -> Check:
    return lambda value: None if holds(value) else expected


positive = must_be("greater than 0, and finite", lambda value: 0 < value < math.inf)
finite = must_be("a finite number", math.isfinite)
not_blank = must_be("some text", str.strip)


def at_least(minimum: float) -> Check:
    return must_be(f"{minimum} or more, and finite", lambda value: minimum <= value < math.inf)


def between(low: float, high: float) -> Check:
    return must_be(f"from {low} to {high}", lambda value: low <= value <= high)


def one_of(*options: str) -> Check:
    return must_be(f"one of {', '.join(options)}", lambda value: value in options)


def key(
    meaning: str,
    check: Check | None = None,
    *,
    default: Any = MISSING,
    role: Literal["subject", "job"] | None = None,
    follows: str | None = None,
    is_open: bool = False,
) -> Any:
    """A workload's keys have their defaults here. For all other keys, the value in conf/ wins.

    A "subject" names what is measured, such as a model. Points that differ in a "job" do different
    work, so they are not ranked together. A key that `follows` another is ignored with it by
    `compare --ignore`. If a key `is_open`, null or "auto" lets the run choose its value.
    """
    about = {"meaning": meaning, "check": check, "role": role, "follows": follows, "open": is_open}
    if isinstance(default, dict):
        return field(default_factory=dict, metadata=about)
    return field(default=default, metadata=about)


def keys_with(schema: Any, attribute: str, value: object) -> list[str]:
    """The keys of a dataclass that were declared with this argument of `key`."""
    return [one.name for one in fields(schema) if one.metadata.get(attribute) == value]


@dataclass(kw_only=True)
class ComponentSchema:
    _base_: str | None = None
    _target_: str | None = None
