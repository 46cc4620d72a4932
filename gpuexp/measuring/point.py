"""How a point begins and ends, in a single process or in one of its ranks."""

import argparse
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import DiskFullError, UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.device import select_device
from gpuexp.hardware.cuda.global_state import seed_generators, set_flags
from gpuexp.measuring.environment import now
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.placement import bind_process
from gpuexp.results.folder.rows import write_tables
from gpuexp.results.folder.sweep import LOG_FILE, RESULT_FILE, STARTED_FILE, write_raw_data
from gpuexp.results.record import DISK_FULL, RawData, Record
from gpuexp.results.stored import Config
from gpuexp.support.components import build_component
from gpuexp.support.credentials import redact
from gpuexp.support.files import write_json
from gpuexp.support.torchrun import RankPosition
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
# While the driver clears the previous point's memory: twice what an H100 needs for all of its own.
# Starting CUDA often takes as long.
_AFTER_OTHER_PROCESS_S = 0.4


def place(
    record: Record, folder: Path, device_name: str, position: RankPosition | None = None
) -> torch.device:
    """Binds this process, chooses its device, and notes both in the record."""
    placement = record.config["placement"] | {"device": device_name}
    record.method["placement"] = {"asked": bind_process(placement, position)}
    device = select_device(device_name)
    describe_process(record, device)
    if not (position and position.rank):  # so that a killed point's record still names its device
        write_json(folder / STARTED_FILE, record.as_stored(), durable=False)
    return device


def measure_point(
    record: Record, folder: Path, device: torch.device, started_s: float, group: Group | None = None
) -> RawData:
    def idle_for_rest_s() -> None:
        rest_s = record.config["rest_s"] or 0
        if device.type == "cuda" and not record.method.get("process", {}).get("points_before"):
            rest_s = max(rest_s, _AFTER_OTHER_PROCESS_S)
        time.sleep(max(0.0, started_s + rest_s - time.monotonic()))

    build = partial(build_step, record.config, device, group)
    return measure_step(record, device, build, folder, group, idle_for_rest_s)


def build_step(config: Config, device: torch.device, group: Group | None = None) -> Any:
    """A Step, or whatever the workload's driver turns into one."""
    _seed_all_devices((config["seed"] + (group.rank if group else 0)) % 2**32)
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


def _seed_all_devices(seed: int) -> None:
    seed_generators(seed, torch.device("cpu"))
    # Before CUDA has started, torch saves a traceback here, which reads every source file in it.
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
    if isinstance(error, DiskFullError) or isinstance(error.__cause__, DiskFullError):
        return DISK_FULL, text
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in text for sign in _OUT_OF_MEMORY_TEXTS
    ):
        return "oom", text or "The host ran out of memory."
    if isinstance(error, WrongResultError):
        return "failed", f"Wrong result. {text}"
    if isinstance(error, UnfinishedWorkError | UserCodeError):
        return "failed", text + _root_cause(error, text)
    if isinstance(error, SystemExit) and _is_raised_in_argparse(error):
        return "failed", (
            f"SystemExit: {text}. Your code's argparse wants arguments, and a point has no command "
            f"line. Give them defaults, or pass them through workload.args. See {LOG_FILE}."
        )
    return "failed", f"{type(error).__name__}: {text}{_root_cause(error, text)}"


def _error_text(error: BaseException) -> str:
    return without_controls(redact(str(error)))


def _abridged(text: str) -> str:
    """Keeps the start, the end, and any lines in between that give a compiler's reason."""
    if len(text) <= _MAX_ERROR_LENGTH:
        return text
    start, end = text[: _MAX_ERROR_LENGTH // 3], text[-_MAX_ERROR_LENGTH // 3 :]
    reasons = [line for line in reason_lines(text) if line not in start and line not in end]
    return "\n".join([f"{start} …", *reasons, f"… {end}"])


def _root_cause(error: BaseException, text: str) -> str:
    """A line about the exception that caused this one, unless the text quotes it already."""
    root, seen = error, {id(error)}
    while root.__cause__ and id(root.__cause__) not in seen:
        root = root.__cause__
        seen.add(id(root))
    cause = gist(without_cuda_advice(_error_text(root)))[:_MAX_ERROR_LENGTH]
    is_quoted = all(part in text for part in cause.split(" … "))
    return "" if root is error or is_quoted else f"\nFrom {type(root).__name__}: {cause}"


def _is_raised_in_argparse(error: BaseException) -> bool:
    frames = traceback.extract_tb(error.__traceback__)
    return bool(frames) and frames[-1].filename == argparse.__file__
