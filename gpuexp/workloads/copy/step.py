"""Builds the step of workload=copy."""

from collections.abc import Callable
from functools import partial

import torch

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.hardware.gpu import peer_number
from gpuexp.workloads.base import Arithmetic, Context, Route, Step
from gpuexp.workloads.closeness import CHUNK_ELEMENTS, chunk_scratch_bytes
from gpuexp.workloads.copy import Copy
from gpuexp.workloads.inputs import HOST, on_host, require_host_memory

_GPU_BYTES, _CPU_BYTES = 2**30, 2**26
# The source and the target of each copy in a step.
_ENDS = {
    "h2d": [("host", "device")],
    "d2h": [("device", "host")],
    "both": [("host", "device"), ("device", "host")],
    "d2d": [("device", "device")],
    "peer": [("device", "peer")],
}
_Pair = tuple[torch.Tensor, torch.Tensor]


def build(keys: Copy, context: Context) -> Step:
    on_gpu, ends = context.on_gpu, _ENDS[keys.direction]
    size_bytes = context.size("bytes", _GPU_BYTES, _CPU_BYTES)
    places = {"host": HOST, "device": context.device}
    if keys.direction == "peer":
        places["peer"] = _peer_of(context.device, keys.peer)
    pinned = keys.pinned and on_gpu
    pairs = [
        _pair(context, size_bytes, places[source], places[target], pinned)
        for source, target in ends
    ]
    copies = [partial(target.copy_, source, non_blocking=True) for source, target in pairs]
    return Step(
        copies[0] if len(copies) == 1 else _at_once(context.device, *copies),
        # A link carries each byte once. Within one memory, each is read and also written.
        bytes=size_bytes * (2 if keys.direction == "d2d" else len(pairs)),
        check=partial(_check, pairs),
        observe=lambda: Arithmetic(context.dtype_name, has_products=False),
        resolved={"shape.bytes": size_bytes},
        buffers=[buffer for pair in pairs for buffer in pair],
        route=_route(keys, on_gpu),
    )


def _route(keys: Copy, on_gpu: bool) -> Route | None:
    if not on_gpu:
        return Route("host_to_host")
    if keys.direction in ("d2d", "peer"):
        return Route("peer") if keys.direction == "peer" else None
    return Route("host_link", keys.direction == "both", keys.pinned, blocking=not keys.pinned)


def _peer_of(device: torch.device, index: int | None) -> torch.device:
    count = torch.cuda.device_count() if device.type == "cuda" else 0
    if count < 2:
        raise UnsupportedError(f"workload.direction=peer needs two GPUs; this point has {count}.")
    index = peer_number(device.index, index, count)
    if index == device.index or index >= count:
        raise UnsupportedError(
            f"workload.peer={index}: name one of the GPUs 0 to {count - 1}, "
            f"other than {device.index}."
        )
    if not torch.cuda.can_device_access_peer(device.index, index):
        raise UnsupportedError(
            f"{device} has no peer access to cuda:{index}, so a copy would pass through the "
            "host. Measure its halves with workload.direction=d2h,h2d."
        )
    return torch.device("cuda", index)


def _pair(
    context: Context, size_bytes: int, source: torch.device, target: torch.device, pinned: bool
) -> _Pair:
    """Allocates the source and the target of one copy."""
    require_memory(context.device, 2 * size_bytes + chunk_scratch_bytes(size_bytes))
    if context.device != HOST and HOST in (source, target):
        require_host_memory(1, size_bytes, pinned)
    values = context.input(size_bytes, dtype=torch.int8)

    def placed(place: torch.device, contents: torch.Tensor) -> torch.Tensor:
        if place == HOST and context.device != HOST:
            return on_host(contents, pinned)
        return contents.to(place)

    # Every byte of the target starts out wrong.
    return placed(source, values), placed(target, ~values)


def _at_once(
    device: torch.device, first: Callable[[], object], second: Callable[[], object]
) -> Callable[[], object]:
    """Returns a step that runs both copies, on a GPU side by side on two streams."""
    if device.type != "cuda":
        return lambda: (first(), second())
    side = torch.cuda.Stream(device)

    def run() -> None:
        current = torch.cuda.current_stream(device)
        side.wait_stream(current)
        first()
        with torch.cuda.stream(side):
            second()
        current.wait_stream(side)

    return run


def _check(pairs: list[_Pair]) -> float:
    for source, target in pairs:
        place = source.device if source.is_cuda else target.device
        chunks = zip(source.split(CHUNK_ELEMENTS), target.split(CHUNK_ELEMENTS), strict=True)
        if wrong := sum(int(torch.count_nonzero(a.to(place) != b.to(place))) for a, b in chunks):
            raise WrongResultError(
                f"{wrong:,} of the {len(source):,} bytes copied to {target.device} differ from "
                "their source."
            )
    return 0.0
