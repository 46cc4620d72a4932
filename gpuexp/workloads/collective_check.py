"""Runs a collective once on small whole numbers, whose result is exact in every dtype and order."""

from collections.abc import Callable, Iterator
from functools import partial, reduce

import torch

from gpuexp.errors import WrongResultError
from gpuexp.workloads.base import Group

_CHUNK_ELEMENTS = 2**21
SCRATCH_BYTES = 8 * 8 * _CHUNK_ELEMENTS
# No rank sends this, and no reduction of a few ranks gives it.
_POISON = 99
_REDUCTIONS: dict[str, Callable[[torch.Tensor, torch.Tensor], torch.Tensor]] = {
    "sum": torch.add,
    "product": torch.mul,
    "min": torch.minimum,
    "max": torch.maximum,
}
# What a rank holds at these positions.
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
    target.fill_(_POISON)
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
    for number, chunk in enumerate(buffer.split(_CHUNK_ELEMENTS)):
        yield torch.arange(len(chunk), device=buffer.device) + number * _CHUNK_ELEMENTS, chunk


def _values(
    reduction: str | None, ranks: int, rank: int | torch.Tensor, positions: torch.Tensor
) -> torch.Tensor:
    """They look random, so that a part in the wrong place, or from the wrong rank, shows."""
    mixed = (positions * 40_503 + (rank + 1) * 2_654_435_761) % 2_147_483_647
    mixed = mixed * mixed % 2_147_483_647
    sign = mixed % 2 * 2 - 1
    if reduction == "product":  # one rank doubles each element, so that none overflows
        return sign * (1 + (positions % ranks == rank))
    return sign * (1 + mixed // 2 % (2 if reduction == "sum" else 60))


def _expected(
    op: str, reduction: str, values: _Values, group: Group, length: int, positions: torch.Tensor
) -> torch.Tensor:
    if "reduce" in op:
        positions = positions + group.rank * length * (op == "reduce_scatter")
        return reduce(_REDUCTIONS[reduction], (values(r, positions) for r in range(group.size)))
    if op in ("broadcast", "send_recv"):
        return values(0 if op == "broadcast" else (group.rank - 1) % group.size, positions)
    part = length // group.size
    return values(positions // part, positions % part + group.rank * part * (op == "all_to_all"))
