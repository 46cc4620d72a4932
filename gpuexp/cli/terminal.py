"""The console that every command prints to."""

import os
import sys

from rich.console import Console

_WIDE_ENOUGH = 10_000


def make_console(stderr: bool = False) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    if hasattr(stream, "reconfigure"):  # a locale without µ or ± must not cost the table
        stream.reconfigure(errors="replace")
    # Users' text stays text, and a pipe or a file has no width to wrap at.
    width = None if stream.isatty() or "COLUMNS" in os.environ else _WIDE_ENOUGH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)
