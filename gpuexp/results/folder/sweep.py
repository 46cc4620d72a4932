"""A sweep's folder, from which everything else can be rebuilt."""

import csv
import itertools
import shutil
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, TypeGuard, TypeVar

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.results.folder.locating import PLAN_FILE, give_name, locate_sweep, require_free_name
from gpuexp.results.folder.record_file import DamagedRecordError, read_finished_record
from gpuexp.results.record import FORMAT, RawData, Reading, Record, Sample
from gpuexp.results.stored import Option, PlanContent, Settings, StoredPlan, StoredPoint
from gpuexp.support.credentials import redact_tree
from gpuexp.support.files import atomic_file, json_line, read_json, write_csv
from gpuexp.support.shared_parts import SharedParts

RESULT_FILE = "result.json"
STARTED_FILE = "started.json"
SAMPLES_FILE = "samples.csv"
RANK_SAMPLES_FILE = "rank_samples.csv"
REFERENCE_SAMPLES_FILE = "reference_samples.csv"
READINGS_FILE = "readings.csv"
LOG_FILE = "output.log"
TABLE_FILE = "results.csv"
CLAIMS_FILE = "claims.json"
# Of a tuned sweep: the points that it chooses from, and its winner.
CHOICES_FILE = "choices.json"
BEST_FILE = "best.json"
REPORT_FILE = "report.html"
FIGURES_DIR, TABLES_DIR = "figures", "tables"
_PLAN_KEYS = {"id", "created", "overrides", "swept_keys", "import_folders", "points"}
_POINT_KEYS = {"index", "label", "folder", "swept", "config", "repeat", "arm"}
_Row = TypeVar("_Row")


def write_raw_data(point_dir: Path, raw: RawData) -> None:
    tables: dict[str, Sequence[object]] = {
        SAMPLES_FILE: raw.samples,
        READINGS_FILE: raw.readings,
        RANK_SAMPLES_FILE: raw.rank_samples,
        REFERENCE_SAMPLES_FILE: raw.reference_samples,
    }
    for name, rows in tables.items():
        if rows:
            values = (list(vars(row).values()) for row in rows)
            write_csv(point_dir / name, itertools.chain([list(vars(rows[0]))], values))
    if raw.steps:
        from gpuexp.results.folder.sample_file import write_step_log  # which imports this module

        write_step_log(point_dir, raw.steps)


def _read_rows(path: Path, kind: type[_Row]) -> list[_Row]:
    if not path.exists():
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            return [msgspec.convert(row, kind, strict=False) for row in csv.DictReader(file)]
    except (ValueError, csv.Error, msgspec.ValidationError) as error:
        raise ConfigError(f"Cannot read {path}: {error}") from error


def read_samples(point_dir: Path) -> list[Sample]:
    return _read_rows(point_dir / SAMPLES_FILE, Sample)


def read_readings(point_dir: Path) -> list[Reading]:
    return _read_rows(point_dir / READINGS_FILE, Reading)


@dataclass(frozen=True)
class FinishedPoint:
    folder: Path
    swept: Settings
    record: Record


@dataclass(frozen=True)
class DamagedPoint:
    folder: Path
    # It names the file.
    problem: str


@dataclass(frozen=True)
class SweepFolder:
    path: Path
    plan: StoredPlan

    @classmethod
    def create(cls, output_dir: Path, name: str, plan: PlanContent) -> "SweepFolder":
        now = datetime.now().astimezone()
        stamped: StoredPlan = {
            "format": FORMAT,
            "id": uuid.uuid4().hex,
            "created": now.isoformat(),
            **plan,
        }
        if given_name := plan["points"][0]["config"].get("sweep_name"):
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
            cause = error.strerror or error
            raise ConfigError(
                f"Cannot write to {output_dir}: {cause}. Choose another output_dir."
            ) from error
        return cls.open(path)

    @classmethod
    def open(cls, path: Path, saves_memory: bool = True) -> "SweepFolder":
        """A folder of sweeps stands for its latest.

        Sharing the parts that points have in common saves memory, but makes reading slower.
        """
        path = locate_sweep(path)
        plan = read_json(path / PLAN_FILE, SharedParts() if saves_memory else None)
        if not _is_plan(plan):
            raise ConfigError(f"Cannot read {path / PLAN_FILE}: gpuexp did not write it.")
        return cls(path.absolute(), plan)

    @property
    def tracking(self) -> Option:
        return dict(self.plan["points"][0]["config"]["tracking"])

    @property
    def given_name(self) -> str | None:
        return self.plan["points"][0]["config"].get("sweep_name")

    @property
    def config_dirs(self) -> list[str]:
        # A plan without the key has them after the current folder, among its import folders.
        return list(self.plan.get("config_dirs", self.plan["import_folders"][1:]))

    def write_choices(self, points: list[StoredPoint]) -> None:
        _write_plan(self.path / CHOICES_FILE, {"points": points})

    def read_choices(self) -> list[StoredPoint]:
        choices = self.plan | read_json(self.path / CHOICES_FILE, SharedParts())
        if not _is_plan(choices):
            raise ConfigError(f"Cannot read {self.path / CHOICES_FILE}: gpuexp did not write it.")
        return choices["points"]

    def add_points(self, points: list[StoredPoint]) -> None:
        self.plan["points"].extend(redact_tree(points))
        _write_plan(self.path / PLAN_FILE, self.plan)

    def outdate_report(self) -> None:
        """Whatever happens next, `sync` then knows to write it again."""
        (self.path / REPORT_FILE).unlink(missing_ok=True)

    def finished(self) -> Iterator[FinishedPoint]:
        """In the order of the sweep's axes, with the repeats of a point together.

        A point whose record is damaged counts as one that has not run.
        """
        return (point for point in self.read_points() if isinstance(point, FinishedPoint))

    def read_points(self, saves_memory: bool = True) -> Iterator[FinishedPoint | DamagedPoint]:
        points, parts = self.plan["points"], SharedParts() if saves_memory else None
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
    """A line for each point, so that a large plan is never in memory as one text."""
    head = (f"  {json_line(k)}: {json_line(v)},\n" for k, v in plan.items() if k != "points")
    with atomic_file(path) as file:
        file.write(f'{{\n{"".join(head)}  "points": ['.encode())
        for number, point in enumerate(plan["points"]):
            file.write(f"{',' * (number > 0)}\n    {json_line(point)}".encode())
        file.write(b"\n  ]\n}\n")


def _is_plan(data: Mapping[str, Any]) -> TypeGuard[StoredPlan]:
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
