"""Runs a point in a worker, which is a child of the fork server."""

import gc
import importlib
import json
import os
import pkgutil
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from functools import partial
from pathlib import Path

import torch

from gpuexp.hardware.cuda.driver import is_driver_started
from gpuexp.measuring.drivers.base import driver_class
from gpuexp.measuring.environment import watch_imports
from gpuexp.measuring.explaining.sanitizer import sanitized
from gpuexp.measuring.point import finish, measure_point, place, status_of
from gpuexp.monitors.polling import keep_poller
from gpuexp.results.folder.sweep import LOG_FILE
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.runner.workers.server_process import RunPoint
from gpuexp.support.credentials import learn
from gpuexp.workloads.lookup import built_in_workloads

_ASK_NVML = "PYTORCH_NVML_BASED_CUDA_CHECK"
_TIME_TO_FINISH_S = 10


def preload(modules: Sequence[str], libraries: Sequence[str]) -> bool:
    """Imports in the fork server what every worker needs. Returns whether a library started CUDA.

    It must start neither CUDA nor a thread, since a fork keeps neither. The idle pools that NumPy's
    and SciPy's OpenBLAS create on import are safe: OpenBLAS ends them before a fork.
    """
    built_in_workloads()
    for module in modules:
        pkgutil.resolve_name(module)  # as a point does, whose first call compiles a pattern
    if not libraries:
        return False
    # Libraries ask whether there is a GPU. With this variable, torch answers without starting CUDA.
    was_set = _ASK_NVML in os.environ
    os.environ.setdefault(_ASK_NVML, "1")
    for module in libraries:
        with suppress(Exception):
            importlib.import_module(module)
    if not was_set:
        del os.environ[_ASK_NVML]
    return is_driver_started()


def take_point(job: RunPoint) -> bool:
    """Runs the point, and returns whether this worker stays for another."""
    record, folder = Record(**json.loads(job.record_json)), job.folder
    with (folder / LOG_FILE).open("ab") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    is_shared = record.method["process"]["shared"]
    if is_shared and record.method["process"]["points_before"] == 0:
        keep_poller()
        gc.freeze()  # or each collection between points would walk all of torch
    sys.path[:] = dict.fromkeys([*job.import_folders, *sys.path])
    sys.argv[:] = ["gpuexp"]  # a factory that parses arguments gets its defaults
    for secret, stand_in in job.secrets.items():
        learn(secret, stand_in)
    try:
        watch_imports(record.config)
        run_here = partial(_run_here, record, folder, job.device)
        driver_class(record.config).launch(record, folder, run_here)
    except BaseException as error:  # a step that calls sys.exit has failed too
        record.status, record.error = status_of(error)
        record.metrics, record.findings = {}, []
        if record.status != "unsupported":
            traceback.print_exc()
        finish(record, folder)
    stays = is_shared and record.status not in FAILURE_STATUSES
    if stays:  # the next point gets the memory that a fresh process would
        gc.collect()
        torch.cuda.empty_cache()
    return stays


def _run_here(record: Record, folder: Path, assigned_device: str | None) -> None:
    started_s = time.monotonic()
    device = place(record, folder, assigned_device or record.config["placement"]["device"])
    is_sanitized = record.config.get("explain") == "sanitizer"
    with sanitized(record, device) if is_sanitized else nullcontext():
        raw = measure_point(record, folder, device, started_s)
    if record.config.get("explain") == "counters":
        from gpuexp.measuring.explaining.counters import add_counters

        spent_s = time.monotonic() - started_s
        add_counters(record, device, record.config["timeout_s"] - spent_s - _TIME_TO_FINISH_S)
    finish(record, folder, raw)
