"""Writes files atomically: however the writing ends, a file is whole or absent."""

import csv
import errno
import io
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.support.credentials import redact_tree
from gpuexp.support.shared_parts import SharedParts


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    with atomic_file(path, durable) as file:
        file.write(as_bytes(content))


def as_bytes(content: str | bytes) -> bytes:
    return content.encode(errors="backslashreplace") if isinstance(content, str) else content


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """Yields a temporary file that replaces `path` if the block ends without an error.

    With `durable`, it is flushed to the disk first, so that it survives a power loss.
    """
    temporary = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with needing_room(path), temporary.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    """Raises DiskFullError if the block fails because the disk or the quota is full."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not isinstance(error, DiskFullError):
            raise DiskFullError(f"The disk has no room for {path} ({error.strerror})") from error
        raise


def write_json(path: Path, data: object, durable: bool = True) -> None:
    write_atomically(path, json_text(data), durable)


def json_text(data: object) -> str:
    text = json_line(data)
    with suppress(msgspec.DecodeError):  # a path that is not UTF-8 then goes without indentation
        text = msgspec.json.format(text, indent=2)  # json's own indentation is five times slower
    return text + "\n"


def json_line(data: object) -> str:
    return json.dumps(redact_tree(data), allow_nan=False)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_atomically(path, text.getvalue())


def read_json(path: Path, parts: SharedParts | None = None) -> dict[str, Any]:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"), object_hook=parts)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    if not isinstance(data, dict):
        raise ConfigError(f"Cannot read {path}: gpuexp did not write it.")
    return data
