"""Chooses the sweeps of a folder that make its history, and says why any other is left out."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from gpuexp.analysis.derived import with_derived
from gpuexp.analysis.points import derived_of, pooled_points
from gpuexp.analysis.tuned import Tuned
from gpuexp.errors import ConfigError
from gpuexp.results.folder.locating import (
    PLAN_FILE,
    created_at,
    is_later,
    locate_sweep,
    planless_sweeps,
    sweep_paths,
)
from gpuexp.results.folder.sweep import RESULT_FILE, DamagedPoint, FinishedPoint, SweepFolder
from gpuexp.results.record import Record
from gpuexp.support.suggest import did_you_mean

# A year, and then perhaps a month, a day, an hour, a minute and a second.
_DATE = re.compile(r"\d{4}([-/.]\d\d?){0,2}([ T_]\d\d?([-:]\d\d?){0,2})?")


@dataclass(frozen=True)
class Skipped:
    sweep: Path
    # A whole sentence.
    problem: str
    # No whole sweep came after it, and so the latest results are unknown.
    is_latest: bool = False


@dataclass(frozen=True)
class WholeSweep:
    path: Path
    folder: SweepFolder
    # Of a tuned sweep, only the fresh processes of its winners.
    points: list[FinishedPoint]
    # The keys in which a tuned sweep's winners may differ from night to night.
    searched_keys: list[str]


def whole_sweeps(folder: Path, since: str | None, skipped: list[Skipped]) -> Iterator[WholeSweep]:
    """Oldest first. By the end, `skipped` holds the others."""
    paths, last_whole, unsettled = _sweeps_in(folder), None, list[Skipped]()
    originals: dict[tuple[str, str], Path] = {}
    for path in paths[_place_of(since, paths, folder) if since else 0 :]:
        try:
            sweep = SweepFolder.open(path, saves_memory=False)
            stamp = str(sweep.plan["id"]), str(sweep.plan["created"])
            if stamp in originals:
                skipped.append(Skipped(path, f"It is a copy of {originals[stamp].name}."))
                continue
            whole = _whole(path, sweep)
        except ConfigError as error:
            unsettled.append(Skipped(path, str(error)))
            continue
        yield whole
        skipped += unsettled
        originals[stamp], last_whole, unsettled = path, path, []
    for path in planless_sweeps(folder):
        is_latest = last_whole is None or is_later(path, last_whole)
        if is_latest or not since:
            skipped.append(Skipped(path, f"It has no {PLAN_FILE}.", is_latest))
    skipped += (replace(one, is_latest=True) for one in unsettled)


def _sweeps_in(folder: Path) -> list[Path]:
    if (folder / PLAN_FILE).is_file():
        raise ConfigError(
            f"{folder} is one sweep, and a history needs many. Name the folder that holds them: "
            f"{folder.absolute().parent}"
        )
    if not (paths := sweep_paths(folder)):
        problem = "holds no sweep" if folder.exists() else "does not exist"
        raise ConfigError(f"{folder} {problem}. Name the output_dir of your sweeps.")
    return paths


def _place_of(since: str, paths: list[Path], folder: Path) -> int:
    """`since` is a sweep's folder or name, or a date on the clock of the machine that measured."""
    names = [path.name for path in paths]
    for path in (folder / since, Path(since).expanduser()):
        if (path / PLAN_FILE).is_file() and (name := locate_sweep(path).name) in names:
            return names.index(name)
    if start := _date(since.strip()):
        for place, path in enumerate(paths):
            if created_at(path).replace(tzinfo=None) >= start:
                return place
        raise ConfigError(f"--since {since}: {folder} has no sweep from that date on.")
    raise ConfigError(
        f"--since {since}: {folder} has no such sweep, and that is no date."
        f"{did_you_mean(since, names)} Name a sweep, or a date such as 2026-12-01."
    )


def _date(text: str) -> datetime | None:
    if _DATE.fullmatch(text):
        numbers = [int(number) for number in re.findall(r"\d+", text)]
        year, month, day, hour, minute, second = numbers + [1, 1, 0, 0, 0][len(numbers) - 1 :]
        with suppress(ValueError):  # such as a 13th month
            return datetime(year, month, day, hour, minute, second)
    return None


def _whole(path: Path, sweep: SweepFolder) -> WholeSweep:
    points, derived = [], derived_of(sweep)
    for point in sweep.read_points(saves_memory=False):
        if isinstance(point, DamagedPoint):
            raise ConfigError(point.problem)
        record = point.record
        if record.status == "ok" and not (record.metrics["time_s"] > 0 and has_device(record)):
            raise ConfigError(f"{point.folder / RESULT_FILE} lacks its time or its device.")
        points.append(with_derived(point, derived))
    if len(points) < (planned := len(sweep.plan["points"])):
        raise ConfigError(f"It is unfinished, with {len(points)} of {planned} measurements.")
    if not (tuned := Tuned.of(sweep)):
        return WholeSweep(path, sweep, points, [])
    if not tuned.has_every_winner:
        raise ConfigError("Its search lacks a winner.")
    winners = [done for one in tuned.winners_among(pooled_points(sweep)) for done in one.finished]
    return WholeSweep(path, sweep, winners, tuned.searched_keys)


def has_device(record: Record) -> bool:
    device = record.environment.get("device")
    return isinstance(device, dict) and isinstance(device.get("name"), str)
