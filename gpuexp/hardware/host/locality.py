"""Chooses the CPUs and the memory node that a placement asks for."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.host.topology import Ids, Topology, format_ids, parse_ids

NODE_KEYS = ("numa", "cpu_numa", "memory_numa")
HOST_KEYS = (*NODE_KEYS, "l3", "cpus")
RELATIVE_NODES = ("local", "remote")
LAST_CPU = "last"
Placement = Mapping[str, Any]


def binds_host(placement: Placement) -> bool:
    return any(placement.get(key) is not None for key in HOST_KEYS)


def is_relative(placement: Placement) -> bool:
    """Whether the placement names a node as `local` or `remote`."""
    return any(placement.get(key) in RELATIVE_NODES for key in NODE_KEYS)


def named_cpus(value: Any) -> Ids:
    """The CPUs that placement.cpus gives by id. Raises ValueError if it is malformed."""
    if value is None or value == LAST_CPU:
        return frozenset()
    parts = [value] if isinstance(value, str) or not isinstance(value, Sequence) else value
    if not (ids := parse_ids(",".join(map(str, parts)))):
        raise ValueError("it names no CPU")
    return ids


def require_existing(placement: Placement, topology: Topology) -> None:
    """Raises ConfigError if the placement names a node, L3 domain or CPU that does not exist.

    Whether this process may use one that does exist is checked later, by `choose_binding`.
    """
    for key in NODE_KEYS:
        if isinstance(node := placement.get(key), int) and node not in topology.nodes:
            _refuse(key, node, "NUMA node", format_ids(topology.nodes))
    l3 = placement.get("l3")
    if l3 is not None and topology.l3_domains and l3 >= len(topology.l3_domains):
        _refuse("l3", l3, "L3 domain", format_ids(range(len(topology.l3_domains))))
    if missing := named_cpus(placement.get("cpus")) - topology.cpus:
        _refuse("cpus", format_ids(missing), "CPU", format_ids(topology.cpus))


def _refuse(key: str, value: object, noun: str, existing: str) -> None:
    raise ConfigError(
        f"placement.{key}: this machine has no {noun} {value}. It has {existing or 'none'}; "
        "'gpuexp doctor' draws them."
    )


def choose_binding(
    placement: Placement, topology: Topology, gpu_address: str | None, local_rank: int, ranks: int
) -> tuple[Ids | None, int | None]:
    """Turns a placement into CPU ids and a memory node. None leaves one to the operating system.

    `local` and `remote` are relative to the GPU, or without one to the point's first CPU. The
    `ranks` on one host divide placement.cpus among themselves.
    """
    cpu_node, memory_node = (
        placement.get("numa") if placement.get(key) is None else placement[key]
        for key in ("cpu_numa", "memory_numa")
    )
    cpus_on = partial(_cpus, placement, topology, local_rank, ranks)
    if cpu_node in RELATIVE_NODES or memory_node in RELATIVE_NODES:
        fixed_node = None if cpu_node in RELATIVE_NODES else cpu_node
        home = _home_node(topology, gpu_address, partial(cpus_on, fixed_node))
        if cpu_node in RELATIVE_NODES:
            cpu_node = _relative_node(cpu_node, topology, home, topology.cpu_nodes)
        if memory_node in RELATIVE_NODES:
            memory_node = _relative_node(memory_node, topology, home, topology.memory_nodes)
    if memory_node is not None:
        _require_usable_memory(topology, memory_node)
    binds_cpus = any(v is not None for v in (cpu_node, placement.get("l3"), placement.get("cpus")))
    return cpus_on(cpu_node) if binds_cpus else None, memory_node


def _home_node(topology: Topology, gpu_address: str | None, own_cpus: Callable[[], Ids]) -> int:
    """The node that `local` and `remote` are relative to."""
    if not topology.cpu_nodes:
        raise UnsupportedError("This kernel reports no NUMA nodes. Use placement.cpus.")
    if gpu_address is None:
        return topology.nodes_of([min(own_cpus())])[0]
    if (node := topology.node_of_pci_device(gpu_address)) is None:
        raise UnsupportedError(
            f"The firmware does not say on which NUMA node the GPU at {gpu_address} is, so no "
            "node is known to be local or remote. Sweep placement.numa over "
            f"{','.join(map(str, sorted(topology.cpu_nodes)))}."
        )
    return node


def _relative_node(which: str, topology: Topology, home: int, candidates: Ids) -> int:
    """For `local`, the candidate nearest to `home`. For `remote`, the farthest other node."""
    if which == "local":
        return topology.nearest(home, candidates)
    kinds = topology.cpu_nodes, topology.memory_nodes
    # A node without CPUs is a GPU's or an expander's memory. It does not count as another socket.
    others = (kinds[0] & kinds[1]) - {topology.nearest(home, kind) for kind in kinds}
    if not others:
        raise UnsupportedError(
            "This machine has one NUMA node with CPUs and memory, so none is remote."
        )
    usable = others & topology.allowed_memory_nodes & set(topology.nodes_of(topology.allowed_cpus))
    distances = topology.nodes[home].distances
    return max(sorted(usable or others), key=lambda number: distances.get(number, 0))


def _require_usable_memory(topology: Topology, number: int) -> None:
    if not topology.nodes[number].memory_bytes:
        raise UnsupportedError(f"Node {number} has no memory. Use placement.cpu_numa={number}.")
    if number not in topology.allowed_memory_nodes:
        raise UnsupportedError(
            f"This process may take memory only from node "
            f"{format_ids(topology.allowed_memory_nodes)}, and not from {number}. Widen its cpuset."
        )


def _cpus(
    placement: Placement, topology: Topology, local_rank: int, ranks: int, node: int | None
) -> Ids:
    """The CPUs to bind to.

    A node or an L3 domain is reduced to the CPUs that this process may use. CPUs that are named by
    id must all be usable.
    """
    limits = {}
    if node is not None:
        if not topology.nodes[node].cpus:
            raise UnsupportedError(f"Node {node} has no CPUs. Use placement.memory_numa={node}.")
        limits[f"node {node}"] = topology.nodes[node].cpus
    if (l3 := placement.get("l3")) is not None:
        if not topology.l3_domains:
            raise UnsupportedError("This host reports no L3 cache. Use placement.cpus.")
        limits[f"L3 domain {l3}"] = topology.l3_domains[l3]
    limits["this process's cpuset"] = topology.allowed_cpus
    eligible = topology.cpus.intersection(*limits.values())
    named = _share_of_rank(named_cpus(placement.get("cpus")), local_rank, ranks)
    if not eligible or not named <= eligible:
        where = " and ".join(f"{name} (CPUs {format_ids(cpus)})" for name, cpus in limits.items())
        problem = f"CPU {format_ids(named - eligible)} is not" if named else "No CPU is"
        raise UnsupportedError(f"{problem} within {where}. 'gpuexp doctor' shows what is.")
    if placement.get("cpus") == LAST_CPU:
        return frozenset([sorted(eligible)[-1 - local_rank % len(eligible)]])
    return named or eligible


def _share_of_rank(cpus: Ids, local_rank: int, ranks: int) -> Ids:
    """One rank's part of the CPUs. With fewer CPUs than ranks, neighbours share one."""
    start, end = (len(cpus) * edge // ranks for edge in (local_rank, local_rank + 1))
    return frozenset(sorted(cpus)[start : max(end, start + 1)])
