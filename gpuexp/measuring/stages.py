"""The stages of a measurement, in order. Each returns what it found, and none writes a record."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from gpuexp.hardware.cuda.device_memory import wait_for_freed_memory
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.hardware.cuda.kernels import gpu_taken_share
from gpuexp.measuring.checking import default_tolerance, relative_error, require_within
from gpuexp.measuring.disturbing import disturbed
from gpuexp.measuring.drivers.base import Bench, Driver
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.placing.binding import achieved_placement
from gpuexp.measuring.task import CheckedTask, make_task
from gpuexp.measuring.timing import (
    Timing,
)
from gpuexp.results.latency.spikes import Bursts
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import require_free_names
from gpuexp.results.stored import AchievedPlacement, disturbance_of
from gpuexp.support.components import TARGET_KEY
from gpuexp.timers.base import Task
from gpuexp.workloads.base import Arithmetic, Step
from gpuexp.workloads.lookup import subjects_of

if TYPE_CHECKING:
    from gpuexp.measuring.explaining.operator_pass import OperatorPass


@dataclass(frozen=True)
class Examination:
    """What is learnt of a step once it has been timed."""

    placement: AchievedPlacement
    precision_flags: dict[str, bool]
    rel_error: float | None
    arithmetic: Arithmetic
    # What `rel_error` was held to, unless the workload judged it.
    tolerance: float | None
    # The accelerators that a point on the CPU waited for.
    waited_for: list[str]


@dataclass(frozen=True)
class Measured:
    step: Step
    timing: Timing
    # When the disturbance worked, if there was one.
    bursts: Bursts | None
    # Just after a paced run on a GPU: the share of its time that other processes took.
    gpu_taken_share: float | None
    examination: Examination
    # On a GPU, the SMs that the point was granted.
    sm_count: int | None
    # The metrics that the policy and the monitors declare.
    declared: list[Metric | str]
    operators: "OperatorPass | None" = None


def run_stages(driver: Driver, monitors: Monitors, step: Step, sm_count: int | None) -> Measured:
    bench, task = driver.bench, task_of(driver.bench, step)
    is_first_rank = bench.group is None or bench.group.rank == 0
    disturbance = disturbance_of(bench.config) if is_first_rank else None
    wait_for_freed_memory(bench.device)
    with disturbed(disturbance, bench.device_info) as bursts:
        timing = driver.sample(task, monitors)
        is_paced_on_gpu = timing.watched.measurement.steps and bench.device.type == "cuda"
        taken_share = gpu_taken_share(bench.device) if is_paced_on_gpu else None
    monitors.run_passes(task, bench.folder, timing.watched.report)
    operators, examination = _operators_of(bench, step, task, timing), examine(bench, step, task)
    declared = [*getattr(driver.policy, "metrics", ()), *monitors.declared]
    return Measured(step, timing, bursts, taken_share, examination, sm_count, declared, operators)


def _operators_of(bench: Bench, step: Step, task: Task, timing: Timing) -> "OperatorPass | None":
    if bench.config["explain"] in (None, "none"):
        return None
    from gpuexp.measuring.explaining.operator_pass import trace_operators  # it imports pandas

    measurement = timing.watched.measurement
    timed_s = sum(map(sum, measurement.blocks)) * measurement.calls_per_sample
    folder = bench.folder if bench.group is None or bench.group.rank == 0 else None
    return trace_operators(step, task, timing.pace.call_time_s, timed_s, folder)


def task_of(bench: Bench, step: Step) -> CheckedTask:
    require_free_names(step.metrics, bench.config)
    return make_task(step, bench.device, bench.config["policy"].get("cache") == "cold", bench.group)


def examine(bench: Bench, step: Step, task: CheckedTask) -> Examination:
    """The check reads the last call's result, so it comes before `observe`, which calls again."""
    placement, flags = achieved_placement(bench.device, step.buffers), read_flags()
    rel_error = relative_error(step.check()) if step.check else None
    dtype_name = bench.config["dtype"]["name"]
    arithmetic = step.observe() if step.observe else Arithmetic(dtype_name)
    task.elsewhere.require_none_missed(arithmetic.devices)
    tolerance = None if rel_error is None else step.tolerance
    if rel_error is not None:
        # A built-in's own check raises by itself, under a tolerance that follows from its sizes.
        option = bench.config["workload"]
        if tolerance is None and (TARGET_KEY in option or subjects_of(option)):
            tolerance = default_tolerance(dtype_name, arithmetic)
        if tolerance is not None:
            require_within(rel_error, tolerance, is_default=step.tolerance is None)
    waited_for = [accelerator.name for accelerator in task.elsewhere.accelerators]
    return Examination(placement, flags, rel_error, arithmetic, tolerance, waited_for)
