"""Binds a point's process to its CPUs and memory, and finds out afterwards what held."""

import multiprocessing
from collections import defaultdict
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware import affinity, numa
from gpuexp.hardware.device import pci_address, select_device
from gpuexp.hardware.id_lists import format_ids
from gpuexp.hardware.locality import binds_host, choose_binding, is_relative
from gpuexp.hardware.topology import Topology


def bind_process(placement: dict[str, Any]) -> dict[str, Any]:
    """Returns what the placement comes to on this machine. Call it before CUDA starts threads."""
    if not binds_host(placement):
        return {}
    address = gpu_address_without_cuda(placement["device"]) if is_relative(placement) else None
    topology = Topology()
    binding = choose_binding(placement, topology, address)
    if binding.cpus is not None:
        affinity.bind_cpus(binding.cpus)
        # torch sized its pool before the fork, for every core of the machine.
        torch.set_num_threads(min(torch.get_num_threads(), topology.core_count(binding.cpus)))
    if binding.memory_node is not None:
        numa.bind_memory(binding.memory_node)
    return {"cpus": binding.cpus and format_ids(binding.cpus), "memory_node": binding.memory_node}


def gpu_address_without_cuda(device_name: str) -> str | None:
    """Only CUDA knows which card a name means, so a child that is thrown away asks it."""
    context = multiprocessing.get_context("fork")
    answers, theirs = context.Pipe(duplex=False)
    child = context.Process(target=_send_address, args=(device_name, theirs))
    child.start()
    theirs.close()
    try:
        answer: str | Exception | None = answers.recv()
    except EOFError as error:
        raise RuntimeError("The process that looks for the GPU died.") from error
    finally:
        child.join()
    if isinstance(answer, Exception):
        raise answer
    return answer


def _send_address(device_name: str, parent: Connection) -> None:
    try:
        device = select_device(device_name)
        parent.send(pci_address(device) if device.type == "cuda" else None)
    except UnsupportedError as error:
        parent.send(error)


def achieved_placement(device: torch.device, buffers: Sequence[torch.Tensor]) -> dict[str, Any]:
    """As the kernel reports it, whether or not anything was asked for."""
    topology, cpus = Topology(), affinity.cpus_of_all_threads()
    achieved: dict[str, Any] = {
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
        for node, size_bytes in numa.bytes_by_node(storage.data_ptr(), storage.nbytes()).items():
            totals[node] += size_bytes
    if not totals:
        raise UnsupportedError("The kernel does not say where these pages lie.")
    return {str(node): totals[node] / sum(totals.values()) for node in sorted(totals)}
