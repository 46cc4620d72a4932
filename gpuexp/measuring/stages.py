"""The stages of a measurement, in order. Each returns what it found, and none writes a record."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from gpuexp.hardware.cuda.freed_memory import wait_for_freed_memory
from gpuexp.hardware.cuda.gpu_sharing import gpu_taken_share
from gpuexp.hardware.cuda.precision import read_flags
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.measuring.checking import default_tolerance, relative_error, require_within
from gpuexp.measuring.disturbing import disturbed
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.placing.binding import achieved_placement
from gpuexp.measuring.placing.on_device import on_device
from gpuexp.measuring.task import CheckedTask, make_task
from gpuexp.measuring.timing import (
    TimerChoice,
    Timing,
    choose_timers,
    require_fit_for_contest,
    time_task,
)
from gpuexp.policies.base import Policy
from gpuexp.results.latency.bursts import Bursts
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import require_free_names
from gpuexp.results.stored import AchievedPlacement, Config, disturbance_of
from gpuexp.support.components import build_component
from gpuexp.timers.base import Task
from gpuexp.workloads.base import Arithmetic, Group, Step
from gpuexp.workloads.specs.lookup import workload_spec

if TYPE_CHECKING:
    from gpuexp.measuring.explaining.operators import OperatorPass


@dataclass(frozen=True)
class Bench:
    """Where a point is measured, and by what config."""

    config: Config
    device: torch.device
    device_info: DeviceInfo
    # Monitors may leave files here.
    folder: Path | None = None
    group: Group | None = None


@dataclass(frozen=True)
class Instruments:
    policy: Policy
    timers: TimerChoice
    monitors: Monitors


@dataclass(frozen=True)
class Turn:
    """One run of the policy on one step."""

    timing: Timing
    # When the disturbance worked, if there was one.
    bursts: Bursts | None
    # Just after a paced run on a GPU: the share of its time that other processes took.
    gpu_taken_share: float | None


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
    turns: list[Turn]
    examination: Examination
    # On a GPU, the SMs that the point was granted.
    sm_count: int | None
    # The metrics that the policy and the monitors declare.
    declared: list[Metric | str]
    operators: "OperatorPass | None" = None


def measure_steps(
    bench: Bench, build: Callable[[], Sequence[Step]], rounds: int = 1
) -> list[Measured]:
    """The steps take turns, once in each round, so that a drift of the card meets them alike."""
    instruments = choose_instruments(bench)
    declared = [*getattr(instruments.policy, "metrics", ()), *instruments.monitors.declared]
    with on_device(bench.config["placement"], bench.device) as sm_count:
        steps = build()
        tasks = [task_of(bench, step) for step in steps]
        each = [
            (_for_step(instruments, s, task), task) for s, task in zip(steps, tasks, strict=True)
        ]
        by_round = [[take_turn(bench, *one) for one in each] for _ in range(rounds)]
        results = []
        for step, task, *turns in zip(steps, tasks, *by_round, strict=True):
            instruments.monitors.run_passes(task, bench.folder, turns[-1].timing.watched.report)
            operators = _operators_of(bench, step, task, turns[-1].timing)
            examination = examine(bench, step, task)
            results.append(Measured(step, turns, examination, sm_count, declared, operators))
    return results


def _operators_of(bench: Bench, step: Step, task: Task, timing: Timing) -> "OperatorPass | None":
    if bench.config.get("explain") in (None, "none"):
        return None
    from gpuexp.measuring.explaining.operators import trace_operators  # it imports pandas

    measurement = timing.watched.measurement
    timed_s = sum(map(sum, measurement.blocks)) * measurement.calls_per_sample
    folder = bench.folder if bench.group is None or bench.group.rank == 0 else None
    return trace_operators(step, task, timing.pace.call_time_s, timed_s, folder)


def choose_instruments(bench: Bench) -> Instruments:
    config = bench.config
    policy = build_component(config["policy"], "cache")
    has_contest = workload_spec(config["workload"]).has_contest
    if has_contest:
        require_fit_for_contest(config["timer"], policy)
    timers = choose_timers(config["timer"], policy, bench.device.type, bench.group is not None)
    monitors = Monitors.from_config(config["monitor"], bench.device_info, policy.style, has_contest)
    return Instruments(policy, timers, monitors)


def _for_step(instruments: Instruments, step: Step, task: CheckedTask) -> Instruments:
    if step.contest is None:
        return instruments
    reason = "only the host's clock covers every stream and the host's own work"
    timers = TimerChoice({"wall": step.contest.timer(task.flush_cache)}, reason)
    return replace(instruments, timers=timers)


def task_of(bench: Bench, step: Step) -> CheckedTask:
    require_free_names(step.metrics, bench.config)
    return make_task(step, bench.device, bench.config["policy"].get("cache") == "cold", bench.group)


def take_turn(bench: Bench, instruments: Instruments, task: Task) -> Turn:
    is_first_rank = bench.group is None or bench.group.rank == 0
    disturbance = disturbance_of(bench.config) if is_first_rank else None
    wait_for_freed_memory(bench.device)
    with disturbed(disturbance, bench.device_info) as bursts:
        timing = time_task(task, instruments.policy, instruments.timers, instruments.monitors)
        is_paced_on_gpu = timing.watched.measurement.steps and bench.device.type == "cuda"
        taken_share = gpu_taken_share(bench.device) if is_paced_on_gpu else None
    return Turn(timing, bursts, taken_share)


def examine(bench: Bench, step: Step, task: CheckedTask) -> Examination:
    """The check reads the last call's result, so it comes before `observe`, which calls again."""
    placement, flags = achieved_placement(bench.device, step.buffers), read_flags()
    rel_error = relative_error(step.check()) if step.check else None
    dtype_name = bench.config["dtype"]["name"]
    arithmetic = step.observe() if step.observe else Arithmetic(dtype_name)
    task.elsewhere.require_none_missed(arithmetic.devices)
    tolerance = None if rel_error is None else step.tolerance
    if rel_error is not None:
        if tolerance is None and not workload_spec(bench.config["workload"]).judges_its_error:
            tolerance = default_tolerance(dtype_name, arithmetic)
        if tolerance is not None:
            require_within(rel_error, tolerance, is_default=step.tolerance is None)
    waited_for = [accelerator.name for accelerator in task.elsewhere.accelerators]
    return Examination(placement, flags, rel_error, arithmetic, tolerance, waited_for)
