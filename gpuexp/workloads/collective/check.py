"""Runs a collective once on small whole numbers, whose result is exact in every dtype and order."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import torch

from gpuexp.errors import WrongResultError
from gpuexp.workloads.base import Group

_CHUNK_ELEMENTS = 2**21
SCRATCH_BYTES = 8 * 8 * _CHUNK_ELEMENTS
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


def check_collective(
    op: str,
    reduction: str,
    run: Callable[[], object],
    source: torch.Tensor,
    target: torch.Tensor,
    group: Group,
) -> float:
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
