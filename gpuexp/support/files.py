"""Reads JSON, and writes files atomically: however the writing ends, a file is whole or absent."""

import csv
import errno
import hashlib
import io
import json
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec

from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.support.credentials import redact_tree

_LIST_FILE = ".gpuexp_files.json"


class SharedParts:
    """An object_hook for json that saves memory by sharing equal strings and nested dicts.

    Several records may then hold the same dict, so copy one before changing it.
    """

    def __init__(self) -> None:
        self._seen: dict[str, Any] = {}

    def __call__(self, fields: dict[str, Any]) -> dict[str, Any]:
        return {sys.intern(name): self._shared(value) for name, value in fields.items()}

    def _shared(self, value: Any) -> Any:
        if isinstance(value, str):
            return sys.intern(value)
        # These keys mark a record's config, metrics, method and environment, which never repeat.
        if not isinstance(value, dict) or value.keys() & {"workload", "time_s", "phases", "ended"}:
            return value
        return self._seen.setdefault(repr(value), value)  # unlike ==, repr tells 1 from true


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


def write_own_files(
    folder: Path,
    contents: Mapping[str, str | bytes],
    outdated: Collection[str] = (),
    is_own: Callable[[Path], bool] = lambda _: False,
) -> None:
    """Writes files into a folder that may hold a user's, and replaces or removes only gpuexp's.

    A hidden list has the hash of each file that gpuexp wrote, so an edited one counts as the
    user's. If one of those would be replaced, it raises FileExistsError before writing anything.

    `contents` is by path within the folder. Earlier files that match a pattern in `outdated` are
    removed. `is_own` accepts further files that may be replaced.
    """
    new, listed = {name: as_bytes(text) for name, text in contents.items()}, own_files(folder)
    stale = {str(path.relative_to(folder)) for pattern in outdated for path in folder.glob(pattern)}
    now = {name: _hash(folder / name) for name in {*new, *stale & {*listed}}}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in new.items()}
    for name in new:
        is_as_written = now[name] in (None, hashes[name], *listed.get(name, ()))
        if not (is_as_written or is_own(folder / name)):
            raise FileExistsError(
                f"{folder / name} is not as gpuexp wrote it, and would be lost. Move it away"
            )
    removed = [name for name in now if name not in new and now[name] in listed[name]]
    # List both the old and the new hash, so that the list stays right if writing is interrupted.
    listed |= {name: sorted({hashes[name], now[name] or hashes[name]}) for name in new}
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / _LIST_FILE, json.dumps(listed, indent=2), durable=False)
    for name, data in new.items():
        (folder / name).parent.mkdir(exist_ok=True)
        write_atomically(folder / name, data)
    for name in removed:
        (folder / name).unlink()


def own_files(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _LIST_FILE).read_bytes(), type=dict[str, list[str]])
    return {}


def _hash(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
