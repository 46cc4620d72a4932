"""NVML's sensors. A sensor takes a device's description, and returns a function that reads it.

They run in the polling process, and need no privileges. A reading has a value for each channel: a
number, or the reason why there is none.
"""

import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import MissingBindingError, describe_error, handle_by_uuid, nvml
from gpuexp.hardware.nvml.processes import Children, compute_pids, count_competitors

Read = Callable[[], Sequence[float | str] | None]

# The bits of nvmlClocksEventReasons in nvml.h. pynvml's names for them differ between releases.
THROTTLE_MASKS = {
    "throttled_power": 0x4,
    "throttled_thermal": 0x20 | 0x40,
    "throttled_power_brake": 0x80,
    "throttled_hardware": 0x8,
    "throttled_sync_boost": 0x10,
    "throttled_by_setting": 0x2,
}
GPM_METRICS = {
    "sm_active": "NVML_GPM_METRIC_SM_UTIL",
    "sm_occupancy": "NVML_GPM_METRIC_SM_OCCUPANCY",
    "tensor_active": "NVML_GPM_METRIC_ANY_TENSOR_UTIL",
    "dram_active": "NVML_GPM_METRIC_DRAM_BW_UTIL",
}
# The member of a field's value that holds it, by nvmlValueType_t.
_FIELD_MEMBERS = {0: "dVal", 1: "uiVal", 2: "ulVal", 3: "ullVal", 4: "sllVal"}


@cache
def handle_of(uuid: str) -> Any:
    """NVML's handle of a card, found by UUID since NVML's indices ignore CUDA_VISIBLE_DEVICES."""
    nvml.nvmlInit()
    try:
        return handle_by_uuid(uuid)
    except nvml.NVMLError_NotFound as error:
        raise LookupError(
            f"NVML knows no card {uuid}. A MIG slice has no power or utilization of its own."
        ) from error


def sensor(query: Callable[[Any], Sequence[float]]) -> Callable[[DeviceInfo], Read]:
    """Makes a sensor from a function that reads its values through the card's NVML handle."""
    return lambda device: partial(query, handle_of(device["uuid"]))


energy_j = sensor(lambda card: [nvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1000])
power_usage_w = sensor(lambda card: [nvml.nvmlDeviceGetPowerUsage(card) / 1000])
power_limit_w = sensor(lambda card: [nvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1000])
sm_clock_mhz = sensor(lambda card: [nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_SM)])
memory_clock_mhz = sensor(lambda card: [nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_MEM)])
gpu_busy = sensor(lambda card: [nvml.nvmlDeviceGetUtilizationRates(card).gpu / 100])


@sensor
def temperature_c(handle: Any) -> list[float]:
    return [nvml.nvmlDeviceGetTemperature(handle, nvml.NVML_TEMPERATURE_GPU)]


@sensor
def power_instant_w(handle: Any) -> list[float]:
    return [field_values(handle, [nvml.NVML_FI_DEV_POWER_INSTANT])[0] / 1000]


def power_usage_lag_s(device: DeviceInfo) -> float:
    """nvmlDeviceGetPowerUsage averages over a second on every card after the A100."""
    return 1.0 if tuple(device["compute_capability"]) > (8, 0) else 0.0


def field_values(handle: Any, ids: Sequence[int | tuple[int, int]]) -> list[float]:
    """Reads several of NVML's fields. Each is an id, or an id and its scope, such as a link."""
    fields = nvml.nvmlDeviceGetFieldValues(handle, ids)
    for field in fields:
        if field.nvmlReturn != nvml.NVML_SUCCESS:  # each field has its own return code
            raise nvml.NVMLError(field.nvmlReturn)
    return [getattr(field.value, _FIELD_MEMBERS[field.valueType]) for field in fields]


@sensor
def throttling(handle: Any) -> list[float]:
    try:
        reasons = nvml.nvmlDeviceGetCurrentClocksEventReasons(handle)
    except (MissingBindingError, nvml.NVMLError_FunctionNotFound):  # its name before driver 535
        reasons = nvml.nvmlDeviceGetCurrentClocksThrottleReasons(handle)
    return [int(bool(reasons & mask)) for mask in THROTTLE_MASKS.values()]


def gpm(device: DeviceInfo) -> Read:
    """Reads GPU Performance Monitoring: the share of the SMs, tensor cores and memory in use."""
    handle = handle_of(device["uuid"])
    if not has_gpm(handle):
        raise LookupError("This card has no GPM counters; they came with Hopper.")
    return gpm_reader(handle, list(GPM_METRICS.values()), scale=0.01)


def has_gpm(handle: Any) -> bool:
    try:
        return bool(nvml.nvmlGpmQueryDeviceSupport(handle).isSupportedDevice)
    except (nvml.NVMLError_NotSupported, nvml.NVMLError_FunctionNotFound):
        return False


def gpm_reader(handle: Any, metrics: Sequence[str], scale: float) -> Read:
    """Reads these GPM metrics, given by the names of their constants.

    Each reading covers the time since the one before, which must be over 100 ms. The first is None.
    """
    metric_ids = [getattr(nvml, name) for name in metrics]
    samples = [nvml.nvmlGpmSampleAlloc(), nvml.nvmlGpmSampleAlloc()]
    has_earlier = False

    def read() -> list[float | str] | None:
        nonlocal has_earlier
        nvml.nvmlGpmSampleGet(handle, samples[0])
        samples.reverse()
        if not has_earlier:
            has_earlier = True
            return None
        request = nvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = nvml.NVML_GPM_METRICS_GET_VERSION, len(metric_ids)
        request.sample1, request.sample2 = samples
        for index, metric_id in enumerate(metric_ids):
            request.metrics[index].metricId = metric_id
        nvml.nvmlGpmMetricsGet(request)
        return [
            metric.value * scale
            if metric.nvmlReturn == nvml.NVML_SUCCESS
            else describe_error(nvml.NVMLError(metric.nvmlReturn))
            for metric in request.metrics[: len(metric_ids)]
        ]

    return read


def other_processes(device: DeviceInfo) -> Read:
    """Reads how many other processes compete for the GPU."""
    handle, children = handle_of(device["uuid"]), Children(os.getppid())

    def read() -> list[float | str]:
        if (count := count_competitors(handle, children)) is None:
            return ["NVML does not list even the measuring process, as in some containers."]
        return [count]

    return read


def child_processes(device: DeviceInfo) -> Read:
    """Reads how many of the processes that the step has started have the GPU open."""
    handle, children = handle_of(device["uuid"]), Children(os.getppid())
    return lambda: [children.count_on(compute_pids(handle))]
