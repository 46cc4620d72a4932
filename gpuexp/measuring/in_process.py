"""Measures or compares callables in this process, and leaves its settings as they were."""

import copy
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import scipy.special  # noqa: F401 - now, and not between a policy's samples
import torch

from gpuexp.config.axes import override_keys
from gpuexp.errors import ConfigError, UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda import global_state
from gpuexp.hardware.cuda.device import gpus_behind, select_device
from gpuexp.hardware.host.locality import binds_host
from gpuexp.measuring.environment import host_environment, new_record, now
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.point import context_of, status_of
from gpuexp.planning.building import build_plan
from gpuexp.referee.loading import problems
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES
from gpuexp.referee.loading.problems import Function
from gpuexp.referee.loading.source import require_known_sizes
from gpuexp.results.record import Record
from gpuexp.results.stored import Settings
from gpuexp.support.components import BASE_KEY, build_component
from gpuexp.workloads.base import Step
from gpuexp.workloads.custom.step import as_step
from gpuexp.workloads.kernel import Kernel
from gpuexp.workloads.kernel.step import Pair, sizes_of, with_sizes_of_shape

_MEASURE_GROUPS = (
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
_VERSUS_GROUPS = (*_MEASURE_GROUPS, "workload", "shape", "seed")
_FIXED_BY_VERSUS = ("workload", "workload.problem", "workload.candidate")
# The planner requires a problem file, but does not run it.
_STAND_INS = ["workload=kernel", f"workload.problem='{__file__}'", "workload.candidate=gpuexp.run"]


def measure_callable(
    call: Callable[[], object],
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
    flops: float | None,
    size_bytes: float | None,
    prepare: Callable[[], object] | None,
) -> Record:
    keys = override_keys(overrides)
    record, folders = _plan_here(overrides, config_dirs, "gpuexp.measure", "custom")
    for key in (key for key in keys if key.partition(".")[0] not in _MEASURE_GROUPS):
        raise ConfigError(
            f"'{key}' has no effect on gpuexp.measure, which takes overrides of "
            f"{', '.join(_MEASURE_GROUPS)}, and the arguments flops= and bytes=."
        )
    config, record.point = record.config, _name(call)
    config["workload"] = {"name": "custom", BASE_KEY: "workload/custom", "factory": None}
    config["workload"] |= {"flops": flops, "bytes": size_bytes}
    config["inputs"] = {"name": None}
    if "dtype" not in keys:
        config["dtype"] = {"name": None}
    # The caller's flags are part of the step, so only those that were asked for change.
    for flag, value in global_state.read_flags().items():
        follows_dtype = "tf32" in flag and config["dtype"]["name"] in ("fp32", "tf32")
        named = f"precision.{flag}" in keys or ("precision" in keys and "tf32" not in flag)
        if not (follows_dtype or named):
            config["precision"][flag] = value

    def build(device: torch.device) -> Step:
        dtype_name = config["dtype"]["name"]
        return as_step(call, device, dtype_name, flops=flops, bytes=size_bytes, prepare=prepare)

    def call_once() -> None:
        if before := prepare or getattr(call, "prepare", None):
            before()
        call()

    _measure_here(record, build, folders, "gpuexp.measure", call_once=call_once)
    return record


def _plan_here(
    overrides: Sequence[str], config_dirs: Sequence[str | Path], caller: str, workload: str
) -> tuple[Record, list[str]]:
    """Returns the point's empty record, and the folders of its plugins."""
    plan = build_plan(overrides, config_dirs)
    if len(plan.points) > 1:
        raise ConfigError(f"{caller} measures one point. Use gpuexp.run for a sweep.")
    record = new_record(plan.points[0], host_environment())
    record.config["tracking"] = {"name": "none"}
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


def _measure_here(
    record: Record,
    build: Callable[[torch.device], object],
    folders: list[str],
    caller: str,
    around: Callable[[torch.device], AbstractContextManager[object]] = nullcontext,
    call_once: Callable[[], None] | None = None,
) -> None:
    """Fills in the record. `around` is entered once the device is known.

    In a distributed program, `call_once` shows whether the step needs other ranks.
    """
    config = record.config
    has_ranks = torch.distributed.is_available() and torch.distributed.is_initialized()
    gpu_lock = GpuLock(caller, with_ranks=has_ranks)  # the step may need all ranks
    with global_state.flags_restored(), _importable(folders), gpu_lock:
        if config["precision"] | global_state.read_flags() != config["precision"]:
            global_state.set_flags(config["precision"])
        try:
            device = select_device(config["placement"]["device"])
            gpu_lock.acquire(gpus_behind(device))
            describe_process(record, device)
            group = None
            if has_ranks and call_once and torch.distributed.get_world_size() > 1:
                from gpuexp.measuring.ranks.callers import join_callers

                group = join_callers(call_once)
            with around(device):
                raw = measure_step(record, device, partial(build, device), group=group)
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


def compare_callables(
    reference: Function,
    candidate: Function | str,
    make_inputs: Function,
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
) -> Record:
    keys = override_keys(overrides)
    for key in keys:
        if key in _FIXED_BY_VERSUS or key.partition(".")[0] not in _VERSUS_GROUPS:
            raise ConfigError(
                f"'{key}' has no effect on gpuexp.versus, which takes overrides of "
                f"{', '.join(_VERSUS_GROUPS)}, but for the problem and the candidate."
            )
    if isinstance(candidate, str) and candidate not in BUILT_IN_CANDIDATES:
        raise ConfigError("gpuexp.versus takes a callable as its candidate, or 'compile'.")
    record, folders = _plan_here([*_STAND_INS, *overrides], config_dirs, "gpuexp.versus", "kernel")
    config, record.point = record.config, _name(candidate)
    config["workload"] |= {"problem": _name(reference), "candidate": record.point}
    workload: Kernel = build_component(config["workload"])
    if not problems.takes_any_keyword(make_inputs):
        known = problems.keywords_of(make_inputs, skip=2)
        require_known_sizes(_name(make_inputs), workload.sizes, known, "keyword", ConfigError)

    def build(device: torch.device) -> Pair:
        context, resolved = context_of(config, device), Settings()
        dtype = context.dtype if "dtype" in keys else None
        own_copy = partial(_own_copy, device=device, dtype=dtype)
        make = with_sizes_of_shape(partial(make_inputs, **sizes_of(workload)), context, resolved)
        problem = problems.Problem(
            problems.Implementation(f"The reference {_name(reference)}", own_copy(reference)),
            problems.inputs_maker(make, device, context.dtype),
            lambda model_class, **keywords: own_copy(model_class(**keywords)),
        )
        load: Callable[[], problems.Implementation]
        if isinstance(candidate, str):
            load = partial(problems.built_in_candidate, candidate, problem, workload.args)
        else:
            function = own_copy(candidate)
            load = partial(problems.as_candidate, record.point, function, problem, workload.args)
        return Pair(problem, load, workload, context, resolved)

    around = global_state.generators_restored
    try:
        _measure_here(record, build, folders, "gpuexp.versus", around=around)
    except (WrongResultError, UserCodeError, torch.OutOfMemoryError) as error:
        (record.status, record.error), record.metrics = status_of(error), {}
    return record


def _own_copy(function: Function, device: torch.device, dtype: torch.dtype | None) -> Function:
    """Copies a module, since the comparison may change its parameters and its mode."""
    if not isinstance(function, torch.nn.Module):
        return function
    return copy.deepcopy(function).to(device=device, dtype=dtype)


def _name(function: object) -> str:
    if isinstance(function, str):
        return function
    return getattr(function, "__name__", type(function).__name__)
