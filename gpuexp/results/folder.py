"""A sweep's folder, from which everything else can be rebuilt."""

import csv
import errno
import io
import itertools
import json
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import msgspec

from gpuexp.credentials import redact_tree
from gpuexp.errors import ConfigError, DiskFullError
from gpuexp.results.record import FORMAT, RawData, Reading, Record, Sample

PLAN_FILE = "plan.json"
RESULT_FILE = "result.json"
STARTED_FILE = "started.json"
SAMPLES_FILE = "samples.csv"
RANK_SAMPLES_FILE = "rank_samples.csv"
READINGS_FILE = "readings.csv"
LOG_FILE = "output.log"
TABLE_FILE = "results.csv"
CLAIMS_FILE = "claims.json"
REPORT_FILE = "report.html"
FIGURES_DIR = "figures"
_PLAN_KEYS = {"id", "created", "overrides", "swept_keys", "import_folders", "points"}
_POINT_KEYS = {"index", "label", "folder", "swept", "config", "repeat", "arm"}


def write_atomically(path: Path, content: str | bytes, durable: bool = True) -> None:
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with atomic_file(path, durable) as file:
        file.write(data)


@contextmanager
def atomic_file(path: Path, durable: bool = True) -> Iterator[IO[bytes]]:
    """`durable` makes it outlast a loss of power."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with needing_room(path), partial.open("wb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def needing_room(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not isinstance(error, DiskFullError):
            raise DiskFullError(f"The disk has no room for {path} ({error.strerror})") from error
        raise


def write_json(path: Path, data: dict[str, Any] | list[Any], durable: bool = True) -> None:
    text = json.dumps(redact_tree(data), allow_nan=False)
    with suppress(msgspec.DecodeError):  # a path that is not UTF-8 then goes without indentation
        text = msgspec.json.format(text, indent=2)  # json's own indentation is five times slower
    write_atomically(path, text + "\n", durable)


def write_csv(path: Path, rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    write_atomically(path, text.getvalue())


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    if not isinstance(data, dict):
        raise ConfigError(f"Cannot read {path}: gpuexp did not write it.")
    return data


def read_record(path: Path) -> Record:
    data = read_json(path)
    try:
        return Record.from_dict(data)
    except ConfigError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    except (KeyError, TypeError) as error:
        raise ConfigError(f"Cannot read {path}: it is not a gpuexp record ({error}).") from error


def write_raw_data(point_dir: Path, raw: RawData) -> None:
    tables: dict[str, Sequence[object]] = {
        SAMPLES_FILE: raw.samples,
        READINGS_FILE: raw.readings,
        RANK_SAMPLES_FILE: raw.rank_samples,
    }
    for name, rows in tables.items():
        if rows:
            values = (list(vars(row).values()) for row in rows)
            write_csv(point_dir / name, itertools.chain([list(vars(rows[0]))], values))
    if raw.steps:
        from gpuexp.results.sample_file import write_step_log  # which imports this module

        write_step_log(point_dir, raw.steps)


def _read_rows(path: Path) -> list[dict[str, str]]:
    if not path.exists():
        return []
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def read_samples(point_dir: Path) -> list[Sample]:
    rows = _read_rows(point_dir / SAMPLES_FILE)
    return [Sample(int(row["block"]), int(row["calls"]), float(row["time_s"])) for row in rows]


def read_readings(point_dir: Path) -> list[Reading]:
    rows = _read_rows(point_dir / READINGS_FILE)
    return [Reading(row["channel"], float(row["time_s"]), float(row["value"])) for row in rows]


@dataclass(frozen=True)
class FinishedPoint:
    folder: Path
    swept: dict[str, Any]
    record: Record


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    plan: dict[str, Any]

    @classmethod
    def create(cls, output_dir: Path, name: str, plan: dict[str, Any]) -> "SweepFolder":
        now = datetime.now().astimezone()
        stamp = {"format": FORMAT, "id": uuid.uuid4().hex, "created": now.isoformat()}
        try:
            path = _new_folder(output_dir, f"{now:%Y-%m-%d_%H-%M-%S}_{name}")
            try:
                write_json(path / PLAN_FILE, stamp | plan)
            except OSError:
                path.rmdir()
                raise
        except OSError as error:
            cause = error.strerror or error
            raise ConfigError(
                f"Cannot write to {output_dir}: {cause}. Choose another output_dir."
            ) from error
        return cls.open(path)

    @classmethod
    def open(cls, path: Path) -> "SweepFolder":
        if not (path / PLAN_FILE).is_file():
            inner = sweep_paths(path)
            hint = f" The latest sweep in it is {inner[-1]}." if inner else ""
            raise ConfigError(f"{path} is not a sweep's folder: it has no {PLAN_FILE}.{hint}")
        plan = read_json(path / PLAN_FILE)
        if not _is_plan(plan):
            raise ConfigError(f"Cannot read {path / PLAN_FILE}: gpuexp did not write it.")
        parts = _SharedParts()
        for point in plan["points"]:
            point["config"] = parts.of(point["config"])
        return cls(path.absolute(), plan)

    @property
    def tracking(self) -> dict[str, Any]:
        return dict(self.plan["points"][0]["config"]["tracking"])

    @property
    def config_dirs(self) -> list[str]:
        # A plan without the key has them after the current folder, among its import folders.
        return list(self.plan.get("config_dirs", self.plan["import_folders"][1:]))

    def finished(self) -> Iterator[FinishedPoint]:
        """In the order of the sweep's axes, with the repeats of a point together."""
        points, parts = self.plan["points"], _SharedParts()
        for point in sorted(points, key=lambda point: (point["index"], point["repeat"])):
            folder = self.path / point["folder"]
            if (folder / RESULT_FILE).exists():
                record = read_record(folder / RESULT_FILE)
                for section in ("config", "metrics", "unavailable", "method", "environment"):
                    setattr(record, section, parts.of(record[section]))
                yield FinishedPoint(folder, point["swept"], record)


class _SharedParts:
    """Most of a point is what the others have too, and is held in memory once."""

    def __init__(self) -> None:
        self._seen: dict[str, Any] = {}

    def of(self, section: Any) -> Any:
        if not isinstance(section, dict):
            return section
        return {sys.intern(name): self._part(value) for name, value in section.items()}

    def _part(self, value: Any) -> Any:
        if not isinstance(value, dict | str):
            return value
        if (text := repr(value)) not in self._seen:  # unlike ==, it tells 1 from true
            self._seen[text] = self.of(value)
        return self._seen[text]


def _is_plan(data: dict[str, Any]) -> bool:
    points = data.get("points")
    return (
        data.keys() >= _PLAN_KEYS
        and isinstance(points, list)
        and bool(points)
        and all(isinstance(point, dict) and point.keys() >= _POINT_KEYS for point in points)
        and all(_is_plain_name(point["folder"]) for point in points)
    )


def _is_plain_name(name: object) -> bool:
    """`resume` empties a point's folder, which must therefore lie within the sweep's."""
    return isinstance(name, str) and "/" not in name and name not in ("", ".", "..")


def sweep_paths(output_dir: Path) -> list[Path]:
    """Oldest first."""
    plans = output_dir.glob(f"*/{PLAN_FILE}")
    return [plan.parent for plan in sorted(plans, key=lambda plan: (plan.stat().st_mtime, plan))]


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    path, attempt = parent / name, 1
    while True:
        try:
            path.mkdir()
        except FileExistsError:
            attempt += 1
            path = parent / f"{name}_{attempt}"
        else:
            return path
