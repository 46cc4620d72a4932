"""One attempt to run a point: clearing its folder, and describing an end that left no record."""

import itertools
import re
import signal
import sysconfig
from pathlib import Path

from gpuexp.errors import DiskFullError
from gpuexp.results.folder.sweep import LOG_FILE, RESULT_FILE, STARTED_FILE
from gpuexp.results.record import DISK_FULL, RAW_TABLES, Record
from gpuexp.results.tables import EXPLAIN_TABLES
from gpuexp.support.files import needing_room, write_atomically

_EARLIER = "earlier_"
# What a run of a point writes, including temporary files. Any other file may be the user's.
_OF_AN_ATTEMPT = (
    *(RESULT_FILE, STARTED_FILE, LOG_FILE),
    *(f"{table}.csv" for table in (*RAW_TABLES, *EXPLAIN_TABLES)),
    *("nccl.rank*.log", "trace/rank*.json", "trace/operators.json.gz", ".*.*.[0-9]*"),
)
_ROOM_FOR_A_RECORD_BYTES = 2**16
# A frame as faulthandler writes it. A traceback differs: a comma follows the line number.
_FRAME = re.compile(r'^  File "(.*)", line (\d+) in (.*)$', re.MULTILINE)
_STACKS_BYTES = 2**18
_PACKAGE_DIR = str(Path(__file__).parents[2])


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
        if failed.status == DISK_FULL:
            raise DiskFullError(failed.error)
        write_atomically(point_dir / "room", bytes(_ROOM_FOR_A_RECORD_BYTES))
    except DiskFullError as error:
        clear(point_dir)
        raise DiskFullError(f"The disk has no room for the results in {point_dir}") from error
    (point_dir / "room").unlink()


def describe_end(exit_code: int, oom_killer_ran: bool) -> tuple[str, str]:
    """The status and the error of a process that left no record."""
    if exit_code == -signal.SIGKILL and oom_killer_ran:
        return "oom", "The host ran out of memory, and its kernel killed the process."
    if exit_code >= 0:
        return "failed", f"The process exited with code {exit_code} and no result. See {LOG_FILE}."
    names = {member.value: member.name for member in signal.Signals}
    cause = f"{names.get(-exit_code, -exit_code)} ({signal.strsignal(-exit_code)})"
    return "failed", f"The process was killed by signal {cause}. See {LOG_FILE}."


def describe_timeout(timeout_s: float, folder: Path | None = None) -> tuple[str, str]:
    """Returns the status and the error. Given the point's folder, it says where the point hung."""
    place = folder and _where_it_was(folder / LOG_FILE)
    stack = f", in {place}. Its stack is in {LOG_FILE}" if place else ""
    return "timeout", f"Killed after {timeout_s:g} s{stack}. If it needs longer, raise timeout_s."


def _where_it_was(log: Path) -> str | None:
    """The innermost frame of the user's code in the log's last stacks, or else of any code."""
    if not log.is_file():
        return None
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _STACKS_BYTES))
        frames = _FRAME.findall(file.read().decode(errors="replace"))
    libraries = (*map(sysconfig.get_path, ("stdlib", "purelib")), _PACKAGE_DIR, "<")
    own = (f for f in frames if not (f[0].startswith(libraries) or "site-packages" in f[0]))
    path, line, function = next(own, frames[0] if frames else ("", "", ""))
    return f"{function} at {Path(path).name}:{line}" if path else None
