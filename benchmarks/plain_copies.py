"""Copies and round trips as a careful script would time them, with torch alone."""

import time
from collections.abc import Callable

import numpy
import torch

GIB = 2**30


def pinned_copy_gb_s(direction: str, calls: int = 50) -> float:
    host = torch.randint(0, 256, (GIB,), dtype=torch.uint8, device="cuda").cpu().pin_memory()
    device = host.cuda()
    source, target = (host, device) if direction == "h2d" else (device, host)
    for _ in range(2):  # the first round is the warm-up
        torch.cuda.synchronize()
        start_s = time.perf_counter()
        for _ in range(calls):
            target.copy_(source, non_blocking=True)
        torch.cuda.synchronize()
    return calls * GIB / (time.perf_counter() - start_s) / 1e9


def round_trip_s(as_graph: bool, period_s: float, steps: int) -> tuple[float, float]:
    """The median and the 99th percentile."""
    request, reply = torch.randn(709).pin_memory(), torch.empty(709).pin_memory()
    x, y = torch.empty(709, device="cuda"), torch.empty(709, device="cuda")

    def eager() -> None:
        x.copy_(request, non_blocking=True)
        torch.mul(x, 3, out=y)
        reply.copy_(y, non_blocking=True)

    step: Callable[[], None] = eager
    if as_graph:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            eager()
        step = graph.replay
    for _ in range(20):
        step()
        torch.cuda.synchronize(x.device)
    times_s, device, first_s = numpy.ones(steps), x.device, time.perf_counter()
    for index in range(steps):
        while time.perf_counter() < first_s + index * period_s:
            pass
        start_s = time.perf_counter()
        step()
        torch.cuda.synchronize(device)
        times_s[index] = time.perf_counter() - start_s
    assert torch.equal(reply, 3 * request)
    return float(numpy.median(times_s)), float(numpy.percentile(times_s, 99))
