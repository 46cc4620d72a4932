"""Spreads a model over ranks with DDP, FSDP or tensor parallelism."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard
from torch.nn.parallel import DistributedDataParallel

from gpuexp.counting.collectives import Collectives
from gpuexp.hardware.cuda.private_distributed import start_fake_group
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype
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
    module, plain_keys = loaded.module, replace(keys, optimizer="none", execution="eager")

    def backward_through(forward: nn.Module) -> None:
        module.zero_grad()
        step = Training(loaded, forward, plain_keys, context)
        float(step.forward_and_backward())  # waits for the device

    backward_through(module)
    for parameter in module.parameters():
        parameter.requires_grad_(parameter.grad is not None)
    module.zero_grad()
    ddp = DistributedDataParallel(module, init_sync=False)  # every rank has built the same weights
    for _ in range(2):  # in its second step DDP makes new buckets, while it holds the old ones
        backward_through(ddp)
    module.zero_grad()
    return ddp
