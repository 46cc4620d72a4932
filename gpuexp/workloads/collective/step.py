"""Builds one rank's step of workload=collective, and checks it."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import torch
import torch.distributed as dist

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.workloads.base import Arithmetic, Context, Group, Route, Step
from gpuexp.workloads.collective import Collective

_GPU_BYTES, _SMALL_BYTES = 2**28, 2**20
_IN_PLACE = ("all_reduce", "reduce", "broadcast")
_IN_PARTS = ("all_gather", "reduce_scatter", "all_to_all")
_ROOT = 0
_CHUNK_ELEMENTS = 2**21
_SCRATCH_BYTES = 8 * 8 * _CHUNK_ELEMENTS
# Fills the target beforehand. No rank sends this, and no reduction of a few ranks gives it.
_UNWRITTEN = 99
_REDUCTIONS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}
# Takes a rank and positions in its buffer, and returns the values that it sends from there.
_Values = Callable[[int | torch.Tensor, torch.Tensor], torch.Tensor]


def build(keys: Collective, context: Context) -> Step:
    group, dtype, device = context.group, context.dtype, context.device
    assert group is not None
    if context.dtype_name == "fp8" and "reduce" in keys.op:
        raise UnsupportedError("Sums in fp8 cannot be checked. Use a wider dtype=.")
    elements = _elements(keys, context, group)
    part = elements // group.size
    sent = part if keys.op == "all_gather" else elements
    received = part if keys.op == "reduce_scatter" else elements
    if keys.op in _IN_PLACE:
        received = 0  # the result overwrites the source
    neighbours = group.ranks_on_device
    require_memory(device, neighbours * ((sent + received) * dtype.itemsize + _SCRATCH_BYTES))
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
    # torch 2.13 has new names for these two, and warns of 2.11's.
    all_gather = getattr(dist, "all_gather_single", dist.all_gather_into_tensor)
    reduce_scatter = getattr(dist, "reduce_scatter_single", dist.reduce_scatter_tensor)
    calls: dict[str, Callable[[], object]] = {
        "all_reduce": partial(dist.all_reduce, source, reduction),
        "reduce": partial(dist.reduce, source, _ROOT, reduction),
        "broadcast": partial(dist.broadcast, source, _ROOT),
        "all_gather": partial(all_gather, target, source),
        "reduce_scatter": partial(reduce_scatter, target, source, reduction),
        "all_to_all": partial(dist.all_to_all_single, target, source),
        "send_recv": partial(_pass_round_ring, source, target, group),
    }
    return calls[keys.op]


def _pass_round_ring(source: torch.Tensor, target: torch.Tensor, group: Group) -> None:
    """Sends to the next rank, and receives from the one before."""
    transfers = [
        dist.P2POp(dist.isend, source, (group.rank + 1) % group.size),
        dist.P2POp(dist.irecv, target, (group.rank - 1) % group.size),
    ]
    for request in dist.batch_isend_irecv(transfers):
        request.wait()


def check_collective(
    op: str,
    reduction: str,
    run: Callable[[], object],
    source: torch.Tensor,
    target: torch.Tensor,
    group: Group,
) -> float:
    """Runs it once on small whole numbers, whose result is exact in every dtype and order."""
    values = partial(_values, reduction if "reduce" in op else None, group.size)
    target.fill_(_UNWRITTEN)
    for positions, chunk in _chunks(source):
        chunk.copy_(values(group.rank, positions))
    run()
    if op == "reduce" and group.rank != 0:
        return 0.0  # only the root gets the result
    expect = partial(_expected, op, reduction, values, group, len(target))
    chunks = _chunks(target)
    if wrong := sum(int((chunk != expect(at).to(chunk.dtype)).sum()) for at, chunk in chunks):
        raise WrongResultError(f"After {op}, {wrong:,} of {len(target):,} elements are wrong.")
    return 0.0


def _chunks(buffer: torch.Tensor) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """Yields the positions of each chunk's elements in the buffer, and the chunk."""
    for number, chunk in enumerate(buffer.split(_CHUNK_ELEMENTS)):
        yield torch.arange(len(chunk), device=buffer.device) + number * _CHUNK_ELEMENTS, chunk


def _values(
    reduction: str | None, ranks: int, rank: int | torch.Tensor, positions: torch.Tensor
) -> torch.Tensor:
    """Small whole numbers that look random, so that a misplaced part or a wrong rank shows."""
    mixed = (positions * 40_503 + (rank + 1) * 2_654_435_761) % 2_147_483_647
    mixed = mixed * mixed % 2_147_483_647
    sign = mixed % 2 * 2 - 1
    if reduction == "product":  # one rank doubles each element, so that none overflows
        return sign * (1 + (positions % ranks == rank))
    return sign * (1 + mixed // 2 % (2 if reduction == "sum" else 60))


def _expected(
    op: str, reduction: str, values: _Values, group: Group, length: int, positions: torch.Tensor
) -> torch.Tensor:
    """What this rank's target, of `length` elements, must hold at these positions."""
    if "reduce" in op:
        if op == "reduce_scatter":
            positions = positions + group.rank * length
        return reduce(_REDUCTIONS[reduction], (values(r, positions) for r in range(group.size)))
    if op in ("broadcast", "send_recv"):
        return values(0 if op == "broadcast" else (group.rank - 1) % group.size, positions)
    part = length // group.size
    sender, position_at_sender = positions // part, positions % part
    if op == "all_to_all":
        position_at_sender = position_at_sender + group.rank * part
    return values(sender, position_at_sender)
