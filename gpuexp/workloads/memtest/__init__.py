"""Fills most of the free memory with patterns, and reads each back."""

from gpuexp.results.stored import Option
from gpuexp.support.keys import between, key
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec


class Memtest(BuiltInWorkload):
    free_share: float = key(
        "Without shape.bytes, the share of a GPU's free memory to test",
        between(0.01, 0.98),
        default=0.9,
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(uses_inputs=False, needs_own_process=True)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=shape.get("bytes"))
