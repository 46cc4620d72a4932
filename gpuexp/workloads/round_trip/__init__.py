"""A request to a GPU: a copy in, a small kernel, and a copy out."""

from dataclasses import dataclass

from gpuexp.errors import ConfigError as ConfigError
from gpuexp.results.record import Record as Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import Check as Check
from gpuexp.support.keys import at_least as at_least
from gpuexp.support.keys import between as between
from gpuexp.support.keys import key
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
class RoundTrip(BuiltInWorkload):
    step_module = f"{__name__}.step"

    copy_out: bool = key("Copy the result back to the host", default=True)
    blocking: bool = key("Each copy returns only when it is done", default=False)
    graph: bool = key("Launch the copies and the kernel as one CUDA graph", default=False)
    pinned: bool = key("The host's buffers are pinned, and not pageable", default=True)
    refill_input: bool = key("Draw fresh input before each call, untimed", default=False)

    def spec(self) -> WorkloadSpec:
        remedy = "Try workload.graph=true, which launches all of it at once."
        return WorkloadSpec(remedies={} if self.graph else {"launch_bound": remedy})

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=2 * (shape.get("bytes") or 0))
