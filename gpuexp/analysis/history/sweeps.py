"""Selects the complete sweeps of a folder, and says why each of the others is skipped."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.errors import ConfigError
from gpuexp.results.folder import locating
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import RESULT_FILE
from gpuexp.results.record import Record
from gpuexp.support.words import did_you_mean

# A year, optionally followed by month, day, hour, minute and second.
_DATE = re.compile(r"\d{4}([-/.]\d\d?){0,2}([ T_]\d\d?([-:]\d\d?){0,2})?")


@dataclass(frozen=True)
class Skipped:
    sweep: Path
    # A whole sentence.
    problem: str
    # No complete sweep came after it, so the latest results are unknown.
    is_latest: bool = False


def complete_sweeps(
    folder: Path, since: str | None, skipped: list[Skipped]
) -> Iterator[LoadedSweep]:
    """Yields them oldest first, and appends the others to `skipped`."""
    if (folder / PLAN_FILE).is_file():
        raise ConfigError(
            f"{folder} is one sweep, and a history needs many. Name the folder that holds them: "
            f"{folder.absolute().parent}"
        )
    if not (paths := locating.sweep_paths(folder)):
        problem = "holds no sweep" if folder.exists() else "does not exist"
        raise ConfigError(f"{folder} {problem}. Name the output_dir of your sweeps.")
    last_complete, unreadable = None, list[Skipped]()
    originals: dict[tuple[str, str], Path] = {}
    for path in paths[_index_of(since, paths, folder) if since else 0 :]:
        try:
            sweep = LoadedSweep.open(path, saves_memory=False)
            stamp = str(sweep.plan["id"]), str(sweep.plan["created"])
            if stamp in originals:
                skipped.append(Skipped(path, f"It is a copy of {originals[stamp].name}."))
                continue
            _require_complete(sweep)
        except ConfigError as error:
            unreadable.append(Skipped(path, str(error)))
            continue
        yield sweep
        skipped += unreadable
        originals[stamp], last_complete, unreadable = path, path, []
    for path in locating.planless_sweeps(folder):
        is_latest = last_complete is None or locating.is_later(path, last_complete)
        if is_latest or not since:
            skipped.append(Skipped(path, f"It has no {PLAN_FILE}.", is_latest))
    skipped += (replace(one, is_latest=True) for one in unreadable)


def _index_of(since: str, paths: list[Path], folder: Path) -> int:
    """`since` is a sweep's folder or name, or a date in the measuring machine's local time."""
    names = [path.name for path in paths]
    for path in (folder / since, Path(since).expanduser()):
        if (path / PLAN_FILE).is_file() and (name := locating.locate_sweep(path).name) in names:
            return names.index(name)
    if start := _date(since.strip()):
        for index, path in enumerate(paths):
            if locating.created_at(path).replace(tzinfo=None) >= start:
                return index
        raise ConfigError(f"--since {since}: {folder} has no sweep from that date on.")
    raise ConfigError(
        f"--since {since}: {folder} has no such sweep, and it is not a date."
        f"{did_you_mean(since, names)} Name a sweep, or a date such as 2026-12-01."
    )


def _date(text: str) -> datetime | None:
    if _DATE.fullmatch(text):
        numbers = [int(number) for number in re.findall(r"\d+", text)]
        year, month, day, hour, minute, second = numbers + [1, 1, 0, 0, 0][len(numbers) - 1 :]
        with suppress(ValueError):  # such as a 13th month
            return datetime(year, month, day, hour, minute, second)
    return None


def _require_complete(sweep: LoadedSweep) -> None:
    if problem := sweep.why_incomplete:
        raise ConfigError(problem)
    for point in sweep.finished_points:
        record = point.record
        if record.status == "ok" and not (record.metrics["time_s"] > 0 and has_device(record)):
            raise ConfigError(f"{point.folder / RESULT_FILE} lacks its time or its device.")


def has_device(record: Record) -> bool:
    device = record.environment.get("device")
    return isinstance(device, dict) and isinstance(device.get("name"), str)
