"""One rank of a point, in a process that the supervisor forked for it."""

import os
import platform
import signal
import time
import traceback
from pathlib import Path
from typing import NoReturn

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda import nccl
from gpuexp.hardware.cuda.device import visible_gpus
from gpuexp.hardware.cuda.stores import Store
from gpuexp.hardware.host import system
from gpuexp.measuring.measurement import conclude, record_measurement
from gpuexp.measuring.placing.throwaway import in_child
from gpuexp.measuring.point import finish, place, resting_builder, status_of
from gpuexp.measuring.ranks.group import RankGroup, allow_sharing, choose_interfaces, set_variables
from gpuexp.measuring.ranks.meeting import Meeting, post_failure
from gpuexp.measuring.ranks.pooling import RankResult, amounts_of, of_all_ranks, pool_ranks
from gpuexp.planning.ranks import Seat
from gpuexp.results.folder.sweep import STARTED_FILE
from gpuexp.results.record import Record
from gpuexp.support.files import write_json
from gpuexp.support.processes import die_with_parent
from gpuexp.workloads.specs.lookup import ranks_of
from gpuexp.workloads.specs.spec import Ranks

_DONE_KEY = "done"
# A rank that dies makes the others fail. Its supervisor gets this long to name it first.
_YIELD_S = 0.5


def run_rank(record: Record, folder: Path, seat: Seat, meeting: Meeting) -> NoReturn:
    die_with_parent()
    store = meeting.open()
    try:
        _measure(record, folder, seat, meeting, store)
    except BaseException as error:
        status, text = status_of(_explained(error, record))
        if status != "unsupported":
            time.sleep(_YIELD_S)
            traceback.print_exc()
            text = f"Rank {seat.rank}: {text}"
        post_failure(store, (status, text))
        while True:  # leaving would make the others fail too
            signal.pause()
    os._exit(0)


def _measure(record: Record, folder: Path, seat: Seat, meeting: Meeting, store: Store) -> None:
    placement = record.config["placement"]
    ranks, started_s = _ranks(record), time.monotonic()
    device = place(record, placement | {"device": _device_name(placement["device"], seat)}, seat)
    if seat.rank == 0:
        write_json(folder / STARTED_FILE, record.as_stored(), durable=False)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    nccl_log = folder / f"nccl.rank{seat.rank}.log"
    choose_interfaces(ranks.variables, meeting, store, seat)
    set_variables(ranks.variables, device.type == "cuda", nccl_log)
    group = RankGroup(seat, store, meeting, record.environment["device"])
    allow_sharing(group, ranks.share_gpu)
    build = resting_builder(record, device, started_s, group)
    step, raw = record_measurement(record, device, build, folder, group)
    record.environment["variables"] |= ranks.variables
    transports = nccl.transports(system.read_text(nccl_log))
    host, amounts = platform.node(), amounts_of(record, step)
    result = RankResult(record, raw.times_s, host, transports, group.lined_up_share, amounts)
    results = group.collect(result)
    if meeting.path is None:
        _bring_files_home(folder, group)
    if seat.rank == 0:
        raw = pool_ranks(record, raw, results, group.backend)
        conclude(record, of_all_ranks(step, results))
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


def _device_name(asked: str, seat: Seat) -> str:
    """A host's ranks take its GPUs in turn, from placement.device on."""
    gpus = in_child(visible_gpus, asked)
    return f"cuda:{gpus[seat.local_rank % len(gpus)]}" if gpus else "cpu"


def _explained(error: BaseException, record: Record) -> BaseException:
    chosen = _ranks(record).variables
    if chosen and (cause := nccl.refusal(str(error))):
        settings = " ".join(f"{name}={value}" for name, value in chosen.items())
        return UnsupportedError(f"NCCL cannot run this with {settings}: {cause}")
    return error
