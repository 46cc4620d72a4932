"""What NVML knows about a card. Nothing here changes a setting."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.hardware.nvml.bindings import as_text, handle_by_uuid, is_nvml_error, nvml
from gpuexp.hardware.nvml.processes import count_competitors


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
                except nvml.NVMLError as error:
                    facts.setdefault("unavailable", {})[name] = f"NVML: {error}"
                except UnsupportedError as error:
                    facts.setdefault("unavailable", {})[name] = str(error)
    except UnsupportedError as error:
        facts["unavailable"] = dict.fromkeys(queries, str(error))
    return cast(DeviceInfo, facts)
