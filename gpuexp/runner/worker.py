"""One point, in the fresh process that the fork server made for it."""

import random
import sys
import time
import traceback
from pathlib import Path
from typing import Any

import numpy
import torch

from gpuexp.credentials import redact
from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.device import select_device
from gpuexp.hardware.precision import set_flags
from gpuexp.results.folder import RESULT_FILE, STARTED_FILE, write_json, write_raw_data
from gpuexp.results.record import Record
from gpuexp.runner.binding import bind_process
from gpuexp.runner.components import build_component
from gpuexp.runner.environment import now
from gpuexp.runner.measurement import describe_process, measure_step
from gpuexp.workloads.base import Context, Step

_OUT_OF_MEMORY_TEXTS = (
    "CUDA error: out of memory",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "DefaultCPUAllocator: ",
    "Storage size calculation overflowed",
    "std::bad_alloc",
)
_MAX_ERROR_LENGTH = 1000


def run_point(job: dict[str, Any]) -> None:
    record, folder = Record.from_dict(job["record"]), Path(job["folder"])
    sys.path[:] = dict.fromkeys([*job["import_folders"], *sys.path])
    rested_s = time.monotonic() + (record.config.get("rest_s") or 0)

    def build() -> Step:
        step = build_step(record.config, device)
        time.sleep(max(0.0, rested_s - time.monotonic()))
        return step

    try:
        record.method["placement"] = {"asked": bind_process(record.config["placement"])}
        device = select_device(record.config["placement"]["device"])
        describe_process(record, device)
        # If this process is killed, the runner can still say on what.
        write_json(folder / STARTED_FILE, record.to_dict())
        write_raw_data(folder, measure_step(record, device, build))
    except BaseException as error:  # a step that calls sys.exit has failed too
        record.status, record.error = status_of(error)
        record.metrics, record.findings = {}, []
        if record.status != "unsupported":
            traceback.print_exc()
    record.environment["ended"] = now()
    write_json(folder / RESULT_FILE, record.to_dict())


def build_step(config: dict[str, Any], device: torch.device) -> Step:
    random.seed(config["seed"])
    numpy.random.seed(config["seed"])
    torch.manual_seed(config["seed"])
    set_flags(config["precision"])
    context = Context(
        device,
        dtype=getattr(torch, config["dtype"]["storage"]),
        dtype_name=config["dtype"]["name"],
        inputs=build_component(config["inputs"]),
        requested_shape=config["shape"],
    )
    step: Step = build_component(config["workload"]).build(context)
    return step


def status_of(error: BaseException) -> tuple[str, str]:
    text = redact(str(error)).strip()[:_MAX_ERROR_LENGTH]
    if isinstance(error, UnsupportedError):
        return "unsupported", text
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or any(
        sign in text for sign in _OUT_OF_MEMORY_TEXTS
    ):
        return "oom", text or "The host ran out of memory."
    if isinstance(error, WrongResultError):
        return "failed", f"Wrong result. {text}"
    return "failed", f"{type(error).__name__}: {text}"
