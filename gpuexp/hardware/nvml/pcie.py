"""Where each GPU is plugged in, and what its link can carry."""

import platform
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.nvml import session
from gpuexp.hardware.nvml.bindings import MissingBindingError, as_text, handle_by_uuid, nvml

# By generation: a PCIe lane's transfers per nanosecond, times the share that is not line coding.
_LANE_GBIT_S = {
    1: 2.5 * 8 / 10,
    2: 5 * 8 / 10,
    3: 8 * 128 / 130,
    4: 16 * 128 / 130,
    5: 32 * 128 / 130,
    6: 64 * 242 / 256,
}


@dataclass(frozen=True)
class Link:
    # The highest that both card and slot support. An idle card drops to a lower one.
    generation: int
    lanes: int
    max_lanes: int

    @property
    def peak_gb_s(self) -> float | None:
        """The bandwidth in one direction, including packet headers."""
        lane_gbit_s = _LANE_GBIT_S.get(self.generation)
        return lane_gbit_s * self.lanes / 8 if lane_gbit_s and self.lanes else None


@dataclass(frozen=True)
class Slot:
    name: str
    uuid: str
    address: str
    link: Link | None


def address_text(domain: int, bus: int, device: int) -> str:
    """A PCI address as sysfs writes it."""
    return f"{domain:04x}:{bus:02x}:{device:02x}.0"


def gpu_slots() -> list[Slot]:
    """Every card that the driver sees, in the order of nvidia-smi."""
    with session.initialized():
        count = nvml.nvmlDeviceGetCount()
        return [_slot(nvml.nvmlDeviceGetHandleByIndex(index)) for index in range(count)]


def host_link(uuid: str) -> Link:
    """The link over which this card reaches host memory."""
    if platform.machine() != "x86_64":
        raise UnsupportedError("On this kind of host, a GPU may reach memory over NVLink.")
    with session.initialized():
        return _link(handle_by_uuid(uuid))


def _slot(handle: Any) -> Slot:
    pci, link = nvml.nvmlDeviceGetPciInfo(handle), None
    with suppress(nvml.NVMLError, MissingBindingError):
        link = _link(handle)
    return Slot(
        as_text(nvml.nvmlDeviceGetName(handle)),
        as_text(nvml.nvmlDeviceGetUUID(handle)),
        address_text(pci.domain, pci.bus, pci.device),
        link,
    )


def _link(handle: Any) -> Link:
    return Link(
        nvml.nvmlDeviceGetMaxPcieLinkGeneration(handle),
        nvml.nvmlDeviceGetCurrPcieLinkWidth(handle),
        nvml.nvmlDeviceGetMaxPcieLinkWidth(handle),
    )
