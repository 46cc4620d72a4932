"""Spreads a model over ranks with DDP, FSDP or tensor parallelism."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from gpuexp.counting.collectives import Collectives
from gpuexp.hardware.cuda.private_distributed import start_fake_group
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype
from gpuexp.workloads.model.losses import DEFAULT_LOSS
from gpuexp.workloads.model.tasks import Training
from gpuexp.workloads.model.tensor_parallel import TensorParallel


@contextmanager
def as_rank_zero(size: int) -> Iterator[Collectives]:
    start_fake_group(size)
    try:
        with (collectives := Collectives()).silenced():
            yield collectives
    finally:
        dist.destroy_process_group()


def sharder(model: nn.Module, keys: Model, context: Context) -> Callable[[nn.Module], object]:
    """A function that is given each of the model's blocks, and then the model."""
    if keys.parallel == "tp":
        return TensorParallel(model, keys).split
    policy = MixedPrecisionPolicy()
    if (dtype := weight_dtype(keys, context)) != context.dtype:
        policy = MixedPrecisionPolicy(context.dtype, reduce_dtype=dtype)
    mesh = dist.device_mesh.DeviceMesh.from_group(dist.new_group(), context.device.type)
    return partial(fully_shard, mesh=mesh, mp_policy=policy)


def replicated(loaded: LoadedModel, keys: Model, context: Context) -> nn.Module:
    """DDP waits for every gradient, so parameters that the loss does not reach are frozen."""
    module, one = loaded.module, loaded.first_sequence()
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    is_mixed = weight_dtype(keys, context) != context.dtype
    with torch.autocast(context.device.type, context.dtype, enabled=is_mixed):
        loss = (loaded.loss or DEFAULT_LOSS).of_output(module(*one.args, **one.kwargs))
    for parameter, gradient in zip(
        trained, torch.autograd.grad(loss, trained, allow_unused=True), strict=True
    ):
        parameter.requires_grad_(gradient is not None)
    return DistributedDataParallel(module, init_sync=False)  # every rank has built the same weights


def settle_buckets(task: Training) -> None:
    """DDP makes new buckets in its second step, and for a moment holds the old ones too."""
    for _ in range(2):
        float(task.forward_and_backward())
        task.loaded.module.zero_grad()
