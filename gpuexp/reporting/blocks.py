"""The blocks of an answer: tables, lines and lists. The terminal and the reports render them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from gpuexp.support.units import counted, format_bytes, format_seconds, significant

_Row = TypeVar("_Row")
# A table's columns, by heading.
Cells = dict[str, list[str]]
# For each heading, the function that writes a row's cell, or the key of a number in the row.
Columns = dict[str, str | Callable[[_Row], str]]


@dataclass(frozen=True)
class Table:
    title: str
    labels: Cells
    numbers: Cells
    trailing: Cells = field(default_factory=dict)
    caption: str = ""
    # Markdown folds such a table away under its title.
    is_detail: bool = False

    def head(self, count: int) -> "Table":
        """Its first rows. The caption says how many are left out."""
        parts = (self.labels, self.numbers, self.trailing)
        if not (more := len(next(iter(self.numbers.values()))[count:])):
            return self
        labels, numbers, trailing = ({h: cells[:count] for h, cells in p.items()} for p in parts)
        caption = f"{self.caption} Left out: {counted(more, 'more row')}.".strip()
        return replace(self, labels=labels, numbers=numbers, trailing=trailing, caption=caption)


class Line(NamedTuple):
    """`text` is shown in a style of rich's, and `rest` follows it without one."""

    text: str
    style: str = "bold"
    rest: str = ""


class Items(NamedTuple):
    """A list. If it is empty, its title is left out too."""

    title: str
    lines: Sequence[str]
    style: str = ""


# A string is a plain sentence, and an empty one separates paragraphs.
Block = str | Line | Items | Table


def first_few(lines: Sequence[str], most: int, rest: str = "And {} more.") -> list[str]:
    """`rest` takes the number of lines that are left out."""
    return [*lines[:most], rest.format(len(lines) - most)] if lines[most:] else list(lines)


def printable(text: str) -> str:
    """Replaces control characters, so that text from a file cannot steer the terminal."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def name_text(name: str, most: int = 72) -> str:
    return printable(name if len(name) <= most else f"{name[: most - 1]}…")


def time_text(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return format_seconds(seconds) if seconds else "0 s"


def percent_text(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def cells_of(rows: Iterable[_Row], columns: Columns[_Row]) -> Cells:
    """A column is left out if all of it is unknown."""
    rows = list(rows)
    cells = {heading: [_cell(column, row) for row in rows] for heading, column in columns.items()}
    return {heading: texts for heading, texts in cells.items() if set(texts) - {"-", ""}}


def _cell(column: str | Callable[[Any], str], row: Any) -> str:
    """A number is written in the unit that its key names. One without a unit is a share."""
    if callable(column):
        return column(row)
    if (value := row[column]) is None:
        return "-"
    if column.endswith(("tflops", "gb_s")):
        return "<0.001" if 0 < value < 0.001 else significant(value)
    if column.endswith("_s"):
        return time_text(value)
    if column.endswith("bytes"):
        return format_bytes(value)
    return f"{value:,}" if column in ("count", "launches") else percent_text(value)
