"""Finds GPU kernels that no torch operator launched: Triton's, an extension's, or a graph's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import torch

from gpuexp.errors import TimerRefusedError
from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.timers.activity import BEGIN, END, split_into_brackets
from gpuexp.timers.cupti import recording


class OwnKernels:
    """Launches marker kernels around each gap between operators, to see what runs there."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._markers: tuple[Kernel, Kernel] | None = None
        self._gaps = 1
        # It stays empty on a CPU, or if CUPTI is not available.
        self.names: list[str] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._device.type == "cuda":
                with suppress(TimerRefusedError):
                    activities = stack.enter_context(recording(self._device))
                    self._markers = Kernel(BEGIN, self._device), Kernel(END, self._device)
                    self._markers[0]()
                    stack.callback(self._markers[1])
            yield
        if self._markers:
            with suppress(TimerRefusedError):  # its buffers overflowed
                gaps = split_into_brackets(activities, self._gaps)
                names = dict.fromkeys(activity.name for gap in gaps for activity in gap.work)
                self.names = [name for name in names if not name.startswith(("Memcpy", "Memset"))]

    @contextmanager
    def within_operator(self) -> Iterator[None]:
        if self._markers is None:
            yield
            return
        begin_gap, end_gap = self._markers
        end_gap()
        try:
            yield
        finally:
            self._gaps += 1
            begin_gap()
