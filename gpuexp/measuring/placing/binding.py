"""Binds a point's process to its CPUs and memory, and finds out afterwards what held."""

from collections import defaultdict
from collections.abc import Sequence

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import pci_address, select_device
from gpuexp.hardware.host import affinity
from gpuexp.hardware.host.locality import Placement, binds_host, choose_binding, is_relative
from gpuexp.hardware.host.topology import Topology, format_ids
from gpuexp.measuring.placing.throwaway import in_child
from gpuexp.planning.ranks import RankPosition
from gpuexp.results.stored import AchievedPlacement, AskedPlacement

# A shared process is bound once, by its first point. After that it has used CUDA, and so could not
# fork to ask which GPU is meant.
_bindings: dict[str, AskedPlacement] = {}
# The fork server reads its nodes and caches once, for all points.
_HOST = Topology()


def bind_process(placement: Placement, position: RankPosition | None = None) -> AskedPlacement:
    """Returns what the placement comes to on this machine. Call it before CUDA starts threads."""
    if (key := repr((placement, position))) not in _bindings:
        _bindings[key] = _bind(placement, position)
    return _bindings[key]


def _bind(placement: Placement, position: RankPosition | None) -> AskedPlacement:
    turn, neighbours = (position.local_rank, position.local_size) if position else (0, 1)
    if not binds_host(placement) and neighbours == 1:
        return {}
    address = in_child(_gpu_address, placement["device"]) if is_relative(placement) else None
    topology = Topology()
    binding = choose_binding(placement, topology, address, turn, neighbours)
    # torch sized its pool before the fork, for every core of the machine.
    cores = topology.core_count(binding.cpus or topology.allowed_cpus)
    if placement.get("cpus") is None:  # named CPUs have been divided among the ranks already
        cores //= neighbours
    if binding.cpus is not None:
        affinity.bind_cpus(binding.cpus)
    if binding.cpus is not None or neighbours > 1:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), cores)))
    if binding.memory_node is not None:
        affinity.bind_memory(binding.memory_node)
    cpus = format_ids(binding.cpus) if binding.cpus else None
    return {"cpus": cpus, "memory_node": binding.memory_node}


def _gpu_address(device_name: str) -> str | None:
    """Only CUDA knows which card a name means."""
    device = select_device(device_name)
    return pci_address(device) if device.type == "cuda" else None


def achieved_placement(device: torch.device, buffers: Sequence[torch.Tensor]) -> AchievedPlacement:
    """Where the threads and the buffers are, as the kernel reports it."""
    topology, cpus = _HOST, affinity.cpus_of_all_threads()
    achieved: AchievedPlacement = {
        "cpus": format_ids(cpus),
        "threads": torch.get_num_threads(),
        "cpu_nodes": topology.nodes_of(cpus),
        "l3_domains": [number for number, l3 in enumerate(topology.l3_domains) if l3 & cpus],
    }
    if device.type == "cuda":
        home = topology.node_of_pci_device(pci_address(device))
        nearest = None if home is None else topology.nearest(home, topology.memory_nodes)
        achieved["node_nearest_gpu"] = nearest
    if on_host := [buffer for buffer in buffers if buffer.device.type == "cpu" and buffer.numel()]:
        try:
            achieved["buffer_nodes"] = _shares_by_node(on_host)
        except UnsupportedError as error:
            achieved["why_no_buffer_nodes"] = str(error)
    return achieved


def _shares_by_node(buffers: Sequence[torch.Tensor]) -> dict[str, float]:
    totals = defaultdict[int, float](float)
    for storage in (buffer.untyped_storage() for buffer in buffers):
        for node, size_bytes in affinity.bytes_by_node(
            storage.data_ptr(), storage.nbytes()
        ).items():
            totals[node] += size_bytes
    if not totals:
        raise UnsupportedError("The kernel does not say where these pages lie.")
    return {str(node): totals[node] / sum(totals.values()) for node in sorted(totals)}
