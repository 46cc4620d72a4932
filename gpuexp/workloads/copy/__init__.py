"""Copies between the host and a GPU, within a GPU, or between two."""

from gpuexp.hardware.gpu import peer_number
from gpuexp.results.stored import Option
from gpuexp.support.keys import at_least, key, one_of
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec


class Copy(BuiltInWorkload):
    direction: str = key(
        "h2d (host to device), d2h, both (at once), d2d (within a device) or peer",
        one_of("h2d", "d2h", "both", "d2d", "peer"),
        default="h2d",
    )
    pinned: bool = key("The host's buffer is pinned, and not pageable", default=True)
    peer: int | None = key("The GPU that direction=peer copies to; null is the next", at_least(0))

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(variant_key="direction", uses_inputs=False, is_stateless=True)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        buffers = 2 if self.direction in ("both", "d2d") else 1
        return Cost(memory_bytes=buffers * (shape.get("bytes") or 0))

    def peer_gpu(self, own: int, count: int) -> int | None:
        return peer_number(own, self.peer, count) if self.direction == "peer" else None
