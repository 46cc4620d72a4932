"""One point, in the fresh process that the fork server made for it."""

import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuexp.config.ranks import has_ranks
from gpuexp.errors import UnsupportedError
from gpuexp.results.folder import RESULT_FILE, STARTED_FILE, read_record, write_json
from gpuexp.results.record import Record
from gpuexp.runner.measurement import measure_step
from gpuexp.runner.point import build_step, finish, place, resting_builder, status_of

__all__ = ["build_step", "run_point", "status_of"]


def run_point(job: dict[str, Any]) -> None:
    record, folder = Record.from_dict(job["record"]), Path(job["folder"])
    sys.path[:] = dict.fromkeys([*job["import_folders"], *sys.path])
    try:
        (_run_ranks if has_ranks(record.config) else _run_alone)(record, folder)
    except BaseException as error:  # a step that calls sys.exit has failed too
        record.status, record.error = status_of(error)
        record.metrics, record.findings = {}, []
        if record.status != "unsupported":
            traceback.print_exc()
        finish(record, folder)


def _run_alone(record: Record, folder: Path) -> None:
    started_s = time.monotonic()
    device = place(record, record.config["placement"])
    # If this process is killed, the runner can still say on what.
    write_json(folder / STARTED_FILE, record.to_dict())
    build = resting_builder(record, device, started_s)
    finish(record, folder, measure_step(record, device, build, folder))


def _run_ranks(record: Record, folder: Path) -> None:
    """Rank 0 writes the record if all goes well."""
    if not torch.distributed.is_available():
        raise UnsupportedError("This build of torch has no torch.distributed.")
    from gpuexp.runner.ranks.rank import run_rank
    from gpuexp.runner.ranks.supervisor import supervise

    failure = supervise(record, folder, partial(run_rank, record, folder))
    if (folder / RESULT_FILE).exists():
        return
    if (folder / STARTED_FILE).exists():
        record = read_record(folder / STARTED_FILE)
    # Without a failure, this is one of torchrun's other processes, whose folder is thrown away.
    record.status, record.error = failure or ("ok", None)
    finish(record, folder)
