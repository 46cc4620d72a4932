"""Prints NVML's answers about the first card's condition, for data/h100_health.json."""

import ctypes
import json

import pynvml

ERROR_KINDS = pynvml.NVML_MEMORY_ERROR_TYPE_CORRECTED, pynvml.NVML_MEMORY_ERROR_TYPE_UNCORRECTED
SRAM = ERROR_KINDS[1], pynvml.NVML_AGGREGATE_ECC, pynvml.NVML_MEMORY_LOCATION_SRAM
CALLS = [
    *(("TotalEccErrors", kind, pynvml.NVML_VOLATILE_ECC) for kind in ERROR_KINDS),
    ("MemoryErrorCounter", *SRAM),
    ("RemappedRows",),
    ("RetiredPages", pynvml.NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS),
    ("RetiredPages", pynvml.NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR),
    ("RetiredPagesPendingStatus",),
    ("SramEccErrorStatus",),
    ("CurrPcieLinkWidth",),
    ("MaxPcieLinkWidth",),
    ("CurrPcieLinkGeneration",),
    ("MaxPcieLinkGeneration",),
    ("MigMode",),
    ("PowerManagementDefaultLimit",),
]


def ask(handle, name, of):
    try:
        if name == "SramEccErrorStatus":  # it fills in a struct
            status = pynvml.c_nvmlEccSramErrorStatus_v1_t()
            pynvml.nvmlDeviceGetSramEccErrorStatus(handle, ctypes.byref(status))
            return {"answer": {"bThresholdExceeded": status.bThresholdExceeded}}
        return {"answer": getattr(pynvml, f"nvmlDeviceGet{name}")(handle, *of)}
    except pynvml.NVMLError as error:
        return {"error": error.value}


if __name__ == "__main__":
    pynvml.nvmlInit()
    card = pynvml.nvmlDeviceGetHandleByIndex(0)
    print(json.dumps([{"get": name, "of": of, **ask(card, name, of)} for name, *of in CALLS]))
