"""Compares two callables in this process."""

import copy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import torch

from gpuexp.config.axes import override_keys
from gpuexp.errors import ConfigError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.global_state import generators_restored
from gpuexp.measuring.in_process import GROUPS_THAT_APPLY, measure_here, plan_here
from gpuexp.measuring.point import context_of, status_of
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES
from gpuexp.referee.loading.problems import (
    Function,
    Implementation,
    Problem,
    as_candidate,
    built_in_candidate,
    inputs_maker,
    keywords_of,
    takes_any_keyword,
)
from gpuexp.referee.loading.source import unknown_size
from gpuexp.results.record import Record
from gpuexp.results.stored import Settings
from gpuexp.support.components import build_component
from gpuexp.workloads.kernel import Kernel
from gpuexp.workloads.kernel.step import Pair, make_pair, sizes_of, with_sizes_of_shape

_APPLY = (*GROUPS_THAT_APPLY, "workload", "shape", "seed")
_GIVEN = ("workload", "workload.problem", "workload.candidate")
# The planner requires a problem file, but does not run it.
_STAND_INS = ["workload=kernel", f"workload.problem='{__file__}'", "workload.candidate=gpuexp.run"]


def referee_callables(
    reference: Function,
    candidate: Function | str,
    make_inputs: Function,
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
) -> Record:
    keys = override_keys(overrides)
    for key in keys:
        if key in _GIVEN or key.partition(".")[0] not in _APPLY:
            raise ConfigError(
                f"'{key}' has no effect on gpuexp.versus, which takes overrides of "
                f"{', '.join(_APPLY)}, but for the problem and the candidate."
            )
    if isinstance(candidate, str) and candidate not in BUILT_IN_CANDIDATES:
        raise ConfigError("gpuexp.versus takes a callable as its candidate, or 'compile'.")
    record, folders = plan_here([*_STAND_INS, *overrides], config_dirs, "gpuexp.versus", "kernel")
    config, record.point = record.config, _name(candidate)
    config["workload"] |= {"problem": _name(reference), "candidate": record.point}
    config["tracking"] = {"name": "none"}
    workload: Kernel = build_component(config["workload"])
    known = keywords_of(make_inputs, skip=2)
    for name in workload.sizes:
        if name not in known and not takes_any_keyword(make_inputs):
            raise ConfigError(unknown_size(_name(make_inputs), name, known, "keyword"))

    def build(device: torch.device) -> Pair:
        context, resolved = context_of(config, device), Settings()
        own_copy = partial(
            _own_copy, device=device, dtype=context.dtype if "dtype" in keys else None
        )
        make = with_sizes_of_shape(partial(make_inputs, **sizes_of(workload)), context, resolved)
        problem = Problem(
            Implementation(f"The reference {_name(reference)}", own_copy(reference)),
            inputs_maker(make, device, context.dtype),
            lambda model_class, **keywords: own_copy(model_class(**keywords)),
        )
        load: Callable[[], Implementation]
        if isinstance(candidate, str):
            load = partial(built_in_candidate, candidate, problem, workload.args)
        else:
            load = partial(as_candidate, record.point, own_copy(candidate), problem, workload.args)
        return make_pair(workload, problem, load, context, resolved)

    try:
        measure_here(record, build, folders, "gpuexp.versus", around=generators_restored)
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
