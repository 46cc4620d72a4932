"""A sweep's folder, from which everything else can be rebuilt: its plan, records and samples."""

import csv
import itertools
import math
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self, cast

import msgspec

from gpuexp.errors import ConfigError, located
from gpuexp.results.folder.locating import PLAN_FILE, give_name, locate_sweep, require_free_name
from gpuexp.results.metrics.registry import METRICS
from gpuexp.results.migrations import migrated_plan
from gpuexp.results.record import RAW_TABLES, RawData, Reading, Record
from gpuexp.results.stored import (
    FORMAT,
    Finding,
    Option,
    Settings,
    StoredPlan,
    StoredPoint,
    SweepSettings,
)
from gpuexp.support.credentials import redact, redact_tree
from gpuexp.support.files import SharedParts, atomic_file, json_line, read_json, write_csv

RESULT_FILE = "result.json"
STARTED_FILE = "started.json"
SAMPLES_FILE = "samples.csv"
READINGS_FILE = "readings.csv"
LOG_FILE = "output.log"
TABLE_FILE = "results.csv"
CLAIMS_FILE = "claims.json"
# For a tuned sweep: the candidates of its search, and the winner.
CHOICES_FILE = "choices.json"
BEST_FILE = "best.json"
REPORT_FILE = "report.html"
FIGURES_DIR, TABLES_DIR = "figures", "tables"
# What is made from a sweep's records.
OUTPUTS = (TABLE_FILE, CLAIMS_FILE, BEST_FILE, REPORT_FILE, FIGURES_DIR, TABLES_DIR)
URI_VARIABLE = "MLFLOW_TRACKING_URI"


def write_raw_data(point_dir: Path, raw: RawData) -> None:
    for name in RAW_TABLES:
        if rows := getattr(raw, name):
            values = (list(vars(row).values()) for row in rows)
            write_csv(point_dir / f"{name}.csv", itertools.chain([list(vars(rows[0]))], values))
    if raw.steps:
        from gpuexp.results.folder.sample_file import write_step_log  # which imports this module

        write_step_log(point_dir, raw.steps)


def read_readings(point_dir: Path) -> list[Reading]:
    if not (path := point_dir / READINGS_FILE).exists():
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [msgspec.convert(row, Reading, strict=False) for row in csv.DictReader(file)]
    except (ValueError, csv.Error, msgspec.ValidationError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from error


@dataclass(frozen=True)
class FinishedPoint:
    folder: Path
    swept: Settings
    record: Record


@dataclass(frozen=True)
class DamagedPoint:
    folder: Path
    # A message that names the file.
    problem: str


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    plan: StoredPlan
    # Sharing the parts that points have in common saves memory, but makes reading slower.
    saves_memory: bool = True

    @classmethod
    def create(cls, output_dir: Path, name: str, plan: Mapping[str, Any]) -> "SweepFolder":
        now = datetime.now().astimezone()
        stamped = {"format": FORMAT, "id": uuid.uuid4().hex, "created": now.isoformat(), **plan}
        if given_name := plan["settings"]["sweep_name"]:
            require_free_name(output_dir, given_name)
        try:
            path = _new_folder(output_dir, f"{now:%Y-%m-%d_%H-%M-%S}_{given_name or name}")
            try:
                _write_plan(path / PLAN_FILE, stamped)
                if given_name:
                    give_name(path, given_name)
            except OSError:
                shutil.rmtree(path)
                raise
        except OSError as error:
            problem = f"Cannot write to {output_dir}: {error.strerror or error}."
            raise ConfigError(f"{problem} Choose another output_dir.") from error
        return cls.open(path)

    @classmethod
    def open(cls, path: Path, saves_memory: bool = True) -> Self:
        """Given a folder of sweeps, it opens the latest."""
        path = locate_sweep(path)
        plan = read_json(path / PLAN_FILE, SharedParts() if saves_memory else None)
        return cls(path.absolute(), _as_plan(plan, path / PLAN_FILE), saves_memory)

    @property
    def settings(self) -> SweepSettings:
        return self.plan["settings"]

    @property
    def tracking(self) -> Option:
        return self.settings["tracking"]

    @property
    def given_name(self) -> str | None:
        return self.settings["sweep_name"]

    def write_choices(self, points: list[StoredPoint]) -> None:
        _write_plan(self.path / CHOICES_FILE, {"format": FORMAT, "points": points})

    def read_choices(self) -> list[StoredPoint]:
        path = self.path / CHOICES_FILE
        head = {name: value for name, value in self.plan.items() if name != "format"}
        return _as_plan(head | read_json(path, SharedParts()), path)["points"]

    def add_points(self, points: list[StoredPoint]) -> None:
        self.plan["points"].extend(redact_tree(points))
        _write_plan(self.path / PLAN_FILE, self.plan)

    def outdate_report(self) -> None:
        """Removes the report, so that `sync` writes it again even if this process is killed."""
        (self.path / REPORT_FILE).unlink(missing_ok=True)

    def finished(self) -> Iterator[FinishedPoint]:
        """In the order of the sweep's axes, with the repeats of a point together.

        A point whose record is damaged counts as one that has not run.
        """
        return (point for point in self.read_points() if isinstance(point, FinishedPoint))

    def read_points(self) -> Iterator[FinishedPoint | DamagedPoint]:
        points, parts = self.plan["points"], SharedParts() if self.saves_memory else None
        for point in sorted(points, key=lambda point: (point["index"], point["repeat"])):
            folder = self.path / point["folder"]
            if not (folder / RESULT_FILE).exists():
                continue
            try:
                record = read_finished_record(folder / RESULT_FILE, parts)
            except DamagedRecordError as error:
                yield DamagedPoint(folder, str(error))
            else:
                yield FinishedPoint(folder, point["swept"], record)


def _write_plan(path: Path, plan: Mapping[str, Any]) -> None:
    """Writes one line for each point, so that a large plan is never in memory as one string."""
    head = (f"  {json_line(k)}: {json_line(v)},\n" for k, v in plan.items() if k != "points")
    with atomic_file(path) as file:
        file.write(f'{{\n{"".join(head)}  "points": ['.encode())
        for number, point in enumerate(plan["points"]):
            file.write(f"{',' * (number > 0)}\n    {json_line(point)}".encode())
        file.write(b"\n  ]\n}\n")


def _as_plan(data: dict[str, Any], path: Path) -> StoredPlan:
    with suppress(AttributeError, LookupError, TypeError), located(f"Cannot read {path}"):
        plan = migrated_plan(data)
        points, settings = plan["points"], plan["settings"]
        if (
            plan.keys() >= StoredPlan.__required_keys__
            and settings.keys() >= SweepSettings.__required_keys__
            and all(point.keys() >= StoredPoint.__required_keys__ for point in points)
            and all(_is_plain_name(point["folder"]) for point in points)
            and points
        ):
            return cast(StoredPlan, plan)
    raise ConfigError(f"Cannot read {path}: gpuexp did not write it.")


def _is_plain_name(name: object) -> bool:
    """`resume` empties a point's folder, which must therefore lie within the sweep's."""
    return isinstance(name, str) and "/" not in name and name not in ("", ".", "..")


def _new_folder(parent: Path, name: str) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        path = parent / (name if attempt == 1 else f"{name}_{attempt}")
        with suppress(FileExistsError):
            path.mkdir()
            break
    return path


class DamagedRecordError(ConfigError):
    """The file is not a complete record. A record of a newer format does not count as damaged."""


class _Option(msgspec.Struct):
    name: str | None


class _Config(msgspec.Struct):
    workload: _Option
    shape: _Option
    dtype: _Option
    policy: _Option
    repeats: int | str


class _Essentials(msgspec.Struct):
    """The fields that every reader of a record relies on."""

    point: str
    config: _Config
    repeat: int
    status: str
    error: str | None
    # A plugin may have stored anything under a name of its own.
    metrics: dict[str, object]
    unavailable: dict[str, object]
    findings: list[Finding]
    method: dict[str, object]
    environment: dict[str, object]


def read_record(path: Path, parts: SharedParts | None = None) -> Record:
    """`path` may also be the record of a point that has only started."""
    try:
        data = read_json(path, parts)
    except ConfigError as error:
        raise DamagedRecordError(str(error)) from error
    try:
        record = Record.from_dict(data)
        msgspec.convert(data, _Essentials)
    except ConfigError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError) as error:
        problem = f"it is not a gpuexp record ({error})"
        raise DamagedRecordError(f"Cannot read {path}: {problem}.") from error
    return record


def read_finished_record(path: Path, parts: SharedParts | None = None) -> Record:
    record, cannot = read_record(path, parts), f"Cannot read {path}"
    try:
        for moment in (record.environment["started"], record.environment["ended"]):
            datetime.fromisoformat(moment)
    except (KeyError, TypeError, ValueError) as error:
        raise DamagedRecordError(f"{cannot}: it does not say when its point ran.") from error
    if record.status == "ok" and "time_s" not in record.metrics:
        raise DamagedRecordError(f"{cannot}: its status is ok, but it has no time.")
    for name, value in record.metrics.items():
        if name in METRICS and not (isinstance(value, int | float) and math.isfinite(value)):
            raise DamagedRecordError(f"{cannot}: its {name} is not a number.")
    return record


def local_store(tracking: Option) -> str | None:
    """The stored URI, if it is a plain SQLite file.

    A folder may be someone else's, and a server gets the user's token, so no stored host is used.
    """
    uri = str(tracking.get("uri"))
    return uri if re.fullmatch(r"sqlite:///[^?*$]+", uri) else None


def unused_store_notes(sweep: SweepFolder) -> list[str]:
    """A notice if the sweep was logged to a server that the user has not named again."""
    stored, named = sweep.tracking.get("uri"), os.environ.get(URI_VARIABLE)
    if not stored or named or local_store(sweep.tracking):
        return []
    return [
        f"{sweep.path.name} names the store {redact(str(stored))}, and a folder's server is never "
        f"contacted. This goes to the mlflow.db beside it. To use that server, set {URI_VARIABLE}."
    ]
