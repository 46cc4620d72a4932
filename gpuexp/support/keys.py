"""Declares a config key: its meaning, and the limits on its value."""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from typing import Any, Literal

# Returns what the value must be, or None if it is that.
Check = Callable[[Any], str | None]


def positive(value: float) -> str | None:
    return None if 0 < value < math.inf else "greater than 0, and finite"


def finite(value: float) -> str | None:
    return None if math.isfinite(value) else "a finite number"


def at_least(minimum: float) -> Check:
    return lambda value: None if minimum <= value < math.inf else f"{minimum} or more, and finite"


def between(low: float, high: float) -> Check:
    return lambda value: None if low <= value <= high else f"from {low} to {high}"


def one_of(*options: str) -> Check:
    return lambda value: None if value in options else "one of " + ", ".join(options)


def not_blank(value: str) -> str | None:
    return None if value.strip() else "some text"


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
