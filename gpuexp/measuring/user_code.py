"""Hashes the user's modules as a point imports them, and notices an edit within a sweep."""

import fcntl
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.results.folder.record_file import read_finished_record
from gpuexp.results.folder.sweep import RESULT_FILE
from gpuexp.results.record import Record
from gpuexp.results.stored import Config, components_of
from gpuexp.support.components import TARGET_KEY
from gpuexp.support.files import write_json
from gpuexp.workloads.lookup import functions_of

CODE_FILE = "code.json"
_DIGITS = 12


class _ImportWatcher:
    """An import hook, since a file that is hashed afterwards may have been edited meanwhile."""

    def __init__(self) -> None:
        self.hashes: dict[str, str] = {}
        # Packages that a config names count as the user's, even if they are installed.
        self.named_packages: set[str] = set()
        installed = (*site.getsitepackages(), site.getusersitepackages())
        self._libraries = tuple(f"{path}/" for path in (sysconfig.get_path("stdlib"), *installed))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        for finder in sys.meta_path:
            find = getattr(finder, "find_spec", None)
            if finder is not self and find and (spec := find(name, path, target)):
                return self._noted(spec)
        return None

    def _noted(self, spec: ModuleSpec) -> ModuleSpec:
        package = spec.name.partition(".")[0]
        if not (spec.has_location and spec.origin) or package == "gpuexp":
            return spec
        is_library = spec.origin.startswith(self._libraries) or "/site-packages/" in spec.origin
        if package in self.named_packages or not is_library:
            # OSError means that the module is in an archive.
            with suppress(OSError), open(spec.origin, "rb") as file:
                self.hashes[spec.name] = hashlib.file_digest(file, "sha256").hexdigest()[:_DIGITS]
        return spec


_WATCHER = _ImportWatcher()


def watch_imports(config: Config) -> None:
    _WATCHER.named_packages.update(_named_packages(config))
    if _WATCHER not in sys.meta_path:
        sys.meta_path.insert(0, _WATCHER)


def _named_packages(config: Config) -> Iterator[str]:
    names = [option.get(TARGET_KEY) for option in components_of(config).values()]
    names += functions_of(config["workload"]).values()
    for name in filter(None, names):
        yield str(name).replace(":", ".").partition(".")[0]


def add_code_hashes(record: Record, sweep_folder: Path | None, of_files: Mapping[str, str]) -> None:
    """The sweep keeps the first hash of each module, so that any later point can compare."""
    hashes = {name: digest for name, digest in _WATCHER.hashes.items() if name in sys.modules}
    hashes |= of_files
    if not hashes or sweep_folder is None:
        return
    record.environment["code"] = dict(sorted(hashes.items()))
    path = sweep_folder / CODE_FILE
    first = _first_hashes(path)
    if hashes.keys() - first.keys():
        # The filelock package would leave an audit hook, which slows a shared process's steps.
        with (sweep_folder / f".{CODE_FILE}.lock").open("a") as lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            write_json(path, first := hashes | _first_hashes(path))
    if edited := {name: first[name] for name in sorted(hashes) if first[name] != hashes[name]}:
        record.method["code_before"] = edited


def _first_hashes(path: Path) -> dict[str, str]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, str])
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.DecodeError):
        write_json(path, hashes := _first_hashes_in_records(path.parent))
        return hashes


def _first_hashes_in_records(sweep_folder: Path) -> dict[str, str]:
    environments = []
    for path in sweep_folder.glob(f"*/{RESULT_FILE}"):
        with suppress(ConfigError):
            environments.append(read_finished_record(path).environment)
    latest_first = sorted(environments, key=lambda one: one["ended"], reverse=True)
    return {name: digest for one in latest_first for name, digest in one.get("code", {}).items()}
