"""The disturbance protocol."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from gpuexp.hardware.gpu import DeviceInfo


@dataclass(frozen=True)
class Victim:
    """The thread that is being measured, and its device."""

    pid: int
    thread_id: int
    device: DeviceInfo


class Disturbance(Protocol):
    """It runs in a process of its own. With `needs_gpu = True`, a CPU point is unsupported."""

    def open(self, victim: Victim) -> Callable[[], object]:
        """Returns a function that does a few milliseconds of work at most. It is called often."""
