"""The cards that NVML lists: their names, limits and PCIe links. It does not import torch."""

import os
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path
from typing import Any, cast

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import as_text, handle_by_uuid, is_nvml_error, nvml
from gpuexp.hardware.nvml.processes import count_competitors

# By generation: a PCIe lane's transfers per nanosecond, times the share that is not line coding.
_LANE_GBIT_S = {
    1: 2.5 * 8 / 10,
    2: 5 * 8 / 10,
    3: 8 * 128 / 130,
    4: 16 * 128 / 130,
    5: 32 * 128 / 130,
    6: 64 * 242 / 256,
}


@contextmanager
def initialized() -> Iterator[None]:
    """Initializes NVML for a block, and raises its errors there as UnsupportedError."""
    try:
        nvml.nvmlInit()
        try:
            yield
        finally:
            nvml.nvmlShutdown()
    except Exception as error:
        if not is_nvml_error(error):
            raise
        raise UnsupportedError(f"NVML: {error}") from error


@contextmanager
def driver_kept_open() -> Iterator[None]:
    """Keeps ECC counts, which without persistence mode reset when no process holds the driver."""
    with ExitStack() as stack:
        with suppress(UnsupportedError):  # the sensors fail too, and report why
            stack.enter_context(initialized())
            card_names()  # NVML opens a card when it first gets its handle
        yield


def card_names() -> list[str]:
    """The name of every card that the driver sees, whether or not torch can use it."""
    with initialized():
        handles = map(nvml.nvmlDeviceGetHandleByIndex, range(nvml.nvmlDeviceGetCount()))
        return [as_text(nvml.nvmlDeviceGetName(handle)) for handle in handles]


def has_other_processes(uuid: str) -> bool:
    """Whether another process competes with this one for the card. False if NVML cannot say."""
    with suppress(UnsupportedError), initialized():
        return bool(count_competitors(handle_by_uuid(uuid)))
    return False


def newest_cuda_of_driver() -> tuple[int, int]:
    with initialized():
        version: int = nvml.nvmlSystemGetCudaDriverVersion_v2()
    return version // 1000, version % 1000 // 10


def card_facts(uuid: str) -> DeviceInfo:
    """The driver's version, and the card's top clock and power limit, or why each is missing.

    It takes a UUID because NVML's indices ignore CUDA_VISIBLE_DEVICES.
    """
    queries: dict[str, Callable[[], Any]] = {
        "driver": lambda: as_text(nvml.nvmlSystemGetDriverVersion()),
        "max_sm_clock_mhz": lambda: nvml.nvmlDeviceGetMaxClockInfo(
            handle_by_uuid(uuid), nvml.NVML_CLOCK_SM
        ),
        "power_limit_w": lambda: nvml.nvmlDeviceGetEnforcedPowerLimit(handle_by_uuid(uuid)) / 1000,
    }
    facts: dict[str, Any] = {}
    try:
        with initialized():
            for name, query in queries.items():
                try:
                    facts[name] = query()
                except (nvml.NVMLError, UnsupportedError) as error:
                    cause = f"NVML: {error}" if is_nvml_error(error) else str(error)
                    facts.setdefault("unavailable", {})[name] = cause
    except UnsupportedError as error:
        facts["unavailable"] = dict.fromkeys(queries, str(error))
    return cast(DeviceInfo, facts)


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
    with initialized():
        count = nvml.nvmlDeviceGetCount()
        return [_slot(nvml.nvmlDeviceGetHandleByIndex(index)) for index in range(count)]


def host_link(uuid: str) -> Link:
    """The link over which this card reaches host memory."""
    if platform.machine() != "x86_64":
        raise UnsupportedError("On this kind of host, a GPU may reach memory over NVLink.")
    with initialized():
        return _link(handle_by_uuid(uuid))


def _slot(handle: Any) -> Slot:
    pci, link = nvml.nvmlDeviceGetPciInfo(handle), None
    with suppress(nvml.NVMLError, UnsupportedError):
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


def expected_gpu_name() -> str | None:
    """The first card's name, or None if points will run on the CPU. It does not import torch."""
    if are_gpus_hidden() or _torch_lacks_cuda():
        return None
    with suppress(UnsupportedError):
        return next(iter(card_names()), None)
    return None


def expected_gpu_count() -> int:
    if expected_gpu_name() is None:
        return 0
    count, listed = len(card_names()), os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        return count
    # CUDA reads the list up to its first entry that names no card.
    names = (name.strip() for name in listed.split(","))
    valid = takewhile(
        lambda n: int(n) < count if n.isdecimal() else n[:4] in ("GPU-", "MIG-"), names
    )
    return min(count, len(list(valid)))


def are_gpus_hidden() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0").strip() in ("", "-1")


def _torch_lacks_cuda() -> bool:
    """Reads torch's version.py as text, since importing torch takes seconds."""
    spec = find_spec("torch")
    path = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    text = path.read_text(errors="replace") if path and path.is_file() else ""
    return bool(re.search(r"^cuda\b.*= None$", text, re.MULTILINE))
