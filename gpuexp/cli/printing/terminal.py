"""Renders blocks in the terminal."""

import os
import sys
import textwrap
from collections.abc import Iterable, Iterator

from rich import box
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.measure import Measurement
from rich.segment import Segment
from rich.table import Table as RichTable
from rich.text import Text

from gpuexp.reporting.blocks import Block, Cells, Items, Line, Table, first_few
from gpuexp.support.words import without_controls

_UNLIMITED_WIDTH = 10_000
# For a table that goes to a pipe or a file.
_USUAL_WIDTH = 100
# With less room beside its labels, a table would be cut into too many parts.
_LEAST_ROOM = 30
# A column of text is not wrapped to less than this.
_LEAST_TEXT_WIDTH = 24
_GAP, _MAX_ITEMS = 2, 50


class _PlainTextConsole(Console):
    """Removes control characters, since the text may come from someone else's code or folder."""

    def render(
        self, renderable: RenderableType, options: ConsoleOptions | None = None
    ) -> Iterator[Segment]:
        for segment in super().render(renderable, options):
            is_plain = segment.control or segment.text.isprintable()
            yield segment if is_plain else segment._replace(text=without_controls(segment.text))


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):  # do not fail in a locale without µ or ±
        stream.reconfigure(errors="replace")
    # Markup in users' text is not interpreted, and sentences are not wrapped in a pipe or a file.
    width = None if stream.isatty() or "COLUMNS" in os.environ else _UNLIMITED_WIDTH
    return _PlainTextConsole(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def print_markdown(text: str) -> None:
    """In UTF-8 whatever the locale, since it goes to a file or a web page."""
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    print(without_controls(text))


def print_blocks(blocks: Iterable[Block], stderr: bool = False) -> None:
    """Prints at most one empty line between blocks, and none after the last."""
    console, gap = make_console(stderr), False
    for block in blocks:
        if block == "" or (isinstance(block, Items) and not block.lines):
            gap |= block == ""
            continue
        has_title = isinstance(block, Table) and block.is_detail
        if gap or has_title or (isinstance(block, Items) and block.title):
            console.print()
        gap = False
        if isinstance(block, Table):
            _print_table(console, block)
        elif isinstance(block, Items):
            _print_line(console, Line(block.title))
            for line in first_few(block.lines, _MAX_ITEMS):
                _print_line(console, Line(line, block.style), "  " if block.title else "")
        else:
            _print_line(console, Line(block, "") if isinstance(block, str) else block)


def _print_line(console: Console, line: Line, indent: str = "") -> None:
    if whole := line.text + line.rest:
        text = Text(textwrap.indent(_wrapped(whole, console.width - len(indent)), indent))
        text.stylize(line.style, 0, len(line.text) if line.rest else None)
        console.print(text, soft_wrap=True)


def _wrapped(text: str, width: int, indent: str = "") -> str:
    """Breaks lines only at spaces, so that a path can still be copied."""
    wrapper = textwrap.TextWrapper(max(width, 1), subsequent_indent=indent)
    wrapper.replace_whitespace = wrapper.break_long_words = wrapper.break_on_hyphens = False
    return "\n".join(map(wrapper.fill, text.split("\n")))


def _print_table(console: Console, table: Table) -> None:
    """Long text is wrapped. Numbers that still do not fit continue in a further table below."""
    labels, trailing = dict(table.labels), dict(table.trailing)
    width = line_width(console) + _GAP  # the last column has no gap after it
    texts = [(part, heading) for part in (labels, trailing) for heading in part]
    # Up to half of the line is kept for numbers. The widest text gives way first.
    for part, heading in sorted(texts, key=lambda text: -width_of({"": text[0][text[1]]})):
        needed = width_of(labels) + min(width_of(table.numbers), width // 2) + width_of(trailing)
        if needed > width:
            most = max(width_of({"": part[heading]}) - _GAP - (needed - width), _LEAST_TEXT_WIDTH)
            part[heading] = [_wrapped(cell, most, indent="  ") for cell in part[heading]]
    room, parts = width - width_of(labels), [Cells()]
    for heading, cells in table.numbers.items():
        used = width_of(parts[-1] | {heading: cells}) + (0 if parts[1:] else width_of(trailing))
        if parts[-1] and used > room >= _LEAST_ROOM:
            parts.append({})
        parts[-1][heading] = cells
    _print_line(console, Line(table.title if table.is_detail else ""))
    console.print(_rich_table(console, labels, parts[0], trailing), crop=False)
    for numbers in parts[1:]:
        console.print()
        console.print(_rich_table(console, labels, numbers, {}), crop=False)
    _print_line(console, Line(table.caption, ""))


def line_width(console: Console) -> int:
    return _USUAL_WIDTH if console.width == _UNLIMITED_WIDTH else console.width


def width_of(columns: Cells) -> int:
    """With the gap after each column."""
    texts = ("\n".join([heading, *cells]) for heading, cells in columns.items())
    return sum(max(map(cell_len, text.split("\n"))) + _GAP for text in texts)


def _rich_table(console: Console, labels: Cells, numbers: Cells, trailing: Cells) -> RichTable:
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for part in (labels, numbers, trailing):
        for heading in part:
            table.add_column(heading, justify="right" if part is numbers else "left", no_wrap=True)
    for row in zip(*labels.values(), *numbers.values(), *trailing.values(), strict=True):
        table.add_row(*map(Text, row))
    # A narrow terminal may wrap the lines, but no digit is cut off.
    unlimited = console.options.update_width(_UNLIMITED_WIDTH)
    table.width = Measurement.get(console, unlimited, table).maximum
    return table
