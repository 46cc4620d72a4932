"""Binds this process to CPUs and to a NUMA node's memory, and finds where its pages are.

It makes the system calls itself, since libnuma is often not installed.
"""

import ctypes
import errno
import mmap
import os
import platform
from collections import Counter
from contextlib import suppress
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.host.topology import format_ids

# The CPUs that this process gave up when it was bound. It is a global because affinity is one too.
_spare_cpus: set[int] = set()

_CALL_NUMBERS = {
    "x86_64": {"set_mempolicy": 238, "move_pages": 279},
    "aarch64": {"set_mempolicy": 237, "move_pages": 239},
}
_MPOL_BIND = 2
_MASK_BITS = 64
# A quarter of a GiB in small pages. A larger buffer is sampled.
_MAX_PAGES = 2**16


def bind_cpus(cpus: frozenset[int]) -> None:
    """Binds this thread, and the threads and processes that it starts afterwards."""
    before = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, cpus)
    except OSError as error:
        raise UnsupportedError(
            f"The kernel refused to bind the point to CPU {format_ids(cpus)}: {error.strerror}."
        ) from error
    _spare_cpus.update(before - cpus)


def move_to_spare_cpus(pid: int) -> None:
    """Moves a helper process to the CPUs that this process gave up when it was bound.

    It would otherwise inherit the binding, and compete with the step for its CPUs.
    """
    if _spare_cpus:
        with suppress(OSError):  # it has ended already, which its owner will notice
            os.sched_setaffinity(pid, _spare_cpus)


def cpus_of_all_threads() -> set[int]:
    cpus = os.sched_getaffinity(0)
    for thread in Path("/proc/self/task").glob("[0-9]*"):
        with suppress(OSError):
            cpus |= os.sched_getaffinity(int(thread.name))
    return cpus


def _syscall(name: str, *arguments: object) -> None:
    if (number := _CALL_NUMBERS.get(platform.machine(), {}).get(name)) is None:
        raise UnsupportedError(f"The number of {name} on {platform.machine()} is not known.")
    wide = (ctypes.c_long(a) if isinstance(a, int) else a for a in (number, *arguments))
    if ctypes.CDLL(None, use_errno=True).syscall(*wide) < 0:
        code = ctypes.get_errno()
        message = f"The kernel refused {name}: {os.strerror(code)}."
        if code == errno.EPERM:
            message += " A container may need --cap-add SYS_NICE, or another seccomp profile."
        raise UnsupportedError(message)


def bind_memory(node: int) -> None:
    """Binds the memory of this thread, and of the threads and processes that it starts later."""
    mask = (ctypes.c_uint64 * (node // _MASK_BITS + 1))()
    mask[-1] = 1 << node % _MASK_BITS
    # The kernel reads one bit fewer than it is told to.
    _syscall("set_mempolicy", _MPOL_BIND, mask, len(mask) * _MASK_BITS + 1)


def bytes_by_node(address: int, size_bytes: int) -> dict[int, float]:
    """How many of a buffer's bytes are on each NUMA node. A page never written is on none."""
    pages = range(address - address % mmap.PAGESIZE, address + size_bytes, mmap.PAGESIZE)
    asked = pages[:: len(pages) // _MAX_PAGES + 1]
    nodes = (ctypes.c_int * len(asked))()
    # Without target nodes it moves nothing, and only reports.
    _syscall("move_pages", 0, len(asked), (ctypes.c_void_p * len(asked))(*asked), None, nodes, 0)
    counts = Counter(node for node in nodes if node >= 0)
    return {node: size_bytes * count / len(asked) for node, count in counts.items()}
