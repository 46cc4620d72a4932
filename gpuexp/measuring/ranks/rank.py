"""One rank of a point, in a process that the supervisor forked for it."""

import os
import signal
import time
import traceback
from functools import partial
from pathlib import Path
from typing import NoReturn

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda import nccl
from gpuexp.hardware.cuda.device import visible_gpus
from gpuexp.hardware.cuda.stores import Store
from gpuexp.measuring.measurement import measure_step
from gpuexp.measuring.placing.throwaway import in_child
from gpuexp.measuring.point import build_step, finish, place, rest, status_of
from gpuexp.measuring.ranks.group import RankGroup, allow_sharing, choose_interfaces, set_variables
from gpuexp.measuring.ranks.meeting import Meeting, post_failure
from gpuexp.planning.ranks import RankPosition
from gpuexp.results.folder.sweep import STARTED_FILE
from gpuexp.results.record import Record
from gpuexp.support.files import write_json
from gpuexp.support.processes import die_with_parent
from gpuexp.workloads.lookup import ranks_of
from gpuexp.workloads.spec import Ranks

_DONE_KEY = "done"
# A rank that dies makes the others fail. Its supervisor gets this long to name it first.
_YIELD_S = 0.5


def run_rank(record: Record, folder: Path, position: RankPosition, meeting: Meeting) -> NoReturn:
    die_with_parent()
    store = meeting.open()
    try:
        _measure(record, folder, position, meeting, store)
    except BaseException as error:
        status, text = status_of(_explained(error, record))
        if status != "unsupported":
            time.sleep(_YIELD_S)
            traceback.print_exc()
            text = f"Rank {position.rank}: {text}"
        post_failure(store, (status, text))
        while True:  # leaving would make the others fail too
            signal.pause()
    os._exit(0)


def _measure(
    record: Record, folder: Path, position: RankPosition, meeting: Meeting, store: Store
) -> None:
    placement = record.config["placement"]
    ranks, started_s = _ranks(record), time.monotonic()
    device = place(
        record, placement | {"device": _device_name(placement["device"], position)}, position
    )
    if position.rank == 0:
        write_json(folder / STARTED_FILE, record.as_stored(), durable=False)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    choose_interfaces(ranks.variables, meeting, store, position)
    set_variables(ranks.variables, device.type == "cuda", nccl.log_path(folder, position.rank))
    group = RankGroup(position, store, meeting, record.environment["device"])
    allow_sharing(group, ranks.share_gpu)
    build = partial(build_step, record.config, device, group)
    raw = measure_step(
        record, device, build, folder, group, partial(rest, record, device, started_s)
    )
    if meeting.path is None:
        _bring_files_home(folder, group)
    if position.rank == 0:
        finish(record, folder, raw)
        store.set(_DONE_KEY, "")
    store.wait([_DONE_KEY])


def _ranks(record: Record) -> Ranks:
    return ranks_of(record.config) or Ranks()


def _bring_files_home(folder: Path, group: RankGroup) -> None:
    """Under torchrun, only rank 0's folder is kept."""
    paths = folder.rglob(f"*rank{group.rank}.*") if group.rank else ()
    for files in group.collect({path.relative_to(folder): path.read_bytes() for path in paths}):
        for name, content in files.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def _device_name(asked: str, position: RankPosition) -> str:
    """A host's ranks take its GPUs in turn, from placement.device on."""
    gpus = in_child(visible_gpus, asked)
    return f"cuda:{gpus[position.local_rank % len(gpus)]}" if gpus else "cpu"


def _explained(error: BaseException, record: Record) -> BaseException:
    chosen = _ranks(record).variables
    if chosen and (cause := nccl.refusal(str(error))):
        settings = " ".join(f"{name}={value}" for name, value in chosen.items())
        return UnsupportedError(f"NCCL cannot run this with {settings}: {cause}")
    return error
