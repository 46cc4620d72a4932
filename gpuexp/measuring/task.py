"""The step as policies and timers see it, and the checks of what it did."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy
import torch

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.accelerators import Accelerator, other_accelerators
from gpuexp.hardware.cuda.device_memory import make_cache_flush, wait_for_freed_memory
from gpuexp.results.metrics.own import require_free_names
from gpuexp.results.stored import Config
from gpuexp.support.components import TARGET_KEY
from gpuexp.timers.base import Task
from gpuexp.workloads.base import Arithmetic, Group, Step
from gpuexp.workloads.lookup import subjects_of
from gpuexp.workloads.unfinished import require_finished, require_plain_function

# The largest relative error that rounding in each dtype plausibly gives.
_TOLERANCES = {"fp64": 1e-9, "fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}
# Rounding to 8 bits costs a product 4 to 7%, and to 4 bits about 15%.
_NARROW_TOLERANCE, _UNKNOWN_TOLERANCE = 0.3, 0.1
_NARROW_DTYPES = ("fp8", "fp4", "int8", "int4", "float8", "float4", "uint8")


@dataclass(frozen=True, kw_only=True)
class CheckedTask(Task):
    """Checks the step during the warm-up, so that the timed calls carry no overhead."""

    # On a CPU point, `synchronize` waits for these, since the step may have queued work on them.
    accelerators: list[Accelerator] = field(compare=False)
    # `prepare` calls it too.
    flush_cache: Callable[[], object] | None = None

    def run_untimed(self, calls: int) -> None:
        result = None
        for _ in range(calls):
            result = None  # as in a timed loop, one result's memory serves the next
            if self.prepare:
                self.prepare()
            result = self.run()
        self._find_accelerators()
        self.synchronize()
        require_finished(result)
        wait_for_freed_memory(self.device)  # autotuners and compilers empty torch's cache

    def _find_accelerators(self) -> None:
        if self.device.type == "cpu":
            self.accelerators[:] = other_accelerators(self.device)

    def require_no_device_missed(self, devices_used: frozenset[str]) -> None:
        """Call it after the timing. `devices_used` ran operators, and omits the CPU."""
        waited = {str(self.device), *(accelerator.device for accelerator in self.accelerators)}
        self._find_accelerators()
        started_late = {accelerator.device for accelerator in self.accelerators} - waited
        if started_late:
            raise UnsupportedError(
                f"The step first used {min(started_late)} while it was timed, so its work there "
                "was not waited for. Give it a warm-up, or put its tensors there in the factory."
            )
        if missed := devices_used - waited:
            raise UnsupportedError(
                f"The step's tensors are on {min(missed)}, where gpuexp cannot time their work. "
                "Use the device that the factory is given, or set placement.device."
            )


def make_task(step: Step, config: Config, device: torch.device, group: Group | None) -> CheckedTask:
    require_free_names(step.metrics, config)
    for name, amount in (("flops", step.flops), ("bytes", step.bytes)):
        if amount is not None and not 0 < amount < math.inf:
            raise ValueError(f"The step declares {name}={amount}. It must be positive and finite.")
    if step.tolerance is not None and not step.tolerance >= 0:
        raise ValueError(f"The step declares tolerance={step.tolerance}. It must be 0 or more.")
    require_plain_function(step.run)
    if step.prepare:
        require_plain_function(step.prepare, "The step's prepare")
    accelerators = other_accelerators(device) if device.type == "cpu" else []

    def wait_for_others() -> None:
        for accelerator in accelerators:
            accelerator.wait()

    flush = make_cache_flush(device) if config["policy"].get("cache") == "cold" else None
    return CheckedTask(
        step.run,
        device,
        partial(torch.cuda.synchronize, device) if device.type == "cuda" else wait_for_others,
        _with_flush(step.prepare, flush, group) if flush else step.prepare,
        group.agree if group else float,
        accelerators=accelerators,
        flush_cache=flush,
    )


def _with_flush(
    prepare: Callable[[], object] | None, flush: Callable[[], object], group: Group | None
) -> Callable[[], object]:
    if prepare is None:
        return flush
    # Among ranks `prepare` synchronizes them, and a flush after it would undo that.
    first, second = (flush, prepare) if group else (prepare, flush)

    def both() -> None:
        first()
        second()

    return both


def _relative_error(returned: object) -> float | None:
    """None for a check that passed without giving a number, as an assert or allclose does."""
    if isinstance(returned, torch.Tensor | numpy.ndarray | numpy.generic):
        if math.prod(returned.shape) != 1:
            raise TypeError(
                f"The step's check returned {math.prod(returned.shape)} values. It must return "
                "one: the relative error, such as (result - expected).norm() / expected.norm()."
            )
        returned = returned.item()
    if returned is False:
        raise WrongResultError("The step's check returned False.")
    if returned is None or returned is True:
        return None
    error = abs(float(returned))  # type: ignore[arg-type]
    if not math.isfinite(error):
        raise WrongResultError(f"The step's check gave a relative error of {error}.")
    return error


def _default_tolerance(asked: str | None, arithmetic: Arithmetic) -> float:
    """The tolerance of the narrowest dtype that was asked for or that ran."""
    ran = [arithmetic.dtype] if asked and arithmetic.dtype else [*arithmetic.float_dtypes]
    names = [name for name in (asked, arithmetic.dtype, *ran) if name]
    if any(name.startswith(_NARROW_DTYPES) for name in names):
        return _NARROW_TOLERANCE
    each = (_TOLERANCES.get(name, _UNKNOWN_TOLERANCE) for name in names)
    return max(each, default=_UNKNOWN_TOLERANCE)


def check_step(
    step: Step, task: CheckedTask, config: Config
) -> tuple[Arithmetic, float | None, float | None]:
    """Returns what the step computes, its relative error, and the tolerance that this met."""
    # The check reads the last call's result, so it comes before `observe`, which calls again.
    error = _relative_error(step.check()) if step.check else None
    dtype_name, option = config["dtype"]["name"], config["workload"]
    arithmetic = step.observe() if step.observe else Arithmetic(dtype_name)
    task.require_no_device_missed(arithmetic.devices)
    if error is None:
        return arithmetic, None, None
    tolerance = step.tolerance
    # A built-in's own check raises by itself, with a tolerance that depends on its sizes.
    if tolerance is None and (TARGET_KEY in option or subjects_of(option)):
        tolerance = _default_tolerance(dtype_name, arithmetic)
    if tolerance is None or error <= tolerance:
        return arithmetic, error, tolerance
    limit = (
        f"and rounding in its dtype explains no more than {tolerance:g}. Either it computes in a "
        "lower precision, or a part of its result is wrong. If you expect that, set "
        "workload.tolerance= or gpuexp.Step(run, tolerance=...)"
        if step.tolerance is None
        else f"above its tolerance of {tolerance:g}"
    )
    raise WrongResultError(f"The step's check gave a relative error of {error:.3g}, {limit}.")
