"""Finds out what can be measured on this machine, by trying it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import TypedDict

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.architectures import lacks_dtype
from gpuexp.hardware.cuda.device import (
    describe_device,
    gpus_behind,
    list_gpus,
    select_device,
    why_no_gpu,
)
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.host import affinity
from gpuexp.hardware.host.topology import Topology
from gpuexp.hardware.layout import Layout, describe_layout
from gpuexp.hardware.nvml import inventory
from gpuexp.hardware.peaks import find_card
from gpuexp.measuring.environment import host_environment, new_record
from gpuexp.measuring.gpu_lock import GpuLock
from gpuexp.measuring.measurement import describe_process, measure_step
from gpuexp.measuring.point import build_step
from gpuexp.planning.building import build_plan
from gpuexp.results.record import Record
from gpuexp.results.stored import Environment

_SMALL_POINT = ["shape.size=256", "policy=fixed", "policy.warmup=1", "policy.iterations=2"]
_SENSOR_METRICS = ("power_w", "gpu_busy", "sm_active", "sm_clock_mhz", "throttled_power")
_MONITORED_POINT = ["workload=spin", "monitor=auto"]


class Check(TypedDict):
    available: bool
    detail: str


class Diagnosis(Environment):
    topology: Layout
    checks: dict[str, Check]


def diagnose(device_name: str) -> Diagnosis:
    placement = f"placement.device={device_name}"
    plans = {
        group: build_plan([f"{group}=glob(*)", placement, "monitor=none", *_SMALL_POINT])
        for group in ("dtype", "timer")
    }
    (device, gpu_check), environment = _choose_device(device_name), host_environment()
    environment["versions"].update(torch=str(torch.__version__), cuda=torch.version.cuda)
    description = describe_device(device)
    checks = {
        "gpu": gpu_check,
        "nvml": _attempt(_check_nvml),
        "mfu": _attempt(partial(_check_peaks, description)),
        "mlflow": _attempt(_check_mlflow),
        "numa": _attempt(_check_numa),
    }
    [monitored] = build_plan([placement, *_MONITORED_POINT]).points
    with GpuLock("gpuexp doctor") as gpu_lock:
        gpu_lock.acquire(gpus_behind(device))
        for point in (point for plan in plans.values() for point in plan.points):
            record = new_record(point, environment)
            checks[point.label] = _attempt(partial(_try_point, record, device))
        checks.update(_try_monitors(new_record(monitored, environment), device))
    slots = []
    with suppress(UnsupportedError):  # the check of NVML says why
        slots = inventory.gpu_slots()
    topology = describe_layout(Topology(), slots)
    return {**environment, "device": description, "topology": topology, "checks": checks}


def _attempt(check: Callable[[], str]) -> Check:
    try:
        return {"available": True, "detail": check()}
    except Exception as error:  # any error is what the check reports
        return {"available": False, "detail": str(error).partition("\n")[0]}


def _choose_device(name: str) -> tuple[torch.device, Check]:
    """If torch cannot use the GPU, the check says why, and the others are made on the CPU."""
    gpus = list_gpus()
    obstacles = list(dict.fromkeys(gpu.obstacle for gpu in gpus if gpu.obstacle))
    try:
        device = select_device(name)
    except UnsupportedError as error:
        if name != "auto" and str(error) not in obstacles:
            raise
        detail = f"{error} The checks below ran on the CPU."
        return torch.device("cpu"), {"available": False, "detail": detail}
    if not gpus:
        return device, {"available": False, "detail": f"{why_no_gpu()}, so points run on the CPU."}
    usable = sum(not gpu.obstacle for gpu in gpus)
    sentences = [f"{usable} visible to torch", *obstacles] if usable else obstacles
    return device, {"available": bool(usable), "detail": ". ".join(sentences)}


def _check_nvml() -> str:
    if not (names := inventory.card_names()):
        raise UnsupportedError("NVML lists no card.")
    return ", ".join(names)


def _check_peaks(device: DeviceInfo) -> str:
    if (card := find_card(device)) is None:
        raise UnsupportedError(
            f"No peak is known for {device['name']}. Supply one, as in peaks.fp32=TFLOPS."
        )
    return ", ".join(f"{dtype} {peak:g}" for dtype, peak in card.tflops.items()) + " TFLOP/s"


def _check_mlflow() -> str:
    for module in ("mlflow", "sqlalchemy", "alembic"):
        if find_spec(module) is None:
            raise UnsupportedError(f"{module} is not installed. Install it, or use tracking=none.")
    return "installed"


def _check_numa() -> str:
    def bind_and_look() -> str:
        node = min(Topology().allowed_memory_nodes, default=0)
        affinity.bind_memory(node)
        page = torch.ones(1)
        affinity.bytes_by_node(page.data_ptr(), page.nbytes)
        return "memory can be bound to a node, and its pages found"

    with ThreadPoolExecutor(1) as pool:  # a memory policy ends with its thread
        return pool.submit(bind_and_look).result()


def _try_point(record: Record, device: torch.device) -> str:
    describe_process(record, device)
    measure_step(record, device, partial(build_step, record.config, device))
    asked, ran = record.config["dtype"]["name"], record.method["dtype_ran"]
    if asked != ran:
        raise UnsupportedError(f"It runs as {ran} on {record.environment['device']['name']}.")
    if lacks_dtype(record.environment["device"], ran):
        raise UnsupportedError(f"{record.environment['device']['name']} only emulates it.")
    return "a small product was timed and checked"


def _try_monitors(record: Record, device: torch.device) -> dict[str, Check]:
    outcome = _attempt(partial(_try_point, record, device))

    def reading(name: str) -> str:
        if name not in record.metrics:
            raise UnsupportedError(record.unavailable.get(name, outcome["detail"]))
        return f"{record.metrics[name]:.4g} beside a one-thread kernel"

    return {name: _attempt(partial(reading, name)) for name in _SENSOR_METRICS}
