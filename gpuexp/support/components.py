"""Builds the object that a config option names. Built-ins and plugins come the same way."""

import pkgutil
import re
from collections.abc import Mapping
from typing import Any

# These keys of an option are for gpuexp, and do not go to the constructor: the built-in that the
# option is or extends, a class of the user's, and what a plugin says of its workload.
BASE_KEY, TARGET_KEY, SPEC_KEY = RESERVED_KEYS = ("_base_", "_target_", "_spec_")

WALL_TIMER = {BASE_KEY: "timer/wall", "name": "wall"}

# Configs are stored with the names on the left, so that a class may move.
BUILT_IN_CLASSES = {
    "disturbance/busy_core": "gpuexp.disturbances.busy_core.BusyCore",
    "disturbance/gpu_process": "gpuexp.disturbances.gpu_process.GpuProcess",
    "disturbance/memory": "gpuexp.disturbances.memory.MemoryTraffic",
    "disturbance/nvml_poller": "gpuexp.disturbances.nvml_poller.NvmlPoller",
    "inputs/normal": "gpuexp.workloads.inputs.Normal",
    "inputs/constant": "gpuexp.workloads.inputs.Constant",
    "inputs/uniform": "gpuexp.workloads.inputs.Uniform",
    "monitor/clocks": "gpuexp.monitors.gauges.ClockMonitor",
    "monitor/energy": "gpuexp.monitors.energy.EnergyMonitor",
    "monitor/health": "gpuexp.monitors.gauges.HealthMonitor",
    "monitor/links": "gpuexp.monitors.gauges.LinkMonitor",
    "monitor/memory": "gpuexp.monitors.memory.MemoryMonitor",
    "monitor/neighbours": "gpuexp.monitors.gauges.NeighbourMonitor",
    "monitor/polled_power": "gpuexp.monitors.polled_power.PolledPowerMonitor",
    "monitor/trace": "gpuexp.monitors.trace.TraceMonitor",
    "monitor/utilization": "gpuexp.monitors.gauges.UtilizationMonitor",
    "policy/burst": "gpuexp.policies.burst.Burst",
    "policy/fixed": "gpuexp.policies.fixed.Fixed",
    "policy/paced": "gpuexp.policies.paced.Paced",
    "policy/sustained": "gpuexp.policies.sustained.Sustained",
    "policy/turns": "gpuexp.policies.turns.Turns",
    "timer/auto": "gpuexp.timers.auto.AutoTimer",
    "timer/cupti": "gpuexp.timers.cupti.CuptiTimer",
    "timer/event": "gpuexp.timers.event.EventTimer",
    "timer/graph": "gpuexp.timers.graph.GraphTimer",
    "timer/wall": "gpuexp.timers.wall.WallTimer",
    "workload/attention": "gpuexp.workloads.attention.Attention",
    "workload/burn": "gpuexp.workloads.burn.Burn",
    "workload/collective": "gpuexp.workloads.collective.Collective",
    "workload/copy": "gpuexp.workloads.copy.Copy",
    "workload/custom": "gpuexp.workloads.custom.Custom",
    "workload/gemm": "gpuexp.workloads.gemm.Gemm",
    "workload/kernel": "gpuexp.workloads.kernel.Kernel",
    "workload/matmul_chain": "gpuexp.workloads.matmul_chain.MatmulChain",
    "workload/memtest": "gpuexp.workloads.memtest.Memtest",
    "workload/model": "gpuexp.workloads.model.Model",
    "workload/pointer_chase": "gpuexp.workloads.pointer_chase.PointerChase",
    "workload/program": "gpuexp.workloads.program.Program",
    "workload/round_trip": "gpuexp.workloads.round_trip.RoundTrip",
    "workload/spin": "gpuexp.workloads.spin.Spin",
    "workload/stream": "gpuexp.workloads.stream.Stream",
    "workload/transformer": "gpuexp.workloads.transformer.Transformer",
}


def without_built_in_path(option: dict[str, Any]) -> dict[str, Any]:
    """Keeps `_target_` only if it names a class of the user's."""
    target = option.get(TARGET_KEY, "")
    base = _BASES.get(_without_module(str(target)))
    if target is not None and base is None:
        return option
    rest = {key: value for key, value in option.items() if key != TARGET_KEY}
    return rest | {BASE_KEY: base} if base else rest


def _without_module(path: str) -> str:
    """Format 1 stored the paths of classes, some of which have since moved within their package."""
    return re.sub(r"^(gpuexp\.\w+)\.\w+\.", r"\1.", path)


_BASES = {_without_module(path): base for base, path in BUILT_IN_CLASSES.items()}


def build_component(option: Mapping[str, Any], *also_reserved: str) -> Any:
    reserved = (*RESERVED_KEYS, "name", *also_reserved)
    arguments = {key: value for key, value in option.items() if key not in reserved}
    path = option.get(TARGET_KEY) or BUILT_IN_CLASSES[option[BASE_KEY]]
    return pkgutil.resolve_name(path)(**arguments)
