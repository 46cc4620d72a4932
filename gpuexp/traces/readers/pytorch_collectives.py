"""Reads the operation, size and group of a collective from what torch records about its call."""

import math
from typing import NamedTuple

import msgspec

from gpuexp.results.bandwidth import GATHERS, SCATTERS, size_bytes
from gpuexp.traces.names import BARRIER, UNKNOWN, collective_op, element_bytes
from gpuexp.traces.readers.pytorch_schema import Arguments, as_count


class Collective(NamedTuple):
    op: str
    bytes: int | None = None
    ranks: int | None = None
    group: str = ""


class Operator(NamedTuple):
    """An annotation such as `nccl:all_reduce`, or an operator such as `c10d::allreduce_`."""

    name: str
    # Empty if shapes were not recorded, and None for an input that is not one tensor.
    input_bytes: tuple[int | None, ...]


def collective_from_arguments(args: Arguments) -> Collective | None:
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


def read_operator(name: str, args: Arguments) -> Operator:
    shapes, types = (
        msgspec.json.decode(raw or b"[]") for raw in (args.input_dims, args.input_types)
    )
    if not (isinstance(shapes, list) and isinstance(types, list) and len(shapes) == len(types)):
        return Operator(name, ())
    return Operator(name, tuple(map(_tensor_bytes, shapes, types)))


def _tensor_bytes(shape: object, dtype: object) -> int | None:
    width = element_bytes(str(dtype))
    if width is None or not isinstance(shape, list) or not all(isinstance(n, int) for n in shape):
        return None
    return as_count(width * math.prod(shape))


def collective_from_shapes(
    annotation: Operator, outer: Operator | None, ranks: int | None
) -> Collective:
    """Uses the input shapes of the call's annotation, and of the operator around it."""
    op = collective_op(annotation.name)
    if op == BARRIER:
        return Collective(op, 0, ranks)
    if outer and op in GATHERS + SCATTERS and len(buffers := outer.input_bytes[:2]) == 2:
        part, whole = sorted(size or 0 for size in buffers)
        if part:
            return Collective(op, whole, whole // part)
    known = [size for size in annotation.input_bytes if size is not None]
    # What a scatter lists as its input depends on the back end and on the rank.
    if not known or len(known) < len(annotation.input_bytes) or op in (UNKNOWN, "scatter"):
        return Collective(op, None, ranks)
    if op in GATHERS:
        return Collective(op, size_bytes(op, sum(known), ranks) if ranks else None, ranks)
    return Collective(op, sum(known), ranks)
