"""Builds the step of workload=pointer_chase."""

from collections.abc import Callable, Mapping
from functools import partial

import torch

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.workloads.base import Arithmetic, Context, Step
from gpuexp.workloads.pointer_chase import LOAD_CYCLES, LOAD_TIME, POINTER_BYTES, PointerChase

_GPU_BYTES, _CPU_BYTES = 2**29, 2**20
# The shuffled order, its sorting, and the addresses.
_SCRATCH_BYTES_PER_LINK = 48


def build(keys: PointerChase, context: Context) -> Step:
    device, on_gpu = context.device, context.on_gpu
    asked_bytes = context.size("bytes", _GPU_BYTES, _CPU_BYTES)
    if (links := asked_bytes // keys.stride_bytes) < 2:
        raise UnsupportedError("A chain needs two pointers. Raise shape.bytes.")
    require_memory(device, links * (keys.stride_bytes + _SCRATCH_BYTES_PER_LINK))
    pitch = keys.stride_bytes // POINTER_BYTES
    chain = torch.zeros(links * pitch, dtype=torch.int64, device=device)
    # One cycle through all links, in an order that no prefetcher can guess.
    order = torch.randperm(links, device=device) * pitch
    pointers = chain.data_ptr() + order * POINTER_BYTES if on_gpu else order
    chain[order] = pointers.roll(-1)
    # As gpuexp_chase has them: the next pointer, the cycles, and the loads so far.
    state = chain.new_zeros(3)
    state[0] = pointers[0]
    run: Callable[[], object] = partial(_on_host, chain, state, keys.loads)
    if on_gpu:
        run = partial(Kernel("gpuexp_chase", device), state.data_ptr(), keys.loads)

    def check() -> float:
        reached, _, loads = state.tolist()
        if not loads or reached != int(pointers[loads % links]):
            raise WrongResultError(f"After {loads:,} loads the chase is at the wrong pointer.")
        return 0.0

    def per_load(total: float) -> float:
        if not on_gpu:
            raise UnsupportedError("On a CPU the loop is Python's, which outweighs the load.")
        return total / keys.loads

    def time_s(metrics: Mapping[str, float]) -> float:
        return per_load(metrics["time_s"])

    return Step(
        run,
        check=check,
        observe=lambda: Arithmetic(context.dtype_name, has_products=False),
        resolved={"shape.bytes": links * keys.stride_bytes},
        buffers=[chain, state],
        metrics={LOAD_TIME: time_s, LOAD_CYCLES: lambda _: per_load(int(state[1]))},
    )


def _on_host(chain: torch.Tensor, state: torch.Tensor, loads: int) -> None:
    words, place = chain.numpy().data, int(state[0])
    for _ in range(loads):
        place = words[place]
    state[0] = place
    state[2] += loads
