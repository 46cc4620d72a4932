"""What a study shows: its figures, its tables, its derived quantities and its labels."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.labels import short_key
from gpuexp.results.metrics.metric import Metric, unlisted
from gpuexp.studies.sections import require_keys_of_kind

# By kind of figure: the required keys, and the optional ones.
_KEYS_BY_KIND = {
    "bars": ("y", "color"),
    "lines": ("x y", "x_title"),
    "scatter": ("x y", "color marker x_title"),
    "heatmap": ("rows columns y", ""),
    "roofline": ("", "color marker"),
    **dict.fromkeys(("timeline", "samples", "latency", "tail"), ("", "")),
}


@dataclass(frozen=True)
class FigureSpec:
    kind: str
    title: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    x: str | None = None
    y: list[str] = field(default_factory=list)
    color: str | None = None
    marker: str | None = None
    rows: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    x_title: str | None = None

    def __post_init__(self) -> None:
        require_keys_of_kind(self, _KEYS_BY_KIND)
        if self.kind == "heatmap" and len(self.y) > 1:
            raise ConfigError("A heat map shows one metric. Give each a figure of its own.")


@dataclass(frozen=True)
class TableSpec:
    # Config keys, or `arm`. Each of their values gets a row or a column.
    rows: list[str]
    # Metrics.
    values: list[str]
    columns: list[str] = field(default_factory=list)
    title: str | None = None
    where: dict[str, Any] = field(default_factory=dict)
    # The source's figures for the first metric: by a row's value, and then by a column's.
    published: dict[str, Any] = field(default_factory=dict)
    # Adds each row's gain over the row before, and over the first.
    gains: bool = False

    def __post_init__(self) -> None:
        if not (self.rows and self.values):
            raise ConfigError("Give a key under 'rows', and a metric under 'values'.")
        if shared := set(self.rows) & set(self.columns):
            raise ConfigError(f"{shared.pop()} is in both 'rows' and 'columns'. Remove one.")

    def published_at(self, place: Sequence[str]) -> float | str | None:
        """`place` has the value of each key in `rows`, and then in `columns`."""
        figures: Any = self.published
        for text in place:
            figures = figures.get(text) if isinstance(figures, dict) else None
        return figures if isinstance(figures, int | float | str) else None


@dataclass(frozen=True)
class Derived:
    """A quantity that follows from a point's numbers: a product over a product."""

    name: str
    # Each factor is a number, a metric, a numeric key, or an earlier derived quantity.
    multiply: list[float | str]
    divide: list[float | str] = field(default_factory=list)
    unit: str = ""
    title: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z]\w{0,99}", self.name, re.ASCII):
            raise ConfigError("A name is letters, digits and '_'. Put other text in 'title'.")
        if not self.inputs:
            raise ConfigError("It names no metric or key. Put one under 'multiply' or 'divide'.")
        if 0 in self.divide:
            raise ConfigError("It divides by 0. Correct 'divide'.")

    @property
    def inputs(self) -> list[str]:
        return [factor for factor in (*self.multiply, *self.divide) if isinstance(factor, str)]

    @property
    def metric(self) -> Metric:
        # It may suit only some arms, so the study's own tables decide where it shows.
        return unlisted(self.name, unit=self.unit, title=self.title)


# The words that figures and tables show for a KEY or a KEY=VALUE, where an arm is arm=NAME.
Labels = Mapping[str, str]


def key_label(labels: Labels, key: str, keys: Sequence[str]) -> str:
    return labels.get(key) or short_key(key, keys)


def value_label(labels: Labels, key: str, text: str) -> str:
    """A value's label. Unlike in a point's name, it cannot be empty."""
    return labels.get(f"{key}={text}") or text


def require_distinct(labels: Labels, names: Iterable[str]) -> None:
    """Refuses equal labels, which would merge two lines or two columns."""
    first_with: dict[str, str] = {}
    for name in names:
        label = labels.get(name, name.partition("=")[2] or name)
        if (first := first_with.setdefault(label, name)) != name:
            raise ConfigError(f"{first} and {name} would both read '{label}'. Change one.")
