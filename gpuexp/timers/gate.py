"""A blocking kernel: the GPU waits while the host queues work behind it."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from gpuexp.hardware.cuda.kernels import Kernel


class Gate:
    """Blocks the current stream with a spinning kernel, while the host queues work behind it.

    Synchronize the device before dropping this object, since the kernel reads its memory.
    """

    def __init__(self, device: torch.device, timeout_s: float) -> None:
        self._kernel = Kernel("gpuexp_gate", device)
        self._timeout_ns = round(timeout_s * 1e9)
        # The host writes the last ticket released into [0]. The kernel sets [1] if it times out.
        self._pinned = torch.zeros(2, dtype=torch.int64, device="cpu", pin_memory=True)
        self._flags = self._pinned.numpy()
        self._ticket = 0

    @contextmanager
    def closed(self) -> Iterator[None]:
        self._ticket += 1
        self._kernel(self._pinned.data_ptr(), self._ticket, self._timeout_ns)
        try:
            yield
        finally:
            self._flags[0] = self._ticket

    @property
    def timed_out(self) -> bool:
        """Whether the kernel gave up, as it does if the host waits for the blocked GPU."""
        return bool(self._flags[1])
