"""A request to a GPU: a copy in, a small kernel, and a copy out."""

from gpuexp.results.stored import Option
from gpuexp.support.keys import key
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec


class RoundTrip(BuiltInWorkload):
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
