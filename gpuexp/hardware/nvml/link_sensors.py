"""NVML's counters of link traffic, in GB/s as the GPU sends and receives it."""

from time import monotonic

from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import nvml
from gpuexp.hardware.sensors import Read, field_values, gpm_reader, handle_of, has_gpm

PCIE_CHANNELS = ("pcie_tx_gb_s", "pcie_rx_gb_s")
NVLINK_CHANNELS = ("nvlink_tx_gb_s", "nvlink_rx_gb_s")
_KIB, _MIB, _GB = 2**10, 2**20, 1e9
_ALL_LINKS = 0xFFFFFFFF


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
