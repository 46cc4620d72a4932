"""Reads the operation, size and group of a collective from what torch records about its call."""

from typing import NamedTuple

from gpuexp.results.bandwidth import GATHERS, SCATTERS, size_bytes
from gpuexp.traces.host import Description
from gpuexp.traces.names import BARRIER, UNKNOWN, collective_op, element_bytes
from gpuexp.traces.operators.operands import operands_of
from gpuexp.traces.readers.pytorch_schema import Arguments, as_count


class Collective(NamedTuple):
    op: str
    bytes: int | None = None
    ranks: int | None = None
    group: str = ""


def from_arguments(args: Arguments) -> Collective | None:
    """Reads the arguments that torch gives `record_param_comms` and its kernels."""
    op = collective_op(args.collective) if isinstance(args.collective, str) else UNKNOWN
    if op == UNKNOWN:  # such as `wait`, `init` and `coalesced`
        return None
    ranks = as_count(args.group_size) or None
    count_in, count_out = as_count(args.elements_in), as_count(args.elements_out)
    if op in GATHERS + SCATTERS:
        elements, part = (count_out, count_in) if op in GATHERS else (count_in, count_out)
        # A rank without the whole buffer, such as a non-root rank, records only its part.
        if part is not None and (elements or 0) <= part:
            elements = size_bytes(op, part, ranks) if ranks else None
    else:
        elements = (count_in or count_out) if op == "send_recv" else count_in
    width = element_bytes(str(args.dtype))
    size = None if elements is None or width is None else as_count(elements * width)
    group = "" if args.group_name is None else f"{args.group_name} {args.group_ranks or ''}"
    return Collective(op, 0 if op == BARRIER else size, ranks, group)


def _input_bytes(call: Description) -> list[int | None]:
    """Empty if shapes were not recorded, and None for an input that is not one tensor."""
    return [o.element_bytes and as_count(o.element_bytes * o.elements) for o in operands_of(call)]


def from_shapes(label: Description, outer: Description | None, ranks: int | None) -> Collective:
    """Uses the input shapes of a label such as `nccl:all_reduce`, and of the operator around it."""
    op = collective_op(label.name)
    if op == BARRIER:
        return Collective(op, 0, ranks)
    if outer and op in GATHERS + SCATTERS and len(buffers := _input_bytes(outer)[:2]) == 2:
        part, whole = sorted(size or 0 for size in buffers)
        if part:
            return Collective(op, whole, whole // part)
    sizes = _input_bytes(label)
    # What a scatter lists as its input depends on the back end and on the rank.
    if not sizes or None in sizes or op in (UNKNOWN, "scatter"):
        return Collective(op, None, ranks)
    total = sum(filter(None, sizes))
    if op in GATHERS:
        return Collective(op, size_bytes(op, total, ranks) if ranks else None, ranks)
    return Collective(op, total, ranks)
