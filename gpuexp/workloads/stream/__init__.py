"""The four STREAM kernels, which measure memory bandwidth."""

from dataclasses import dataclass

from gpuexp.errors import ConfigError as ConfigError
from gpuexp.results.record import Record as Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import Check as Check
from gpuexp.support.keys import at_least as at_least
from gpuexp.support.keys import between as between
from gpuexp.support.keys import key, one_of
from gpuexp.support.keys import not_blank as not_blank
from gpuexp.support.keys import positive as positive
from gpuexp.support.words import did_you_mean as did_you_mean
from gpuexp.workloads.base import Shape as Shape
from gpuexp.workloads.base import shape_for as shape_for
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec
from gpuexp.workloads.spec import Ranks as Ranks
from gpuexp.workloads.spec import Size as Size

_ARRAYS = {"copy": 2, "scale": 2, "add": 3, "triad": 3}


@dataclass(kw_only=True)
class Stream(BuiltInWorkload):
    step_module = f"{__name__}.step"

    op: str = key("copy, scale, add or triad", one_of(*_ARRAYS), default="copy")

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(variant_key="op")

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=_ARRAYS[self.op] * (shape.get("bytes") or 0))
