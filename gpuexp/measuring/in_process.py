"""Measures a callable in this process, and leaves its settings as they were."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import torch

from gpuexp.config.axes import override_keys
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.cuda.device import gpus_behind, select_device
from gpuexp.hardware.cuda.global_state import flags_restored, read_flags, set_flags
from gpuexp.hardware.host.locality import binds_host
from gpuexp.measuring.environment import host_environment, new_record, now
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from gpuexp.support.components import BASE_KEY
from gpuexp.workloads.base import Step
from gpuexp.workloads.custom.step import as_step

GROUPS_THAT_APPLY = (
    "dtype",
    "precision",
    "policy",
    "timer",
    "monitor",
    "placement",
    "disturbance",
    "peaks",
    "explain",
)


def measure_callable(
    call: Callable[[], object],
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
    flops: float | None,
    size_bytes: float | None,
    prepare: Callable[[], object] | None,
) -> Record:
    keys = set(override_keys(overrides))
    record, folders = plan_here(
        overrides, config_dirs, "gpuexp.measure", "custom", _require_applying
    )
    config, record.point = record.config, getattr(call, "__name__", type(call).__name__)
    config["workload"] = {"name": "custom", BASE_KEY: "workload/custom", "factory": None}
    config["workload"] |= {"flops": flops, "bytes": size_bytes}
    config["inputs"], config["tracking"] = {"name": None}, {"name": "none"}
    if "dtype" not in keys:
        config["dtype"] = {"name": None}
    # The caller's flags are part of the step, so only those that were asked for change.
    for flag, value in read_flags().items():
        follows_dtype = "tf32" in flag and config["dtype"]["name"] in ("fp32", "tf32")
        named = f"precision.{flag}" in keys or ("precision" in keys and "tf32" not in flag)
        if not (follows_dtype or named):
            config["precision"][flag] = value

    def build(device: torch.device) -> Step:
        return as_step(call, device, config["dtype"]["name"], flops, size_bytes, prepare)

    measure_here(record, build, folders, "gpuexp.measure")
    return record


def _require_applying(key: str) -> None:
    if key.partition(".")[0] not in GROUPS_THAT_APPLY:
        raise ConfigError(
            f"'{key}' has no effect on gpuexp.measure, which takes overrides of "
            f"{', '.join(GROUPS_THAT_APPLY)}, and the arguments flops= and bytes=."
        )


def plan_here(
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
    caller: str,
    workload: str,
    check_key: Callable[[str], None] = lambda _: None,
) -> tuple[Record, list[str]]:
    """Returns the point's empty record, and the folders of its plugins."""
    plan = build_plan(overrides, config_dirs)
    if len(plan.points) > 1:
        raise ConfigError(f"{caller} measures one point. Use gpuexp.run for a sweep.")
    for key in override_keys(overrides):
        check_key(key)
    record = new_record(plan.points[0], host_environment())
    placement = record.config["placement"]
    instead = f"Use gpuexp.run with workload={workload}."
    if placement.get("sms"):
        raise ConfigError(
            f"placement.sms cannot limit streams that this process has made already. {instead}"
        )
    if placement.get("devices") is not None:
        raise ConfigError(f"{caller} measures one point, on one GPU. Name it with device=.")
    if binds_host(placement):
        raise ConfigError(
            "This process has its threads and memory already, so it cannot be placed on CPUs or "
            f"nodes. {instead}"
        )
    return record, plan.import_folders


def measure_here(
    record: Record,
    build: Callable[[torch.device], object],
    folders: list[str],
    caller: str,
    around: Callable[[torch.device], AbstractContextManager[object]] = nullcontext,
) -> None:
    """Fills in the record. `around` is entered once the device is known."""
    config = record.config
    has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
    gpu_lock = GpuLock(caller, with_ranks=has_ranks)  # the step may need all ranks
    with flags_restored(), _importable(folders), gpu_lock:
        if config["precision"] | read_flags() != config["precision"]:
            set_flags(config["precision"])
        try:
            device = select_device(config["placement"]["device"])
            gpu_lock.acquire(gpus_behind(device))
            describe_process(record, device)
            with around(device):
                raw = measure_step(record, device, partial(build, device))
            record.method["samples_s"] = raw.times_s
        except UnsupportedError as error:
            record.status, record.error = "unsupported", str(error)
        finally:
            record.environment["ended"] = now()


@contextmanager
def _importable(folders: list[str]) -> Iterator[None]:
    added = [folder for folder in folders if folder not in sys.path]
    sys.path.extend(added)
    try:
        yield
    finally:
        sys.path[:] = [folder for folder in sys.path if folder not in added]
