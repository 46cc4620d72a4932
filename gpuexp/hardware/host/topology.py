"""The host's NUMA nodes, cores and L3 domains, as sysfs describes them.

Sets of CPU or node ids are written as the kernel writes them: 0-3,8.
"""

import os
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

from gpuexp.hardware.host.system import read_text

# The kernel allows 8,192 CPUs. The limit keeps a mistyped range from filling the memory.
_RANGE = re.compile(r"([0-9]{1,5})(?: *- *([0-9]{1,5}))?")

Ids = frozenset[int]


def parse_ids(text: str) -> frozenset[int]:
    ids: set[int] = set()
    for part in text.split(",") if text.strip() else []:
        found = _RANGE.fullmatch(part.strip())
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise ValueError(f"'{part.strip()}' is neither an id nor a rising range of ids")
        ids.update(range(int(found[1]), int(found[2] or found[1]) + 1))
    return frozenset(ids)


def format_ids(ids: Iterable[int]) -> str:
    # Within a run of consecutive ids, an id minus its position in the list is constant.
    runs = groupby(enumerate(sorted(set(ids))), key=lambda item: item[1] - item[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)


@dataclass(frozen=True)
class Node:
    cpus: Ids
    memory_bytes: int
    # To every node, by its id. A node's distance to itself is 10.
    distances: dict[int, int]


@dataclass(frozen=True)
class Topology:
    root: Path = Path("/")

    @cached_property
    def cpus(self) -> Ids:
        """The CPUs that are online."""
        return self._ids("sys/devices/system/cpu/online") or frozenset(range(os.cpu_count() or 1))

    @cached_property
    def nodes(self) -> dict[int, Node]:
        """The NUMA nodes by id. Empty on a kernel without NUMA."""
        folder = self.root / "sys/devices/system/node"
        ids = sorted(int(path.name[4:]) for path in folder.glob("node[0-9]*"))
        return {number: _read_node(folder / f"node{number}", ids, self.cpus) for number in ids}

    @cached_property
    def l3_domains(self) -> list[Ids]:
        """The CPUs that share each L3 cache, in the order of their first CPU."""
        domains: list[Ids] = []
        for cpu in sorted(self.cpus):
            if not any(cpu in domain for domain in domains):
                caches = self.root.glob(f"sys/devices/system/cpu/cpu{cpu}/cache/index*")
                l3_caches = (cache for cache in caches if read_text(cache / "level").strip() == "3")
                domains += [self._ids(cache / "shared_cpu_list") for cache in l3_caches][:1]
        return [domain & self.cpus for domain in domains if domain]

    @cached_property
    def allowed_cpus(self) -> Ids:
        """The CPUs that the cgroup, a batch system or taskset leaves to this process."""
        return (self._allowed("Cpus") or frozenset(os.sched_getaffinity(0))) & self.cpus

    @cached_property
    def allowed_memory_nodes(self) -> Ids:
        return self._allowed("Mems") or frozenset(self.nodes)

    @property
    def cpu_nodes(self) -> Ids:
        return frozenset(self.nodes_of(self.cpus))

    @property
    def memory_nodes(self) -> Ids:
        return frozenset(number for number, node in self.nodes.items() if node.memory_bytes)

    def nearest(self, home: int, candidates: Ids) -> int:
        """The candidate node nearest to `home`, which is `home` itself if it is a candidate."""
        distances = self.nodes[home].distances
        return min(sorted(candidates), key=lambda n: (n != home, distances.get(n, 0)), default=home)

    def core_count(self, cpus: Collection[int]) -> int:
        """The number of physical cores: the hardware threads of one core count once."""
        siblings = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
        return len({self._ids(siblings.format(cpu)) or cpu for cpu in cpus})

    def nodes_of(self, cpus: Collection[int]) -> list[int]:
        return [number for number, node in self.nodes.items() if not node.cpus.isdisjoint(cpus)]

    def node_of_pci_device(self, address: str) -> int | None:
        """The device's NUMA node. None if the firmware does not say and there are several."""
        folder = Path("sys/bus/pci/devices", address)
        named = read_text(self.root / folder / "numa_node").strip()
        if named.isdigit() and int(named) in self.nodes:
            return int(named)
        nearby = self.nodes_of(self._ids(folder / "local_cpulist") or self.cpus)
        return nearby[0] if len(nearby) == 1 else None

    def _ids(self, path: str | Path) -> Ids:
        return parse_ids(read_text(self.root / path))

    def _allowed(self, kind: str) -> Ids:
        status = read_text(self.root / "proc/self/status")
        found = re.search(rf"^{kind}_allowed_list:(.*)$", status, re.MULTILINE)
        return parse_ids(found[1] if found else "")


def _read_node(folder: Path, node_ids: list[int], online_cpus: Ids) -> Node:
    total = re.search(r"MemTotal:\s*(\d+) kB", read_text(folder / "meminfo"))
    distances = map(int, read_text(folder / "distance").split())
    return Node(
        parse_ids(read_text(folder / "cpulist")) & online_cpus,
        int(total[1]) * 1024 if total else 0,
        dict(zip(node_ids, distances, strict=False)),
    )
