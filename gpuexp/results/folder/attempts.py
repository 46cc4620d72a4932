"""Makes a point's folder ready for another attempt."""

import itertools
from pathlib import Path

from gpuexp.errors import DiskFullError
from gpuexp.results.explained import EXPLAINS_TABLES
from gpuexp.results.folder.sweep import (
    LOG_FILE,
    RANK_SAMPLES_FILE,
    READINGS_FILE,
    REFERENCE_SAMPLES_FILE,
    RESULT_FILE,
    SAMPLES_FILE,
    STARTED_FILE,
)
from gpuexp.results.record import Record
from gpuexp.support.files import needing_room, write_atomically

_EARLIER = "earlier_"
# What a run of a point writes, including temporary files. Any other file may be the user's.
_OF_AN_ATTEMPT = (
    *(RESULT_FILE, STARTED_FILE, LOG_FILE, READINGS_FILE),
    *(SAMPLES_FILE, RANK_SAMPLES_FILE, REFERENCE_SAMPLES_FILE),
    *(f"{table}.csv" for table in EXPLAINS_TABLES),
    *("nccl.rank*.log", "trace/rank*.json", "trace/operators.json.gz", ".*.*.[0-9]*"),
)
_ROOM_FOR_A_RECORD_BYTES = 2**16


def set_aside(point_dir: Path) -> dict[Path, Path]:
    """Renames the record and the log, so that the point counts as missing. Returns the moves."""
    names = (point_dir / f"{_EARLIER}{number}.json" for number in itertools.count(1))
    earlier = next(name for name in names if not name.exists())
    moves = {point_dir / RESULT_FILE: earlier, point_dir / LOG_FILE: earlier.with_suffix(".log")}
    return {old: old.rename(new) for old, new in moves.items() if old.exists()}


def clear(point_dir: Path) -> None:
    """Removes the files of an unfinished attempt, so that they are not taken for new ones."""
    with needing_room(point_dir):
        point_dir.mkdir(exist_ok=True)
    for path in (path for pattern in _OF_AN_ATTEMPT for path in list(point_dir.glob(pattern))):
        path.unlink()


def require_room(point_dir: Path, failed: Record) -> None:
    """If a full disk made the point fail, removes its record, so that `resume` runs it again."""
    try:
        if f"{DiskFullError.__name__}: " in str(failed.error):
            raise DiskFullError(failed.error)
        write_atomically(point_dir / "room", bytes(_ROOM_FOR_A_RECORD_BYTES))
    except DiskFullError as error:
        clear(point_dir)
        raise DiskFullError(f"The disk has no room for the results in {point_dir}") from error
    (point_dir / "room").unlink()
