"""Builds the step of workload=round_trip."""

import math
from collections.abc import Callable
from functools import partial

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.hardware.cuda.kernels import upload_graph
from gpuexp.workloads.base import Arithmetic, Context, Route, Step
from gpuexp.workloads.closeness import check_rows, chunk_scratch_bytes
from gpuexp.workloads.inputs import on_host, require_host_memory
from gpuexp.workloads.round_trip import RoundTrip

_ELEMENTS, _FACTOR = 709, 3


def build(keys: RoundTrip, context: Context) -> Step:
    device, dtype, on_gpu = context.device, context.dtype, context.on_gpu
    _require_support(keys, context)
    elements = context.size("bytes", _ELEMENTS * dtype.itemsize) // dtype.itemsize
    if elements == 0:
        raise UnsupportedError(f"shape.bytes is less than one element of {context.dtype_name}.")
    size_bytes, pinned = elements * dtype.itemsize, keys.pinned and on_gpu
    require_memory(device, (2 if on_gpu else 4) * size_bytes + chunk_scratch_bytes(elements))
    require_host_memory(2, size_bytes, pinned)
    # A stage that is skipped leaves NaN, which fails the check.
    x, y = (torch.full((elements,), math.nan, dtype=dtype, device=device) for _ in range(2))
    request = on_host(x, pinned)
    context.inputs.fill(request)
    reply = on_host(y, pinned) if keys.copy_out else y
    copy_out, non_blocking = keys.copy_out, not keys.blocking
    eps = torch.finfo(dtype).eps
    route = Route("host_link", pinned=pinned, blocking=keys.blocking or not pinned)

    def run() -> None:
        x.copy_(request, non_blocking=non_blocking)
        torch.mul(x, _FACTOR, out=y)
        if copy_out:
            reply.copy_(y, non_blocking=non_blocking)

    return Step(
        _captured(run) if keys.graph else run,
        bytes=2 * size_bytes if copy_out else size_bytes,
        prepare=partial(context.inputs.fill, request) if keys.refill_input else None,
        check=partial(check_rows, "The reply", reply, lambda x: _FACTOR * x, [request], eps),
        observe=lambda: Arithmetic(context.dtype_name, has_products=False),
        resolved={"shape.bytes": size_bytes},
        # A graph holds addresses only, so these also keep its tensors alive.
        buffers=[request, x, y, reply],
        route=route if on_gpu else Route("host_to_host"),
    )


def _require_support(keys: RoundTrip, context: Context) -> None:
    if context.dtype.itemsize == 1 or context.dtype_name == "tf32":
        raise UnsupportedError(
            f"The kernel scales floats, which {context.dtype_name} is not for. "
            "Use dtype=fp16, bf16, fp32 or fp64."
        )
    if keys.graph and not context.on_gpu:
        raise UnsupportedError("workload.graph=true needs a GPU; this point runs on a CPU.")
    if keys.graph and (keys.blocking or not keys.pinned):
        raise UnsupportedError(
            "A graph can hold only asynchronous copies of pinned memory. "
            "Use workload.blocking=false workload.pinned=true."
        )


def _captured(run: Callable[[], None]) -> Callable[[], None]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        run()
    upload_graph(graph)
    return graph.replay
