"""The console that every command prints to, and its tables."""

import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Literal

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.segment import Segment
from rich.table import Table
from rich.text import Text

from gpuexp.support.words import without_controls

if TYPE_CHECKING:
    from gpuexp.reporting.cells import Table as TextTable

_WIDE_ENOUGH = 10_000
# For a table that goes to a pipe or a file.
_USUAL_WIDTH = 100
# With less room beside its labels, a table would be cut into too many parts.
_LEAST_ROOM = 30
_Cells = dict[str, list[str]]


class _PlainTextConsole(Console):
    """Whatever it prints may come from a user's code or from someone else's folder."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            is_plain = segment.control or segment.text.isprintable()
            yield segment if is_plain else segment._replace(text=without_controls(segment.text))


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):  # a locale without µ or ± must not cost the table
        stream.reconfigure(errors="replace")
    # Users' text stays text, and a pipe or a file has no width to wrap at.
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDE_ENOUGH
    return _PlainTextConsole(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_markdown(text: str) -> None:
    """In UTF-8 whatever the locale, since it goes to a file or a web page."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    print(without_controls(text))


def print_columns(console: Console, labels: _Cells, numbers: _Cells, trailing: _Cells) -> None:
    """Numbers that do not fit on a line continue in a further table, under the same labels."""
    room, parts = line_width(console) - width_of(labels), [_Cells()]
    for heading, cells in numbers.items():
        is_full = parts[-1] and width_of(parts[-1] | {heading: cells}) > room
        if is_full and room >= _LEAST_ROOM:
            parts.append({})
        parts[-1][heading] = cells
    console.print(_table(console, labels, parts[0], trailing), crop=False)
    for part in parts[1:]:
        console.print()
        console.print(_table(console, labels, part, {}), crop=False)


def line_width(console: Console) -> int:
    return _USUAL_WIDTH if console.width == _WIDE_ENOUGH else console.width


def width_of(columns: _Cells) -> int:
    """With the gap after each."""
    return sum(max(map(cell_len, [heading, *cells])) + 2 for heading, cells in columns.items())


def _table(console: Console, labels: _Cells, metrics: _Cells, trailing: _Cells) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    sections: list[tuple[_Cells, Literal["left", "right"]]]
    sections = [(labels, "left"), (metrics, "right"), (trailing, "left")]
    for cells, justify in sections:
        for heading in cells:
            table.add_column(Text(heading), justify=justify, no_wrap=True)
    for row in zip(*(column for cells, _ in sections for column in cells.values()), strict=True):
        table.add_row(*map(Text, row))
    # A narrow terminal may wrap the lines, but no digit is cut off.
    table.width = Measurement.get(
        console, console.options.update_width(_WIDE_ENOUGH), table
    ).maximum
    return table


def print_table(console: Console, table: "TextTable") -> None:
    console.print()
    print_columns(console, table.labels, table.numbers, table.trailing)
    if table.caption:
        console.print(table.caption)
