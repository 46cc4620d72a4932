"""Runs a rank's step with nothing sent, and lists the collectives that it would have taken part in.

Each result is filled from the rank's own data, since uninitialised values would change the power.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.hardware.cuda.private_distributed import collectives_replaced
from gpuexp.results.bandwidth import bus_factor
from gpuexp.results.metrics.own import add_own_metrics
from gpuexp.results.record import Record
from gpuexp.results.scaling import COLLECTIVES, SENT_BYTES
from gpuexp.results.tables import add_table

# By collective, c10d's operators whose first argument is the result, and whose second the input.
_OUT_OF_PLACE = {
    "all_gather": "allgather_ _allgather_base_ allgather_into_tensor_coalesced_",
    "reduce_scatter": "reduce_scatter_ _reduce_scatter_base_ reduce_scatter_tensor_coalesced_",
    "all_to_all": "alltoall_ alltoall_base_",
    "gather": "gather_",
    "scatter": "scatter_",
}
_IN_PLACE = {
    "all_reduce": "allreduce_ allreduce_coalesced_",
    "broadcast": "broadcast_",
    "reduce": "reduce_",
    "send_recv": "send",
    "": "recv_ recv_any_source_ barrier",
}


class Collectives:
    def __init__(self) -> None:
        # By collective and its number of ranks. Sizes are as nccl-tests counts them.
        self._calls, self._bytes = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
        self._is_counting = False

    def __bool__(self) -> bool:
        return bool(self._calls)

    def silenced(self) -> AbstractContextManager[None]:
        stand_ins = {
            name: partial(self._stand_in, op)
            for op, names in (_OUT_OF_PLACE | _IN_PLACE).items()
            for name in names.split()
        }
        return collectives_replaced(stand_ins)

    def count(self, run: Callable[[], object]) -> None:
        """Calls the step once. It must be silenced, and is not called again if it raises."""
        self._is_counting = True
        run()
        self._is_counting = False

    def add_to(self, record: Record) -> None:
        sent = {key: round(size * bus_factor(*key)) for key, size in self._bytes.items()}
        rows = [
            {
                "collective": op,
                "ranks": ranks,
                "calls": self._calls[op, ranks],
                "bytes": size,
                "sent_bytes": sent[op, ranks],
            }
            for (op, ranks), size in self._bytes.items()
        ]
        add_table(record, COLLECTIVES, rows)
        if SENT_BYTES.name not in record.metrics:
            add_own_metrics(record, {SENT_BYTES: sum(sent.values())})

    def _stand_in(self, op: str, ranks: int, args: tuple[Any, ...]) -> None:
        sides = [list(tensors_in(side)) for side in args[: 1 + (op in _OUT_OF_PLACE)]]
        if op in _OUT_OF_PLACE and sides[1]:
            results, inputs = sides
            for index, result in enumerate(results):
                _fill(result, inputs[index % len(inputs)])
        if op and self._is_counting:
            self._calls[op, ranks] += 1
            self._bytes[op, ranks] += max(sum(one.nbytes for one in side) for side in sides)


def _fill(result: torch.Tensor, own: torch.Tensor) -> None:
    own = own.reshape(-1)
    if not (own.numel() and result.numel()):
        return
    if result.numel() <= own.numel():
        result.copy_(own[: result.numel()].view(result.shape))
    else:  # a copy, since the input may be a part of the result
        rows = result.numel() // own.numel()
        result.view(-1)[: rows * own.numel()].view(rows, -1).copy_(own.clone())
