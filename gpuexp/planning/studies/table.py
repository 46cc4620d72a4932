"""A table as a study asks for it, laid out as its source's."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuexp.errors import ConfigError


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
