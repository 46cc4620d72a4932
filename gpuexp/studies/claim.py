"""A claim as a study states it, which is data and never evaluated, and selections of points.

A selection maps a config key, or `arm`, to the values that it may have.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from gpuexp.config.values import Unquoted
from gpuexp.errors import ConfigError
from gpuexp.policies.specs import POLICY_SPECS
from gpuexp.results.labels import value_text
from gpuexp.results.sizes import parse_bytes
from gpuexp.studies.sections import require_keys_of_kind, require_one_of
from gpuexp.support.keys import keys_with
from gpuexp.support.units import FACTOR, SHARE, parse_percent, parse_quantity, unit_quantity
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import built_in_workloads

NAME = r"[\w.-]+"
# What `relative_to` may name, beside a metric.
ATLAS, OTHERS = "atlas", "others"
_BOUNDS = "near within above below"
# By kind: the required keys, and the optional ones.
_KEYS_BY_KIND = {
    "value": ("", f"metric reduce relative_to or_datasheet across {_BOUNDS}"),
    "ratio": ("", f"metric of to to_metric reduce {_BOUNDS}"),
    "trend": ("x direction", "metric"),
    "correlation": ("x", f"metric log_x {_BOUNDS}"),
    "order": ("through direction", "metric within"),
    "plateau": ("within", "metric"),
    "step": ("x by", f"metric {_BOUNDS}"),
    "runs": ("", ""),
}
Selection = Mapping[str, list[Any]]


@dataclass(frozen=True)
class Claim:
    name: str
    metric: str = ""
    kind: str = "value"
    says: str | None = None
    published: float | str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    of: dict[str, Any] = field(default_factory=dict)
    to: dict[str, Any] = field(default_factory=dict)
    to_metric: str | None = None
    x: str | None = None
    log_x: bool = False
    reduce: str = "each"
    near: float | None = None
    within: float | str | None = None
    above: float | None = None
    below: float | None = None
    direction: str | None = None
    min_points: int | None = None
    hardware: list[str] = field(default_factory=list)
    min_compute_capability: float | None = None
    full_only: bool = False
    # If the bounds were typed with a unit, its base unit: "s" for 3 ms.
    unit: str | None = None
    through: list[dict[str, Any]] = field(default_factory=list)
    min_share: float | None = None
    by: float | None = None
    relative_to: str | None = None
    or_datasheet: float | None = None
    across: str | None = None
    if_supported: bool = False
    cause: str | None = None
    fix: str | None = None
    explained_by: list[str] = field(default_factory=list)
    max_compute_capability: float | None = None
    # The keys whose numbers were typed with a unit, and so are kept in `unit`.
    converted: list[str] = field(default_factory=list)

    @staticmethod
    def read_shorthand(typed: dict[str, Any]) -> dict[str, Any]:
        through = typed.get("through")
        if isinstance(through, list):
            typed = typed | {"through": list(map(as_selection, through))}
        return typed | _in_metric_units(typed)

    def __post_init__(self) -> None:
        if not re.fullmatch(NAME, self.name):
            raise ConfigError("A name is letters, digits, '_', '.' and '-'. Put prose in 'says'.")
        if not self.metric and self.kind != "runs":
            raise ConfigError("'metric' is missing. Add it.")
        require_keys_of_kind(self, _KEYS_BY_KIND)
        require_one_of("reduce", self.reduce, ("each", "median", "mean", "geomean", "min", "max"))
        if self.kind == "ratio" and self.of == self.to and self.to_metric in (None, self.metric):
            raise ConfigError("A ratio needs two sides: give 'of' and 'to', or 'to_metric'.")
        if self.kind == "order" and len(self.through) < 2:
            raise ConfigError("'through' must list two arms or selections at least, in order.")
        if self.by is not None and (self.by <= 0 or self.by == 1):
            raise ConfigError("'by' is a factor: above 1 for a rise, and below it for a drop.")
        if self.min_points is not None and self.min_points < 1:
            raise ConfigError("min_points must be 1 or more.")
        if self.min_share is not None and not 0 < self.min_share <= 1:
            raise ConfigError("min_share must be above 0, and 1 at most. Write 90% as 0.9.")
        if self.direction:
            require_one_of("direction", self.direction, ("rises", "falls"))
        if self.kind != "trend" and self.bounds[0] > self.bounds[1]:
            raise ConfigError("'above' is greater than 'below', so nothing could hold. Swap them.")
        if self.relative_to and self.reduce != "each":
            raise ConfigError("relative_to gives each point its own bounds. Remove 'reduce'.")
        if self.or_datasheet is not None and self.relative_to != ATLAS:
            raise ConfigError(f"or_datasheet goes with 'relative_to: {ATLAS}'.")
        if bool(self.across) != (self.relative_to == OTHERS):
            raise ConfigError(f"'across' and 'relative_to: {OTHERS}' go together. Give both.")

    @property
    def bounds(self) -> tuple[float, float]:
        """The range in which the claim holds, both ends included."""
        if self.kind == "runs":
            return 0, 0
        if self.kind in ("order", "plateau"):
            margin = _margin(self.within or 0.0, 1)
            low = -math.inf if self.direction == "falls" else 1 - margin
            return low, math.inf if self.direction == "rises" else 1 + margin
        has_limits = self.above is not None or self.below is not None
        if self.near is not None and self.within is not None and not has_limits:
            margin = _margin(self.within, self.near)
            return self.near - margin, self.near + margin
        if not has_limits or self.near is not None or self.within is not None:
            raise ConfigError("Give 'near' with 'within', or else 'above', 'below' or both.")
        return (
            -math.inf if self.above is None else self.above,
            math.inf if self.below is None else self.below,
        )

    @property
    def selections(self) -> list[dict[str, Any]]:
        if self.kind == "ratio":
            return [self.where | self.of, self.where | self.to]
        return [self.where | one for one in self.through] or [self.where]

    @property
    def bounded(self) -> str | None:
        """The metric or key in whose unit the bounds are. None if they are plain factors."""
        if self.kind == "step":
            return self.x
        return self.metric if self.kind == "value" and not self.relative_to else None

    def in_unit(self, own_unit: str) -> "Claim":
        """Converts its numbers to the unit of the `bounded` metric, such as ms."""
        one = unit_quantity(own_unit)
        if not (self.bounded and self.converted and one.unit == self.unit):
            return self
        numbers: dict[str, Any] = {key: one.count_in(getattr(self, key)) for key in self.converted}
        return replace(self, unit=own_unit, converted=[], **numbers)

    def why_unit_is_wrong(self, own_unit: str) -> str | None:
        """`own_unit` is the unit of the `bounded` metric or key."""
        allowed = (own_unit,) if self.bounded else (SHARE, FACTOR)
        if self.in_unit(own_unit).unit in (None, *allowed):
            return None
        typed, own = ("%" if unit == SHARE else unit for unit in (self.unit, own_unit))
        if not self.bounded:
            return f"Its bounds are in {typed}, and must be factors, such as 1.5 or 90%."
        has = f"is in {own}" if own else "has no unit"
        return f"Its bounds are in {typed}, but {self.bounded} {has}. Correct the unit."


def as_selection(typed: Any) -> Any:
    """A selection may be typed as an arm's name, or as KEY=VALUE."""
    if not isinstance(typed, str):
        return typed
    key, has_value, value = typed.partition("=")
    return {key.strip(): Unquoted(value.strip())} if has_value else {"arm": str(typed)}


def _in_metric_units(typed: dict[str, Any]) -> dict[str, Any]:
    """Converts the numbers that were typed with a unit, and notes that unit."""
    keys = [*_BOUNDS.split(), "published", "or_datasheet", "min_share", "by"]
    found = {key: quantity for key in keys if (quantity := parse_quantity(str(typed.get(key))))}
    if "within" in found and found["within"].unit == SHARE:  # a share of `near`, in any unit
        del found["within"]
    units = sorted({found[key].unit for key in _BOUNDS.split() if key in found})
    if len(units) > 1:
        raise ConfigError(f"Its bounds are in both {' and '.join(units)}. Use one kind of unit.")
    fitting = {"published": units, "or_datasheet": [SHARE], "min_share": [SHARE], "by": [FACTOR]}
    numbers = {key: one.value for key, one in found.items() if one.unit in fitting.get(key, units)}
    converted = [key for key in numbers if key in (*_BOUNDS.split(), "published")]
    return numbers | ({"unit": units[0], "converted": converted} if units else {})


def _margin(within: float | str, near: float) -> float:
    if isinstance(within, float) and within >= 0:
        return within
    if (share := parse_percent(str(within))) is not None:
        return abs(near) * share
    raise ConfigError(
        f"within is '{within}'. Write a share such as 5%, or a distance of 0 or more."
    )


def selects(selection: Selection, *settings: Mapping[str, Any]) -> bool:
    """Whether a point is selected. It may have two sets of settings: as planned, and as run."""
    return all(
        any(key in known and known[key] in values for known in settings)
        for key, values in selection.items()
    )


def may_select(selection: Selection, planned: Iterable[Mapping[str, Any]]) -> bool:
    """Whether any planned point is selected, or may be once its null and auto keys are resolved."""

    def may_have(settings: Mapping[str, Any], key: str) -> bool:
        return key in settings and (settings[key] in selection[key] or _is_open(settings, key))

    return any(all(may_have(settings, key) for key in selection) for settings in planned)


def _is_open(settings: Mapping[str, Any], key: str) -> bool:
    """Whether the key's value leaves the choice to the workload or the policy."""
    if key.startswith("shape."):
        return settings[key] is None and key != "shape.size"
    return settings[key] in (None, "auto") and key in _open_keys()


@cache
def _open_keys() -> set[str]:
    kinds = [*built_in_workloads().items(), *POLICY_SPECS.items()]
    return {f"{b.split('/')[0]}.{k}" for b, kind in kinds for k in keys_with(kind, "open", True)}


def selection_text(selection: Selection) -> str:
    parts = (f"{key}={','.join(map(value_text, values))}" for key, values in selection.items())
    return " ".join(parts) or "every point"


def canonical_values(key: str, values: list[Any], arms: Collection[str] = ()) -> list[Any]:
    """Converts an axis's values to their form in a point's config."""
    if key == "shape.bytes":
        return [value and parse_bytes(str(value)) for value in values]
    if key != "arm":
        return values
    for name in map(str, values):
        if name not in arms:
            known = f"The arms are {', '.join(arms)}." if arms else "The study has none."
            raise ConfigError(f"There is no arm '{name}'.{did_you_mean(name, arms)} {known}")
    return list(map(str, values))
