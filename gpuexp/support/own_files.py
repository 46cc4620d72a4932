"""Writes into a folder that may hold a user's files, and replaces or removes only gpuexp's own.

A hidden file in the folder lists what gpuexp wrote there, with a hash of each, so a file that the
user has edited since counts as theirs.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from gpuexp.support.files import as_bytes, write_atomically

_LIST_FILE = ".gpuexp_files.json"


def has_list_of_files(folder: Path) -> bool:
    return bool(_read_list(folder))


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
    new, listed = {name: as_bytes(text) for name, text in contents.items()}, _read_list(folder)
    stale = {str(path.relative_to(folder)) for pattern in outdated for path in folder.glob(pattern)}
    now = {name: _hash(folder / name) for name in {*new, *stale & {*listed}}}
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in new.items()}
    for name in new:
        if now[name] not in (None, hashes[name], *listed.get(name, ())) and not is_own(
            folder / name
        ):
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


def _read_list(folder: Path) -> dict[str, list[str]]:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _LIST_FILE).read_bytes(), type=dict[str, list[str]])
    return {}


def _hash(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
