"""Read-only access to an Nsight Systems export, whose tables and columns vary by release."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from gpuexp.errors import ConfigError

SQLITE_MAGIC = b"SQLite format 3\0"


class Export:
    """Table and column names are pasted into SQL, so they must never come from the file."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        stored = "SELECT name FROM sqlite_master WHERE type = 'table'"  # a view could run forever
        self.tables = {name for (name,) in connection.execute(stored)}
        # Strings are looked up one at a time, since their table also holds the user's environment.
        self.string = cache(self._string)

    def rows(
        self, table: str, required: str, optional: str = "", where: str = "1"
    ) -> Iterator[Any]:
        """Selects columns, given as space-separated names.

        A missing table has no rows, and a missing optional column is None.
        """
        if table not in self.tables:
            return iter(())
        present = {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}
        if missing := [name for name in required.split() if name not in present]:
            raise ConfigError(f"its table {table} has no column '{missing[0]}'. Export it again.")
        names = [f'"{n}"' if n in present else "NULL" for n in f"{required} {optional}".split()]
        return self._connection.execute(f"SELECT {', '.join(names)} FROM {table} WHERE {where}")

    def _string(self, key: object) -> str:
        if isinstance(key, str) or "StringIds" not in self.tables:
            return key if isinstance(key, str) else ""
        row = self._connection.execute("SELECT value FROM StringIds WHERE id = ?", [key]).fetchone()
        return str(row[0]) if row else ""


@contextmanager
def open_export(path: Path) -> Iterator[Export]:
    # SQLite notices that a file is truncated only if a query reaches a missing page.
    with path.open("rb") as file:
        page_bytes, pages = struct.unpack(">16xH10xI", file.read(32).ljust(32, b"\xff"))
    if path.stat().st_size < pages * (65536 if page_bytes == 1 else page_bytes):
        raise ConfigError("the database is truncated. Copy or export it again.")
    try:
        # With immutable=1, SQLite creates no lock, journal or index file next to the export.
        uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            yield Export(connection)
    except sqlite3.Error as error:
        raise ConfigError(f"the database is damaged ({error}). Export it again.") from error
