"""Which CPUs this process's threads, and its helpers, may run on."""

import os
from contextlib import suppress
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.host.id_lists import format_ids

# The CPUs that this process gave up when it was bound. It is a global because affinity is one too.
_spare_cpus: set[int] = set()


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
