"""How a point begins and ends, which is the same for a lone process and for a rank."""

import argparse
import random
import sys
import time
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy
import torch

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.device import select_device
from gpuexp.hardware.cuda.device_memory import wait_for_earlier_process
from gpuexp.hardware.cuda.global_state import set_flags
from gpuexp.hardware.host.locality import Placement
from gpuexp.measuring.environment import now
from gpuexp.measuring.measurement import describe_process
from gpuexp.measuring.placing.binding import bind_process
from gpuexp.planning.ranks import RankPosition
from gpuexp.results.folder.rows import write_tables
from gpuexp.results.folder.sweep import LOG_FILE, RESULT_FILE, write_raw_data
from gpuexp.results.record import RawData, Record
from gpuexp.results.stored import Config
from gpuexp.support.components import build_component
from gpuexp.support.credentials import redact
from gpuexp.support.files import write_json
from gpuexp.support.words import gist, reason_lines, without_controls, without_cuda_advice
from gpuexp.workloads.base import Context, Group
from gpuexp.workloads.unfinished import UnfinishedWorkError

_OUT_OF_MEMORY_TEXTS = (
    "CUDA error: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "DefaultCPUAllocator: ",
    "Storage size calculation overflowed",
    "std::bad_alloc",
)
_MAX_ERROR_LENGTH = 1000


def place(
    record: Record, placement: Placement, position: RankPosition | None = None
) -> torch.device:
    """Binds this process, chooses its device, and notes both in the record."""
    record.method["placement"] = {"asked": bind_process(placement, position)}
    device = select_device(placement["device"])
    describe_process(record, device)
    return device


def rest(record: Record, device: torch.device, started_s: float) -> None:
    """Between the set-up and the first call: idles for what is left of rest_s."""
    if not record.method.get("process", {}).get("points_before"):
        wait_for_earlier_process(device, started_s)
    time.sleep(max(0.0, started_s + (record.config["rest_s"] or 0) - time.monotonic()))


def build_step(config: Config, device: torch.device, group: Group | None = None) -> Any:
    """A Step, or what the workload's driver makes one of."""
    _seed_generators((config["seed"] + (group.rank if group else 0)) % 2**32)
    set_flags(config["precision"])
    return build_component(config["workload"]).build(context_of(config, device, group))


def context_of(config: Config, device: torch.device, group: Group | None = None) -> Context:
    return Context(
        device,
        dtype=getattr(torch, config["dtype"]["storage"]),
        dtype_name=config["dtype"]["name"],
        inputs=build_component(config["inputs"]),
        requested_shape=config["shape"],
        group=group,
        seed=config["seed"],
    )


def _seed_generators(seed: int) -> None:
    random.seed(seed)
    numpy.random.seed(seed)
    # For a GPU that has not started, torch saves the stack, and reads each source file on it.
    limit, sys.tracebacklimit = getattr(sys, "tracebacklimit", None), 0
    try:
        torch.manual_seed(seed)
    finally:
        sys.tracebacklimit = limit


def finish(record: Record, folder: Path, raw: RawData | None = None) -> None:
    if raw:
        write_raw_data(folder, raw)
        write_tables(folder, record)
    record.environment["ended"] = now()
    write_json(folder / RESULT_FILE, record.as_stored())


def status_of(error: BaseException) -> tuple[str, str]:
    """The record's status and error for a point that this exception ended."""
    text = _abridged(_error_text(error).strip())
    if isinstance(error, UnsupportedError):
        return "unsupported", text
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in text for sign in _OUT_OF_MEMORY_TEXTS
    ):
        return "oom", text or "The host ran out of memory."
    if isinstance(error, WrongResultError):
        return "failed", f"Wrong result. {text}"
    if isinstance(error, UnfinishedWorkError | UserCodeError):
        return "failed", text + _root_cause(error, text)
    if isinstance(error, SystemExit) and _is_raised_in(error, argparse):
        return "failed", (
            f"SystemExit: {text}. Your code's argparse wants arguments, and a point has no command "
            f"line. Give them defaults, or pass them through workload.args. See {LOG_FILE}."
        )
    return "failed", f"{type(error).__name__}: {text}{_root_cause(error, text)}"


def _error_text(error: BaseException) -> str:
    return without_controls(redact(str(error)))


def _abridged(text: str) -> str:
    """A compiler's reason may stand anywhere in a long text, and most often at its end."""
    if len(text) <= _MAX_ERROR_LENGTH:
        return text
    start, end = text[: _MAX_ERROR_LENGTH // 3], text[-_MAX_ERROR_LENGTH // 3 :]
    reasons = [line for line in reason_lines(text) if line not in start and line not in end]
    return "\n".join([f"{start} …", *reasons, f"… {end}"])


def _root_cause(error: BaseException, text: str) -> str:
    """A line on the exception that this one was raised from, unless its text has that."""
    root, seen = error, {id(error)}
    while root.__cause__ and id(root.__cause__) not in seen:
        root = root.__cause__
        seen.add(id(root))
    cause = gist(without_cuda_advice(_error_text(root)))[:_MAX_ERROR_LENGTH]
    is_quoted = all(part in text for part in cause.split(" … "))
    return "" if root is error or is_quoted else f"\nFrom {type(root).__name__}: {cause}"


def _is_raised_in(error: BaseException, module: ModuleType) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return bool(frames) and frames[-1].filename == module.__file__
