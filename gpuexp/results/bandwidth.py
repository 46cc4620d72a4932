"""The sizes and bandwidths of collectives, as nccl-tests counts them."""

OPS = (
    *("all_reduce", "all_gather", "reduce_scatter", "broadcast", "reduce", "all_to_all"),
    *("send_recv", "gather", "scatter"),
)
GATHERS, SCATTERS = ("all_gather", "gather"), ("reduce_scatter", "scatter")


def bus_factor(op: str, ranks: int) -> float:
    """Turns algorithm bandwidth into bus bandwidth: the share of the size that crosses a link."""
    if op not in OPS:
        raise ValueError(f"'{op}' is not a collective. Choose from: {', '.join(OPS)}.")
    if ranks < 1:
        raise ValueError(f"A collective needs at least one rank, not {ranks}.")
    if op in ("broadcast", "reduce", "send_recv"):
        return 1.0
    return (2 if op == "all_reduce" else 1) * (ranks - 1) / ranks


def size_bytes(op: str, part_bytes: int, ranks: int) -> int:
    """The size of a call, from the smaller of one rank's input and output.

    It is the whole output of a gather, the whole input of a scatter, and otherwise the send buffer.
    """
    return part_bytes * ranks if op in GATHERS + SCATTERS else part_bytes


def algbw_gb_s(size: float, time_s: float) -> float:
    return size / time_s / 1e9


def busbw_gb_s(op: str, ranks: int, size: float, time_s: float) -> float:
    return algbw_gb_s(size, time_s) * bus_factor(op, ranks)
