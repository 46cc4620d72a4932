"""The description of a metric, which is all that tables, figures, claims and `compare` use."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from functools import partial
from statistics import fmean, geometric_mean
from typing import Any, Literal, get_args

from gpuexp.support.units import format_bytes, format_joules, format_seconds, significant

# A value in one of these units is written with the prefix that suits it, as in "3.07 ms".
_PREFIXED: dict[str, Callable[[float, int], str]] = {
    "s": format_seconds,
    "J": format_joules,
    "B": lambda value, _: format_bytes(value),
}
# A value from 0 to 1, which is written as a percentage.
SHARE = "share"
_FORMAT = re.compile(r",?(\.\d{1,2})?[efg%]")
# The unit that the end of a name stands for. The first that fits counts.
_UNITS = {"gb_s": "GB/s", "_s": "s", "tflops": "TFLOP/s", "bytes": "B", "_w": "W", "_mhz": "MHz"}


@dataclass(frozen=True)
class Metric:
    """One number of a record: its name, its unit, and how it is shown, compared and pooled."""

    name: str
    meaning: str = ""
    _: KW_ONLY
    # "s", "J" and "B" get prefixes, and "share" shows as a percentage. Any other follows the value.
    unit: str = ""
    better: Literal[None, "higher", "lower"] = None
    # On a figure's axis, and above a table's column. Both default to the name.
    title: str = ""
    heading: str = ""
    # A table's cells: a format such as ".1f", or else this many significant digits.
    format: str = ""
    digits: int = 3
    # When tables show it: "always", "never", "paced", or codes of findings separated by spaces.
    shown: str = "always"
    # It is a count or a setting, with no measurement error.
    exact: bool = False
    # The metric that holds half the width of this one's 95% interval, as a share of it.
    interval_from: str = ""
    # How the values of several processes become one. "geometric" needs positive values, and
    # otherwise means "mean".
    repeats: Literal["geometric", "mean", "min", "max"] = "geometric"
    # How the values of a point's several GPUs become one.
    across_gpus: Literal["first", "sum", "max"] = "first"
    # A table shows the greatest value of any repeat, since a mean would hide it.
    shows_worst: bool = False

    def __post_init__(self) -> None:
        for field in fields(Metric):
            key, value = field.name, getattr(self, field.name)
            if field.type is str and not isinstance(value, str):
                raise ValueError(f"The metric {self.name}: {key} must be text.")
            if (choices := get_args(field.type)) and value not in choices:
                raise ValueError(
                    f"The metric {self.name} has {key}={value!r}. "
                    f"It must be one of {', '.join(map(repr, choices))}."
                )
        if self.format and not _FORMAT.fullmatch(self.format):
            raise ValueError(
                f"The metric {self.name} has format={self.format!r}. "
                "Write it as '.1f', ',.0f', '.2e' or '.1%'."
            )
        if self.digits not in range(1, 18):
            raise ValueError(f"The metric {self.name} needs digits from 1 to 17.")

    @property
    def label(self) -> str:
        return self.title or self.name

    @property
    def fixed_unit(self) -> str:
        """The unit, if it is written the same for every value, so that an axis can carry it."""
        return "" if self.unit in (*_PREFIXED, SHARE) else self.unit

    def text(self, value: float, digits: int = 3, with_unit: bool = True) -> str:
        """Without `with_unit`, the fixed unit is left out."""
        if self.unit == SHARE:
            return f"{significant(100 * value, digits)}%"
        if self.unit in _PREFIXED and value:
            sign = "-" if value < 0 else ""
            return sign + _PREFIXED[self.unit](abs(value), digits)
        if value and not 1e-3 <= abs(value) < (1e9 if self.unit else 1e6):
            number = f"{value:.{digits - 1}e}"
        elif value == int(value) and (self.exact or not self.unit):
            number = f"{value:.0f}"
        else:
            number = significant(value, digits)
        return f"{number} {self.fixed_unit}".strip() if with_unit else number

    def cell(self, value: float) -> str:
        """As a table shows it: with its unit, unless the heading has that."""
        with_unit = f" {self.unit} " not in re.sub(r"[(),]", " ", f" {self.heading} ")
        if not self.format:
            return self.text(value, self.digits, with_unit)
        number = format(value, self.format)
        return f"{number} {self.unit}".strip() if with_unit and self.unit != SHARE else number

    def pooled(self, values: Sequence[float]) -> float:
        """One value for those of several processes."""
        if self.repeats in ("min", "max") or min(values) == max(values):
            return min(values) if self.repeats == "min" else max(values)
        is_geometric = self.repeats == "geometric" and min(values) > 0
        return geometric_mean(values) if is_geometric else fmean(values)

    def as_stored(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = {field: getattr(self, field.name) for field in fields(Metric)[1:]}
        return {field.name: value for field, value in values.items() if value != field.default}

    @classmethod
    def from_stored(cls, name: str, stored: Mapping[str, Any]) -> "Metric":
        """Fields that a later release has added are left out."""
        known = {field.name for field in fields(Metric)[1:]}
        return cls(name, **{key: value for key, value in stored.items() if key in known})


def built_in(name: str, meaning: str, heading: str = "", title: str = "", **more: Any) -> Metric:
    """Its name gives its unit. Without a heading, it has no column in printed tables."""
    more.setdefault("unit", next((unit for end, unit in _UNITS.items() if name.endswith(end)), ""))
    more.setdefault("shown", "always" if heading else "never")
    return Metric(name, meaning, title=title, heading=heading, **more)


cost = partial(built_in, better="lower")
share = partial(built_in, unit=SHARE)
exact = partial(built_in, exact=True)
# Work per second, or a share of a peak rate. It has the same interval as time_s.
rate = partial(built_in, better="higher", interval_from="time_ci")
share_of_peak = partial(rate, unit=SHARE, format=".1%")


def half_width(name: str, of: str, **more: Any) -> Metric:
    return share(name, f"Half the width of the 95% interval of {of}, as a share of it", **more)


def name_of(metric: Metric | str) -> str:
    return metric.name if isinstance(metric, Metric) else metric
