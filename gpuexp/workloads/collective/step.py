"""Builds one rank's step of workload=collective."""

from collections.abc import Callable
from functools import partial

import torch
import torch.distributed as dist

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.workloads.base import Arithmetic, Context, Group, Route, Step
from gpuexp.workloads.collective import Collective
from gpuexp.workloads.collective.check import SCRATCH_BYTES, check_collective

_GPU_BYTES, _SMALL_BYTES = 2**28, 2**20
_REDUCING = ("all_reduce", "reduce", "reduce_scatter")
_IN_PLACE = ("all_reduce", "reduce", "broadcast")
_IN_PARTS = ("all_gather", "reduce_scatter", "all_to_all")
_ROOT = 0


def build(keys: Collective, context: Context) -> Step:
    group, dtype, device = context.group, context.dtype, context.device
    assert group is not None
    if context.dtype_name == "fp8" and keys.op in _REDUCING:
        raise UnsupportedError("Sums in fp8 cannot be checked. Use a wider dtype=.")
    elements = _elements(keys, context, group)
    part = elements // group.size
    sent = part if keys.op == "all_gather" else elements
    if keys.op in _IN_PLACE:
        received = 0  # the result overwrites the source
    elif keys.op == "reduce_scatter":
        received = part
    else:
        received = elements
    neighbours = group.ranks_on_device
    require_memory(device, neighbours * ((sent + received) * dtype.itemsize + SCRATCH_BYTES))
    source = context.input(sent)
    target = source.new_zeros(received) if received else source
    if context.dtype_name == "fp8":  # moved as int8, so that a back end need not know fp8
        source, target = source.view(torch.int8), target.view(torch.int8)
    run = _call(keys, source, target, group)
    return Step(
        run,
        bytes=elements * dtype.itemsize,
        prepare=group.line_up if keys.mode == "single" else None,
        check=partial(check_collective, keys.op, keys.reduction, run, source, target, group),
        observe=lambda: Arithmetic(context.dtype_name, has_products=False),
        resolved={"shape.bytes": elements * dtype.itemsize, "workload.ranks": group.size},
        buffers=[source, target] if received else [source],
        route=Route("ranks"),
    )


def _elements(keys: Collective, context: Context, group: Group) -> int:
    has_own_gpu = context.on_gpu and not group.shares_a_device
    size_bytes = context.size("bytes", _GPU_BYTES if has_own_gpu else _SMALL_BYTES)
    elements = size_bytes // context.dtype.itemsize
    multiple = group.size if keys.op in _IN_PARTS else 1
    if elements < multiple:
        raise UnsupportedError(
            f"{keys.op} of {context.dtype_name} on {group.size} ranks needs a shape.bytes of "
            f"{multiple * context.dtype.itemsize} or more."
        )
    return int(elements - elements % multiple)


def _call(
    keys: Collective, source: torch.Tensor, target: torch.Tensor, group: Group
) -> Callable[[], object]:
    reduction = getattr(dist.ReduceOp, keys.reduction.upper())
    calls: dict[str, Callable[[], object]] = {
        "all_reduce": partial(dist.all_reduce, source, reduction),
        "reduce": partial(dist.reduce, source, _ROOT, reduction),
        "broadcast": partial(dist.broadcast, source, _ROOT),
        "all_gather": partial(_by_newest_name("all_gather", "into_tensor"), target, source),
        "reduce_scatter": partial(
            _by_newest_name("reduce_scatter", "tensor"), target, source, reduction
        ),
        "all_to_all": partial(dist.all_to_all_single, target, source),
        "send_recv": partial(_pass_round_ring, source, target, group),
    }
    return calls[keys.op]


def _by_newest_name(op: str, old_suffix: str) -> Callable[..., object]:
    """The collective under torch 2.13's name if it exists, since 2.13 warns of 2.11's names."""
    call: Callable[..., object] = getattr(dist, f"{op}_single", getattr(dist, f"{op}_{old_suffix}"))
    return call


def _pass_round_ring(source: torch.Tensor, target: torch.Tensor, group: Group) -> None:
    """Sends to the next rank, and receives from the one before."""
    transfers = [
        dist.P2POp(dist.isend, source, (group.rank + 1) % group.size),
        dist.P2POp(dist.irecv, target, (group.rank - 1) % group.size),
    ]
    for request in dist.batch_isend_irecv(transfers):
        request.wait()
