"""NVML's account of a card's condition. Reading it needs no privilege."""

import ctypes

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import nvml
from gpuexp.hardware.sensors import Read, handle_of

# By a sensor's name, its channels.
CHANNELS = {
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


def ecc(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    kinds = nvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED

    def read() -> list[float]:
        try:
            return [
                nvml.nvmlDeviceGetTotalEccErrors(handle, kind, nvml.NVML_VOLATILE_ECC)
                for kind in kinds
            ]
        except nvml.NVMLError_NotSupported as error:
            raise LookupError("This card has no ECC, has it off, or hides its counts.") from error

    return read


def sram(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    counter = (
        nvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED,
        nvml.NVML_AGGREGATE_ECC,
        nvml.NVML_MEMORY_LOCATION_SRAM,
    )
    return lambda: [nvml.nvmlDeviceGetMemoryErrorCounter(handle, *counter)]


def sram_flag(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])

    def read() -> list[float]:
        status = nvml.c_nvmlEccSramErrorStatus_v1_t()
        nvml.nvmlDeviceGetSramEccErrorStatus(handle, ctypes.byref(status))
        return [bool(status.bThresholdExceeded)]

    return read


def pages(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    causes = (
        nvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS,
        nvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR,
    )

    def read() -> list[float]:
        count = sum(len(nvml.nvmlDeviceGetRetiredPages(handle, cause)) for cause in causes)
        return [count, bool(nvml.nvmlDeviceGetRetiredPagesPendingStatus(handle))]

    return read


def rows(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])

    def read() -> list[float]:
        corrected, uncorrected, is_pending, has_failed = nvml.nvmlDeviceGetRemappedRows(handle)
        return [corrected + uncorrected, bool(is_pending), bool(has_failed)]

    return read


def link(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    return lambda: [
        nvml.nvmlDeviceGetCurrPcieLinkWidth(handle),
        nvml.nvmlDeviceGetCurrPcieLinkGeneration(handle),
    ]


def link_limits(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    return lambda: [
        nvml.nvmlDeviceGetMaxPcieLinkWidth(handle),
        nvml.nvmlDeviceGetMaxPcieLinkGeneration(handle),
    ]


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


def default_power_limit(device: DeviceInfo) -> Read:
    handle = handle_of(device["uuid"])
    return lambda: [nvml.nvmlDeviceGetPowerManagementDefaultLimit(handle) / 1000]
