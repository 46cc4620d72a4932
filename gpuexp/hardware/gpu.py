"""Plain descriptions of a GPU, which a process can use without starting CUDA."""

from collections.abc import MutableSequence
from dataclasses import dataclass
from typing import Any, TypedDict

from gpuexp.hardware.host.topology import parse_ids


@dataclass(frozen=True)
class Gpu:
    # As in placement.device. It differs between processes, by CUDA_VISIBLE_DEVICES.
    device: str
    uuid: str
    name: str
    # Why torch cannot use it, and the fix. None if it can.
    obstacle: str | None = None
    # Its compute capability, as 90 for 9.0.
    capability: int | None = None


class DeviceInfo(TypedDict, total=False):
    """A point's device, as its record describes it. A CPU has only the first three keys."""

    # "cuda" or "cpu".
    type: str
    name: str
    threads: int
    index: int
    uuid: str
    compute_capability: list[int]
    sm_count: int
    l2_bytes: int
    memory_bytes: int
    driver: str
    max_sm_clock_mhz: int
    power_limit_w: float
    # Why NVML did not give one of the last three keys, by that key.
    unavailable: dict[str, str]


def peer_number(own: int, named: int | None, count: int) -> int:
    """The index of the GPU to copy to: the one named, or else the next after `own`."""
    return (own + 1) % count if named is None else named


def listed_gpus(value: Any, count: int = 0) -> list[int]:
    """The indices that placement.devices names, on a machine with `count` GPUs.

    Raises ValueError if the value is malformed, is empty or names a GPU twice.
    """
    if value == "all":
        return list(range(count))
    items = value if isinstance(value, MutableSequence) else [value]
    numbers = [n for item in items for n in sorted(parse_ids(str(item).removeprefix("cuda:")))]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(value)
    return numbers
