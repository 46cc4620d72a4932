"""Runs a step under torch.compile, or as a CUDA graph."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.kernels import upload_graph
from gpuexp.hardware.cuda.private_torch import compiled_for, compiler_counts, pretending_to_capture
from gpuexp.support.words import gist

# The first call creates the optimizer's state, and the third replays torch.compile's CUDA graphs.
WARM_UP_CALLS = 3


def compile_module(
    module: torch.nn.Module, mode: str | None, device: torch.device
) -> Callable[..., Any]:
    inner = compiled_for(device, module, mode)

    def forward(*args: Any, **kwargs: Any) -> Any:
        torch.compiler.cudagraph_mark_step_begin()
        return inner(*args, **kwargs)

    return forward


class Compilation:
    """Warms a compiled step up, and keeps the time that took and the compiler's counters."""

    def __init__(self, run: Callable[[], object], device: torch.device) -> None:
        start_s = time.perf_counter()
        for _ in range(WARM_UP_CALLS):
            run()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        self.spent_s, self.counts = time.perf_counter() - start_s, compiler_counts()
        if not self.counts.graphs:
            raise UnsupportedError(
                "torch.compile compiled no part of this model. Check that TORCH_COMPILE_DISABLE "
                "and TORCHDYNAMO_DISABLE are unset, or use workload.execution=eager."
            )


class Graph:
    """A step captured as a CUDA graph. Each call replays it into the same result tensors."""

    def __init__(
        self, run: Callable[[], object], device: torch.device, has_backward: bool = True
    ) -> None:
        self._run, self._graph = run, torch.cuda.CUDAGraph()
        self._stream = torch.cuda.Stream(device)
        self._device = device
        self.result: object = None
        # Autograd remembers the stream of its first pass, and the default one cannot be captured.
        # Only training switches: eager work on a second stream slows every graph (pytorch#161104).
        with self._on_own_stream() if has_backward else nullcontext():
            for _ in range(WARM_UP_CALLS):
                run()
        self._capture()
        upload_graph(self._graph)

    def __call__(self) -> object:
        self._graph.replay()
        return self.result

    def uncaptured(self) -> object:
        """One eager call, in which libraries take the code paths that they took in the capture."""
        with pretending_to_capture():
            return self._run()

    def release(self) -> None:
        """Frees the graph's memory, which an eager call cannot use."""
        self.result = None
        self._graph.reset()
        torch.cuda.empty_cache()

    @contextmanager
    def _on_own_stream(self) -> Iterator[None]:
        torch.cuda.synchronize(self._device)
        with torch.cuda.stream(self._stream):
            yield
        torch.cuda.synchronize(self._device)

    def _capture(self) -> None:
        try:
            # The outer block restores the caller's stream, which a failed capture does not.
            with self._on_own_stream(), torch.cuda.graph(self._graph, stream=self._stream):
                self.result = self._run()
        except RuntimeError as error:
            cause = error.__context__ or error
            if isinstance(cause, torch.OutOfMemoryError):
                raise cause from None
            raise UnsupportedError(
                f"The step cannot be captured as a CUDA graph ({gist(str(cause))}). It must not "
                "wait for the GPU, or copy from the host. Use workload.execution=eager, where "
                "explain=operators names each wait."
            ) from None
