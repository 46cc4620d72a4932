"""The machine's nodes, L3 domains and GPUs, as plain data for `gpuexp doctor`.

Sets of CPUs or nodes that are given as text are written as the kernel writes them: 0-3,8.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from gpuexp.hardware.host.topology import Topology, format_ids
from gpuexp.hardware.nvml.inventory import Slot

Layout = dict[str, Any]


def describe_layout(topology: Topology, slots: Sequence[Slot]) -> Layout:
    return {
        "cpus": format_ids(topology.cpus),
        "allowed_cpus": format_ids(topology.allowed_cpus),
        "allowed_memory_nodes": format_ids(topology.allowed_memory_nodes),
        "nodes": [
            {
                "node": number,
                "cpus": format_ids(node.cpus),
                "memory_bytes": node.memory_bytes,
                "distances": list(node.distances.values()),
            }
            for number, node in topology.nodes.items()
        ],
        "l3_domains": [
            {"l3": number, "cpus": format_ids(cpus), "nodes": topology.nodes_of(cpus)}
            for number, cpus in enumerate(topology.l3_domains)
        ],
        "gpus": [_describe_gpu(topology, slot) for slot in slots],
    }


def _describe_gpu(topology: Topology, slot: Slot) -> Layout:
    """Its node and nearest CPUs are None if the firmware does not say on which node it is."""
    node, nearest_cpus, link = topology.node_of_pci_device(slot.address), None, slot.link
    if node is not None:
        nearest_cpus = format_ids(topology.nodes[topology.nearest(node, topology.cpu_nodes)].cpus)
    link_fields = asdict(link) | {"peak_gb_s": link.peak_gb_s} if link else None
    return asdict(slot) | {"link": link_fields, "node": node, "nearest_cpus": nearest_cpus}
