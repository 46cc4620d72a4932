"""CUDA events around replays of the step as a CUDA graph, which leaves out the host's time."""

from collections.abc import Callable
from dataclasses import replace

import torch

from gpuexp.errors import TimerRefusedError
from gpuexp.hardware.cuda.device_memory import wait_for_freed_memory
from gpuexp.hardware.cuda.kernels import upload_graph
from gpuexp.timers.base import Sampling, Task, Traits
from gpuexp.timers.event import EventTimer

# Enough to hide the gap between replays, and quick to capture.
_MAX_CALLS_PER_GRAPH = 256


class GraphTimer:
    traits = Traits(needs_gpu=True, follows_one_stream=True, eager=False, min_sample_s=1e-3)

    def __init__(self) -> None:
        self._graphs: dict[tuple[Callable[[], object], int], torch.cuda.CUDAGraph] = {}

    def time(self, task: Task, sampling: Sampling) -> list[float]:
        starts = range(0, sampling.calls, _MAX_CALLS_PER_GRAPH)
        graphs = [self._graph(task, min(_MAX_CALLS_PER_GRAPH, sampling.calls - n)) for n in starts]

        def replay() -> None:
            for graph in graphs:
                graph.replay()

        seconds = EventTimer().time(replace(task, run=replay), replace(sampling, calls=1))
        return [sample_s / sampling.calls for sample_s in seconds]

    def _graph(self, task: Task, calls: int) -> torch.cuda.CUDAGraph:
        if (task.run, calls) not in self._graphs:
            self._graphs[task.run, calls] = _capture(task, calls)
        return self._graphs[task.run, calls]


def _capture(task: Task, calls: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    try:
        # The outer block restores the caller's stream, which a failed capture does not.
        with torch.cuda.stream(torch.cuda.current_stream()), torch.cuda.graph(graph):
            for _ in range(calls):
                task.run()
    except RuntimeError as error:
        _leave_capture_mode()
        if isinstance(error, torch.OutOfMemoryError):
            raise
        cause = str(error.__context__ or error).splitlines()[0]
        raise TimerRefusedError(
            f"The step cannot be captured as a CUDA graph ({cause}). It must be warmed up, must "
            "not synchronize, and must join its streams. Use timer=cupti or timer=wall."
        ) from error
    upload_graph(graph)
    task.synchronize()
    wait_for_freed_memory(task.device)  # a capture empties torch's cache
    return graph


def _leave_capture_mode() -> None:
    """Captures a trivial graph: after a failed capture, torch's random generator needs one."""
    counter = torch.zeros(1, device="cuda")
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        counter.add_(1)
