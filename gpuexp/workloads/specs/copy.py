"""The spec of workload=copy."""

from dataclasses import dataclass

from gpuexp.hardware.gpu import peer_number
from gpuexp.results.stored import Option
from gpuexp.support.keys import (
    ComponentSchema,
    at_least,
    key,
    one_of,
)
from gpuexp.workloads.base import Shape
from gpuexp.workloads.specs.spec import WorkloadSpec


@dataclass
class CopySchema(ComponentSchema):
    direction: str = key(
        "h2d (host to device), d2h, both (at once), d2d (within a device) or peer",
        one_of("h2d", "d2h", "both", "d2d", "peer"),
    )
    pinned: bool = key("The host's buffer is pinned, and not pageable")
    peer: int | None = key("The GPU that direction=peer copies to; null is the next", at_least(0))


def _peer_gpu(option: Option, own: int, count: int) -> int | None:
    return peer_number(own, option.get("peer"), count) if option["direction"] == "peer" else None


def _memory_bytes(option: Option, shape: Shape, _: int) -> int | None:
    return shape.bytes and shape.bytes * (2 if option["direction"] in ("both", "d2d") else 1)


SPEC = WorkloadSpec(
    name="copy",
    target="gpuexp.workloads.copy.Copy",
    is_stateless=True,
    keys=CopySchema,
    judges_its_error=True,
    atlas_metric="bandwidth_gb_s",
    marks=("direction",),
    variant_key="direction",
    uses_input_values=False,
    peer_gpu=_peer_gpu,
    memory_bytes=_memory_bytes,
)
