"""One thread follows a shuffled chain of pointers, so that each load waits for the one before."""

from gpuexp.results.metrics.metric import cost
from gpuexp.results.stored import Option
from gpuexp.support.keys import between, key, must_be
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec

POINTER_BYTES = 8
# About that of a GPU's memory.
_LOAD_S = 3e-7
LOAD_TIME = cost("load_time_s", "One dependent load", "per load", "Time per load")
LOAD_CYCLES = cost(
    "load_cycles",
    "One dependent load, by the SM's own cycle counter in the last call",
    "cycles",
    "Latency",
    unit="cycles",
    interval_from="time_ci",
)
_whole_pointers = must_be("a multiple of 8, above 0", lambda n: n > 0 and n % POINTER_BYTES == 0)


class PointerChase(BuiltInWorkload):
    stride_bytes: int = key("The distance between the pointers", _whole_pointers, default=128)
    # A prime, so that a step does not end where it began, and the check can tell that it ran.
    loads: int = key("Loads in one step", between(1, 10**9), default=1_000_003)

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(metrics=[LOAD_TIME.name, LOAD_CYCLES.name], uses_inputs=False)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(time_s=self.loads * _LOAD_S, memory_bytes=shape.get("bytes"))
