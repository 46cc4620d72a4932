"""The host's CPU and memory."""

import ctypes
import platform
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

# From glibc's malloc.h.
_TRIM_THRESHOLD, _MMAP_MAX = -1, -4


def read_text(path: Path) -> str:
    """The file's text, or "" if it cannot be read."""
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _counter(path: Path, name: str) -> int:
    found = re.search(rf"^{name} (\d+)$", read_text(path), re.MULTILINE)
    return int(found[1]) if found else 0


@cache
def cpu_name() -> str:
    found = re.search(r"^model name\s*: (.+)$", read_text(Path("/proc/cpuinfo")), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()


def boot_id() -> str:
    """An id that is the same for all processes that share a kernel, and so a clock."""
    return read_text(Path("/proc/sys/kernel/random/boot_id")).strip()


def last_level_cache_bytes(root: Path = Path("/")) -> int | None:
    """The size of all last-level caches together, since a step's threads spread over them."""
    caches = {}
    for index in root.glob("sys/devices/system/cpu/cpu[0-9]*/cache/index*"):
        if size := re.fullmatch(r"(\d+)K", read_text(index / "size").strip()):
            level, cpus = read_text(index / "level"), read_text(index / "shared_cpu_list")
            caches[level, cpus] = int(size[1]) * 1024
    last_level = max((level for level, _ in caches), default=None)
    return sum(size for (level, _), size in caches.items() if level == last_level) or None


def available_memory_bytes(root: Path = Path("/")) -> int:
    """The host memory that this process can still use, within a container's or a job's limit."""
    import psutil  # here, since commands that only read results do not need it

    return min([psutil.virtual_memory().available, *_cgroup_room_bytes(root)])


def _cgroup_room_bytes(root: Path) -> Iterator[int]:
    """The room left under each memory limit of this process's cgroups and their ancestors."""
    for line in read_text(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "":  # cgroup v2
            mount, names = "", ("memory.max", "memory.current", "inactive_file")
        elif "memory" in controllers.split(","):
            mount = "memory"
            names = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
        else:
            continue
        limit_file, usage_file, reclaimable_counter = names
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / mount / ancestor
            limit, used = (read_text(folder / name).strip() for name in (limit_file, usage_file))
            if limit.isdigit() and used.isdigit():
                reclaimable = _counter(folder / "memory.stat", reclaimable_counter)
                yield int(limit) - int(used) + reclaimable


def oom_kill_count() -> int:
    """How many processes the kernel has killed for lack of memory since boot."""
    return _counter(Path("/proc/vmstat"), "oom_kill")


def keep_freed_memory() -> None:
    """Makes malloc keep freed memory, as torch does on a GPU, so that page faults add no noise."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):  # musl has none
        mallopt(_MMAP_MAX, 0)
        mallopt(_TRIM_THRESHOLD, -1)
