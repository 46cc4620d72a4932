"""A step whose true duration is known."""

import time
from functools import partial

from gpuexp.results.stored import Option
from gpuexp.support.keys import between, key
from gpuexp.workloads.base import Context, Step
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec


class Spin(BuiltInWorkload):
    duration_us: float = key("How long the kernel runs", between(0, 3_600_000_000), default=100)

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(uses_inputs=False)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(time_s=self.duration_us / 1e6)

    def build(self, context: Context) -> Step:
        from gpuexp.hardware.cuda.kernels import Kernel  # which imports torch

        spin = Kernel("gpuexp_spin", context.device) if context.on_gpu else _on_host
        return Step(partial(spin, round(self.duration_us * 1000)))


def _on_host(duration_ns: int) -> None:
    end_ns = time.perf_counter_ns() + duration_ns
    while time.perf_counter_ns() < end_ns:
        pass
