"""Reference measurements in plain torch. Nothing here comes from gpuexp."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial

import torch

SIZE = 8192
TERAFLOP = 2 * SIZE**3 / 1e12
STORAGE = {
    "fp64": torch.float64,
    "fp32": torch.float32,
    "tf32": torch.float32,
    "fp16": torch.float16,
    "bf16": torch.bfloat16,
    "fp8": torch.float8_e4m3fn,
    "int8": torch.int8,
}
Step = Callable[[], object]


def product(dtype: str, layouts: tuple[str, str] = ("row", "row")) -> Step:
    torch.set_float32_matmul_precision("high" if dtype == "tf32" else "highest")
    a, b = (_operand(dtype, layout) for layout in layouts)
    if dtype == "int8":
        return partial(torch._int_mm, a, b)
    if dtype == "fp8":
        one = torch.ones((), device="cuda")
        return partial(
            torch._scaled_mm, a, b, one, one, out_dtype=torch.bfloat16, use_fast_accum=True
        )
    return partial(torch.matmul, a, b)


def layouts_of(dtype: str) -> Iterator[tuple[str, str]]:
    yield from [("row", "col")] if dtype == "fp8" else itertools.product(("row", "col"), repeat=2)


def _operand(dtype: str, layout: str) -> torch.Tensor:
    drawn_as = torch.float64 if dtype == "fp64" else torch.float32
    values = torch.randn(SIZE, SIZE, device="cuda", dtype=drawn_as)
    if dtype == "int8":
        values = (32 * values).round().clamp(-127, 127)
    values = values.to(STORAGE[dtype])
    return values if layout == "row" else values.T


def wall_s(step: Step, calls: int) -> float:
    torch.cuda.synchronize()
    start_s = time.perf_counter()
    for _ in range(calls):
        step()
    torch.cuda.synchronize()
    return (time.perf_counter() - start_s) / calls


def burst_s(step: Step, idle_s: float) -> float:
    """The median kernel time, by CUPTI, of 15 ms of calls in a row after an idle gap."""
    step()
    calls = max(1, round(0.015 / wall_s(step, 1)))
    time.sleep(idle_s)
    with torch.autograd.profiler.profile(use_device="cuda", use_cpu=False, use_kineto=True) as run:
        time.sleep(0.001)
        wall_s(step, calls)
        time.sleep(0.001)
    events = run.kineto_results.events()
    on_gpu = [e.duration_ns() for e in events if e.device_type() == torch.autograd.DeviceType.CUDA]
    return statistics.median(sorted(on_gpu)[-calls:]) / 1e9


def sustained_s(step: Step) -> float:
    """The wall time per call of a 2 s loop that follows 1.2 s of the same."""
    step()
    time.sleep(0.3)
    settled_s = wall_s(step, round(1.2 / wall_s(step, 3)))
    return wall_s(step, round(2 / settled_s))
