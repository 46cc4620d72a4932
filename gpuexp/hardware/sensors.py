"""NVML's sensors. A sensor takes a device's description, and returns a function that reads it.

They run in the polling process, and need no privileges. A reading has a value for each channel: a
number, or the reason why there is none.
"""

import ctypes
import os
from collections.abc import Callable, Sequence
from functools import cache, partial
from time import monotonic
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

_KIB, _MIB, _GB = 2**10, 2**20, 1e9
_ALL_LINKS = 0xFFFFFFFF

# The channels of each sensor of the card's health.
HEALTH_CHANNELS = {
    "ecc": ("ecc_corrected", "ecc_uncorrected"),
    "sram": ("sram_uncorrected",),
    "sram_flag": ("sram_threshold_exceeded",),
    "pages": ("pages_retired", "page_retirement_pending"),
    "rows": ("rows_remapped", "row_remap_pending", "row_remap_failed"),
    "link": ("link_lanes", "link_generation"),
    "link_limits": ("link_max_lanes", "link_max_generation"),
    "mig": ("mig_enabled",),
    "default_power_limit": ("default_power_limit_w",),
}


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


def gauge(query: Callable[[Any], float]) -> Callable[[DeviceInfo], Read]:
    """The same for a sensor with a single channel."""
    return sensor(lambda handle: [query(handle)])


energy_j = gauge(lambda card: nvml.nvmlDeviceGetTotalEnergyConsumption(card) / 1000)
power_instant_w = gauge(lambda card: field_values(card, [nvml.NVML_FI_DEV_POWER_INSTANT])[0] / 1000)
power_usage_w = gauge(lambda card: nvml.nvmlDeviceGetPowerUsage(card) / 1000)
power_limit_w = gauge(lambda card: nvml.nvmlDeviceGetEnforcedPowerLimit(card) / 1000)
default_power_limit = gauge(lambda card: nvml.nvmlDeviceGetPowerManagementDefaultLimit(card) / 1000)
sm_clock_mhz = gauge(lambda card: nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_SM))
memory_clock_mhz = gauge(lambda card: nvml.nvmlDeviceGetClockInfo(card, nvml.NVML_CLOCK_MEM))
gpu_busy = gauge(lambda card: nvml.nvmlDeviceGetUtilizationRates(card).gpu / 100)
temperature_c = gauge(lambda card: nvml.nvmlDeviceGetTemperature(card, nvml.NVML_TEMPERATURE_GPU))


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


def pcie(device: DeviceInfo) -> Read:
    """Reads PCIe traffic in GB/s. NVML's byte counters would wrap many times between readings."""
    handle = handle_of(device["uuid"])
    if has_gpm(handle):
        metrics = "NVML_GPM_METRIC_PCIE_TX_PER_SEC", "NVML_GPM_METRIC_PCIE_RX_PER_SEC"
        return gpm_reader(handle, metrics, scale=_MIB / _GB)
    # Each of these calls samples the link for 20 ms.
    counters = nvml.NVML_PCIE_UTIL_TX_BYTES, nvml.NVML_PCIE_UTIL_RX_BYTES
    return lambda: [nvml.nvmlDeviceGetPcieThroughput(handle, c) * _KIB / _GB for c in counters]


def nvlink(device: DeviceInfo) -> Read:
    """Reads NVLink traffic in GB/s, over all of the card's links."""
    handle = handle_of(device["uuid"])
    ids = nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX
    earlier: tuple[float, list[float]] | None = None

    def read() -> list[float] | None:
        nonlocal earlier
        try:
            counts_kib = field_values(handle, [(field, _ALL_LINKS) for field in ids])
        except nvml.NVMLError_NotSupported as error:
            raise LookupError(
                "This card has no NVLink that is up, or hides its counters."
            ) from error
        before, earlier = earlier, (monotonic(), counts_kib)
        if before is None:
            return None
        pairs = zip(counts_kib, before[1], strict=True)
        return [(now - then) * _KIB / _GB / (earlier[0] - before[0]) for now, then in pairs]

    return read


@sensor
def ecc(handle: Any) -> list[float]:
    kinds = nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
    try:
        return [nvml.nvmlDeviceGetTotalEccErrors(handle, k, nvml.NVML_VOLATILE_ECC) for k in kinds]
    except nvml.NVMLError_NotSupported as error:
        raise LookupError("This card has no ECC, has it off, or hides its counts.") from error


@sensor
def sram(handle: Any) -> list[float]:
    kind, location = nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED, nvml.NVML_MEMORY_LOCATION_SRAM
    return [nvml.nvmlDeviceGetMemoryErrorCounter(handle, kind, nvml.NVML_AGGREGATE_ECC, location)]


@sensor
def sram_flag(handle: Any) -> list[float]:
    status = nvml.c_nvmlEccSramErrorStatus_v1_t()
    nvml.nvmlDeviceGetSramEccErrorStatus(handle, ctypes.byref(status))
    return [bool(status.bThresholdExceeded)]


@sensor
def pages(handle: Any) -> list[float]:
    causes = (
        nvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
        nvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
    )
    count = sum(len(nvml.nvmlDeviceGetRetiredPages(handle, cause)) for cause in causes)
    return [count, bool(nvml.nvmlDeviceGetRetiredPagesPendingStatus(handle))]


@sensor
def rows(handle: Any) -> list[float]:
    corrected, uncorrected, is_pending, has_failed = nvml.nvmlDeviceGetRemappedRows(handle)
    return [corrected + uncorrected, bool(is_pending), bool(has_failed)]


@sensor
def link(handle: Any) -> list[float]:
    lanes = nvml.nvmlDeviceGetCurrPcieLinkWidth(handle)
    return [lanes, nvml.nvmlDeviceGetCurrPcieLinkGeneration(handle)]


@sensor
def link_limits(handle: Any) -> list[float]:
    lanes = nvml.nvmlDeviceGetMaxPcieLinkWidth(handle)
    return [lanes, nvml.nvmlDeviceGetMaxPcieLinkGeneration(handle)]


def mig(device: DeviceInfo) -> Read:
    if " MIG " in device["name"]:  # a slice, which NVML may not find by its UUID
        return lambda: [1]
    handle = handle_of(device["uuid"])

    def read() -> list[float]:
        try:
            return [nvml.nvmlDeviceGetMigMode(handle)[0]]
        except nvml.NVMLError_NotSupported:  # the card has no MIG
            return [0]

    return read
