"""The four STREAM kernels, which measure memory bandwidth."""

from gpuexp.results.stored import Option
from gpuexp.support.keys import key, one_of
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec

ARRAYS = {"copy": 2, "scale": 2, "add": 3, "triad": 3}


class Stream(BuiltInWorkload):
    op: str = key("copy, scale, add or triad", one_of(*ARRAYS), default="copy")

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(variant_key="op")

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=ARRAYS[self.op] * (shape.get("bytes") or 0))
