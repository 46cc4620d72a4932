"""Splits a model's memory into weights, gradients, optimizer state, cache and activations."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import accumulate

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.hardware.cuda.private_torch import inner_tensors, storage_id
from gpuexp.workloads.model.tasks import Task, Training


def _storage_bytes(tensors: Iterable[torch.Tensor]) -> int:
    """Tensors that share their memory count once."""
    plain = (inner for tensor in tensors for inner in inner_tensors(tensor))
    dense = (t if t.layout == torch.strided else t.coalesce().values() for t in plain)
    return sum({storage_id(t): t.untyped_storage().nbytes() for t in dense}.values())


def memory_parts(step: Task) -> dict[str, int]:
    """Calls the step once more. A part that the task does not have is left out."""
    loaded, device = step.loaded, step.context.device
    parts = {"weights_bytes": _storage_bytes(_weights_of(loaded.module))}
    if isinstance(step, Training):
        return parts | _training_parts(step, device)
    cache: list[torch.Tensor] = []
    peak_bytes = _peak_bytes(lambda: cache.extend(loaded.cache(step())), device)
    if cache:
        parts["cache_bytes"] = _storage_bytes(cache)
    new_cache_bytes = 0 if loaded.keeps_cache else _storage_bytes(cache)  # prefill allocates it
    return parts | {"activations_bytes": max(0, peak_bytes - new_cache_bytes)}


def _weights_of(module: torch.nn.Module) -> list[torch.Tensor]:
    """torch's own quantized layers show their packed weights only in the state dict."""
    return [*tensors_in(module.state_dict()), *module.parameters(), *module.buffers()]


def _training_parts(step: Training, device: torch.device) -> dict[str, int]:
    """Each gradient is dropped as it arrives, so the peak is that of the activations alone."""
    gradient_bytes: dict[int, int] = {}

    def drop_gradient(parameter: torch.Tensor) -> None:
        gradient_bytes[id(parameter)] = sum(part.nbytes for part in inner_tensors(parameter))
        parameter.grad = None

    with ExitStack() as hooks, step.no_sync():
        for parameter in step.parameters:
            hooks.enter_context(parameter.register_post_accumulate_grad_hook(drop_gradient))
        peak_bytes = _peak_bytes(step.forward_and_backward, device)
    parts = {"gradients_bytes": sum(gradient_bytes.values()), "activations_bytes": peak_bytes}
    if step.optimizer:
        parts["optimizer_bytes"] = _storage_bytes(tensors_in(step.optimizer.state))
    return parts


def _peak_bytes(run: Callable[[], object], device: torch.device) -> int:
    """The peak of torch's allocated memory during the call, above its level before the call."""
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before_bytes = torch.cuda.memory_allocated(device)
        run()
        return torch.cuda.max_memory_allocated(device) - before_bytes
    # The CPU allocator keeps no statistics, but reports each allocation to a profiler.
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        run()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    events.sort(key=lambda event: event.start_ns())
    return int(max(accumulate(event.nbytes() for event in events), default=0))


def bytes_with_graphs(device: torch.device) -> int:
    """The allocated memory, plus the rest of CUDA graphs' pools, which torch counts as free."""
    pools = [
        segment
        for segment in torch.cuda.memory_snapshot()
        if segment["device"] == device.index and any(segment["segment_pool_id"])
    ]
    idle_bytes = sum(segment["total_size"] - segment["allocated_size"] for segment in pools)
    return int(torch.cuda.memory_allocated(device) + idle_bytes)
