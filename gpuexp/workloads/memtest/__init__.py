"""Fills most of the free memory with patterns, and reads each back."""

from dataclasses import dataclass

from gpuexp.errors import ConfigError as ConfigError
from gpuexp.results.record import Record as Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import Check as Check
from gpuexp.support.keys import at_least as at_least
from gpuexp.support.keys import between, key
from gpuexp.support.keys import not_blank as not_blank
from gpuexp.support.keys import one_of as one_of
from gpuexp.support.keys import positive as positive
from gpuexp.support.words import did_you_mean as did_you_mean
from gpuexp.workloads.base import Shape as Shape
from gpuexp.workloads.base import shape_for as shape_for
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec
from gpuexp.workloads.spec import Ranks as Ranks
from gpuexp.workloads.spec import Size as Size


@dataclass(kw_only=True)
class Memtest(BuiltInWorkload):
    step_module = f"{__name__}.step"

    free_share: float = key(
        "Without shape.bytes, the share of a GPU's free memory to test",
        between(0.01, 0.98),
        default=0.9,
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(uses_inputs=False, needs_own_process=True)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=shape.get("bytes"))
