"""skip_after_oom: leaves out the points that need more memory than one which did not fit."""

from collections.abc import Iterable
from pathlib import Path

from gpuexp.measuring.environment import now
from gpuexp.planning.plan import Point
from gpuexp.results.folder import attempts
from gpuexp.results.folder.sweep import RESULT_FILE
from gpuexp.results.record import Record
from gpuexp.results.sizes import is_larger
from gpuexp.support.files import write_json


def skip_if_larger(record: Record, folder: Path, too_large: Iterable[Point]) -> bool:
    """Returns whether it has written the record of a point that is not to run."""
    if not record.config["skip_after_oom"] or (folder / RESULT_FILE).exists():
        return False
    smaller = next((point for point in too_large if is_larger(record.config, point.config)), None)
    if smaller is None:
        return False
    record.status, record.environment["ended"] = "oom", now()
    record.error = f"Skipped by skip_after_oom, since {smaller.label} ran out of memory."
    attempts.clear(folder)
    write_json(folder / RESULT_FILE, record.as_stored())
    return True
