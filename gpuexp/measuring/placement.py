"""Binds a point to its CPUs, memory, GPU and SMs, and checks afterwards where it ran."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import pci_address, select_device
from gpuexp.hardware.cuda.green_context import limited_sms
from gpuexp.hardware.host import affinity
from gpuexp.hardware.host.locality import Placement, binds_host, choose_binding, is_relative
from gpuexp.hardware.host.topology import Topology, format_ids
from gpuexp.results.folder.sweep import LOG_FILE
from gpuexp.results.stored import AchievedPlacement, AskedPlacement
from gpuexp.support.torchrun import RankPosition

# A shared process is bound once, by its first point. After that it has used CUDA, and so could not
# fork to ask which GPU is meant.
_bindings: dict[str, AskedPlacement] = {}
# The fork server reads its nodes and caches once, for all points.
_HOST = Topology()
_Result = TypeVar("_Result")


def bind_process(placement: Placement, position: RankPosition | None = None) -> AskedPlacement:
    """Returns the CPUs and the node that it chose. Call it before CUDA starts its threads."""
    if (key := repr((placement, position))) not in _bindings:
        _bindings[key] = _bind(placement, position)
    return _bindings[key]


def _bind(placement: Placement, position: RankPosition | None) -> AskedPlacement:
    local_rank, local_size = (position.local_rank, position.local_size) if position else (0, 1)
    if not binds_host(placement) and local_size == 1:
        return {}
    address = ask_in_fork(_gpu_address, placement["device"]) if is_relative(placement) else None
    topology = Topology()
    cpus, memory_node = choose_binding(placement, topology, address, local_rank, local_size)
    # torch sized its pool before the fork, for every core of the machine.
    cores = topology.core_count(cpus or topology.allowed_cpus)
    if placement.get("cpus") is None:  # named CPUs have been divided among the ranks already
        cores //= local_size
    if cpus is not None:
        affinity.bind_cpus(cpus)
    if cpus is not None or local_size > 1:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), cores)))
    if memory_node is not None:
        affinity.bind_memory(memory_node)
    return {"cpus": format_ids(cpus) if cpus else None, "memory_node": memory_node}


def _gpu_address(device_name: str) -> str | None:
    """Only CUDA can map a device name to a GPU."""
    device = select_device(device_name)
    return pci_address(device) if device.type == "cuda" else None


def achieved_placement(device: torch.device, buffers: Sequence[torch.Tensor]) -> AchievedPlacement:
    """Where the threads and the buffers are, as Linux reports it."""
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
    totals = Counter[int]()
    for storage in (buffer.untyped_storage() for buffer in buffers):
        totals.update(affinity.bytes_by_node(storage.data_ptr(), storage.nbytes()))
    if not totals:
        raise UnsupportedError("Linux does not report the NUMA node of these pages.")
    return {str(node): totals[node] / totals.total() for node in sorted(totals)}


@contextmanager
def on_device(placement: Placement, device: torch.device) -> Iterator[int | None]:
    """Yields the number of SMs granted, or None on a CPU."""
    sms = placement.get("sms")
    if device.type == "cuda":
        with torch.cuda.device(device), limited_sms(device, sms) as granted:
            yield granted
    elif sms is None:
        yield None
    else:
        raise UnsupportedError("placement.sms needs a GPU, and this point runs on a CPU.")


def ask_in_fork(ask: Callable[[str], _Result], argument: str) -> _Result:
    """Returns `ask(argument)`, computed in a fork so that CUDA does not start in this process."""
    try:
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            return pool.submit(ask, argument).result()
    except BrokenExecutor as error:
        raise RuntimeError(f"The process that looks for GPUs failed. See {LOG_FILE}.") from error
