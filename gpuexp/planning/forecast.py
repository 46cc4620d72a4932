"""Estimates how long a plan will take, and which points will fail. It needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from gpuexp.hardware.host import system
from gpuexp.hardware.nvml.inventory import expected_gpu_name
from gpuexp.hardware.peaks import Card, cards_named
from gpuexp.planning.plan import Plan
from gpuexp.policies.specs import policy_spec
from gpuexp.results.stored import Config
from gpuexp.support.components import TARGET_KEY
from gpuexp.support.processes import usable_cpu_count
from gpuexp.support.units import format_bytes, format_seconds
from gpuexp.workloads.lookup import workload_of, workload_spec
from gpuexp.workloads.spec import Cost

# Importing torch, the report and MLflow.
_PER_SWEEP_S = 8.0
# A point's process, with its CUDA context and its check.
_PER_GPU_POINT_S, _PER_CPU_POINT_S = 1.0, 0.1
# Calls that no policy times: for the warm-up, the pace, the trace and the check.
_EXTRA_CALLS = 4
_SHARE_OF_PEAK = 0.7
_FLOPS_PER_CORE = 50e9


@dataclass(frozen=True)
class Forecast:
    gpu_name: str | None
    # For each of the plan's points.
    seconds: list[float]
    # How many points have a step of unknown length. They are counted as short.
    unknown_steps: int
    # By a point's index: its likely status, "timeout" or "oom", and the reason.
    warnings: dict[int, tuple[str, str]]

    @property
    def total_s(self) -> float:
        return _PER_SWEEP_S + sum(self.seconds)


def forecast(plan: Plan, followed: Mapping[int, Cost] = {}) -> Forecast:
    """`followed` has, by a point's index, the costs that were found by following its step."""
    wants_gpu = [point.config["placement"]["device"] != "cpu" for point in plan.points]
    gpu_name = expected_gpu_name() if any(wants_gpu) else None
    cards = cards_named(gpu_name) if gpu_name else []
    # Cards of one name may differ in memory, so assume the largest.
    gpu_bytes = max((card.room_bytes for card in cards), default=0)
    host_bytes = system.available_memory_bytes()
    seconds, unknown_steps, warnings = [], 0, {}
    for point, wanted in zip(plan.points, wants_gpu, strict=True):
        config, on_gpu = point.config, wanted and gpu_name is not None
        cost, timeout_s = followed.get(point.index) or _cost(config, on_gpu), config["timeout_s"]
        step_s = _step_s(cost, config["dtype"]["name"], on_gpu, next(iter(cards), None))
        unknown_steps += step_s is None
        point_s = _point_s(config, on_gpu, step_s or 0.0)
        # Slurm's nodes may have more or less memory than this host.
        room_bytes = None if plan.launcher else gpu_bytes if on_gpu else host_bytes
        if cost.memory_bytes and room_bytes and cost.memory_bytes > room_bytes:
            needed, room = format_bytes(cost.memory_bytes), format_bytes(room_bytes)
            room = f"the GPU has room for {room}" if on_gpu else f"this host has {room} free"
            why = f"It needs {needed} or more, and {room}. Use a smaller shape."
            warnings[point.index] = "oom", why
            point_s = _PER_GPU_POINT_S if on_gpu else _PER_CPU_POINT_S
        elif point_s > timeout_s:
            why = f"It needs about {format_seconds(point_s, 2)}, and timeout_s is {timeout_s:g}."
            warnings[point.index] = "timeout", f"{why} Raise that, or shorten the point."
        seconds.append(min(point_s, timeout_s))
    return Forecast(gpu_name, seconds, unknown_steps, warnings)


def _cost(config: Config, on_gpu: bool) -> Cost:
    option, element_bytes = config["workload"], config["dtype"].get("element_bytes", 1)
    cost = workload_of(option).cost(config["shape"], on_gpu, element_bytes)
    if TARGET_KEY in option:  # a plugin may hold other tensors than the workload that it extends
        cost = replace(cost, memory_bytes=None)
    return workload_spec(option).cost or cost


def _step_s(cost: Cost, dtype: str, on_gpu: bool, card: Card | None) -> float | None:
    if cost.flops is None:
        return cost.time_s
    if not on_gpu:
        return cost.flops / (_FLOPS_PER_CORE * usable_cpu_count())
    if card is None:
        return None
    return cost.flops / (_SHARE_OF_PEAK * 1e12 * card.tflops.get(dtype, card.tflops["fp32"]))


def _point_s(config: Config, on_gpu: bool, step_s: float) -> float:
    spec = policy_spec(config["policy"])
    has_new_context = on_gpu and not config["share_process"]
    start_s = max(_PER_GPU_POINT_S if has_new_context else _PER_CPU_POINT_S, config["rest_s"] or 0)
    lead_in_s = 0.0
    if on_gpu and (spec.is_continuous or not config["monitor"].get("follow_policy")):
        monitors = (monitor for monitor in config["monitor"].values() if isinstance(monitor, dict))
        lead_in_s = max((monitor.get("lead_in_s", 0) for monitor in monitors), default=0)
    return start_s + lead_in_s + spec.duration_s(on_gpu, step_s) + _EXTRA_CALLS * step_s
