"""Workloads, inputs and factories, from the protocols and from built-in classes."""

from dataclasses import dataclass, replace

import torch
import torch.distributed as dist

import gpuexp
from gpuexp.workloads.base import (
    CPU_SIZE,
    GPU_SIZE,
    Arithmetic,
    Context,
    Group,
    Inputs,
    Route,
    Shape,
    Step,
    Workload,
    resolved_shape,
)
from gpuexp.workloads.collective import Collective
from gpuexp.workloads.gemm import Gemm


@dataclass
class Ramp(Inputs):
    top: float

    def fill(self, tensor):
        tensor.view(-1).copy_(torch.linspace(0, self.top, tensor.numel()))


@dataclass
class Scores(Workload):
    """The product of a sequence with itself. Its length is a shape key of its own."""

    scale: float | None

    def build(self, context: Context) -> Step:
        shape: Shape = context.shape(gpu_size=GPU_SIZE // 64, cpu_size=CPU_SIZE // 64)
        length = context.requested_shape["seq_len"]
        x = torch.empty(length, shape.k, dtype=context.dtype, device=context.device)
        context.inputs.fill(x)
        out, scale = x.new_empty(length, length), self.scale or float(x.max())

        def check():
            expected = scale * x.double() @ x.double().T
            return float((out - expected).norm() / expected.norm())

        return Step(
            run=lambda: out.addmm_(x, x.T, alpha=scale),
            flops=2 * length * length * shape["k"],
            bytes=x.nbytes + out.nbytes,
            prepare=out.zero_,
            check=check,
            observe=lambda: Arithmetic(dtype=context.dtype_name),
            resolved=resolved_shape(shape) | {"workload.scale": scale},
            buffers=[x, out],
        )


class Mirror:
    """A copy, which leaves it to `observe` to say what was computed."""

    def build(self, context):
        assert context.group is None
        shape = context.shape()
        assert shape == Shape(m=CPU_SIZE, n=CPU_SIZE, k=CPU_SIZE, batch=1, size=CPU_SIZE, bytes=512)
        source = torch.ones(shape.bytes, dtype=torch.uint8)
        target = torch.empty_like(source)
        unavailable = {"flops": "A mirror does no arithmetic."}
        return Step(
            lambda: target.copy_(source),
            bytes=shape.bytes,
            observe=lambda: Arithmetic(None, None, unavailable, has_products=False),
            route=Route("host_to_host", both_ways_at_once=False, pinned=False, blocking=True),
        )


@dataclass
class RankSum:
    """Its option asks for several ranks."""

    ranks: int | None
    share_gpu: bool

    def build(self, context):
        group: Group = context.group
        assert group.agree(group.rank) == group.size - 1
        assert (group.ranks_on_device, group.shares_a_device) == (group.size, True)
        total = torch.empty(16, device=context.device)

        def prepare():
            total.fill_(group.rank + 1)
            group.line_up()

        def check():
            return abs(float(total[0]) / sum(range(1, group.size + 1)) - 1)

        return Step(
            lambda: dist.all_reduce(total),
            bytes=total.nbytes,
            prepare=prepare,
            check=check,
            resolved={"workload.ranks": group.size},
            route=Route(kind="ranks"),
        )


@dataclass
class RepeatedGemm(Gemm):
    times: int = 1

    def build(self, context):
        step = super().build(context)
        return replace(
            step, run=lambda: [step() for _ in range(self.times)], flops=step.flops * self.times
        )


class CountedCollective(Collective):
    def build(self, context):
        return replace(super().build(context), flops=context.group.size)


def make_layers(device, dtype, shape, layers=1):
    weights = torch.eye(shape.k, device=device, dtype=dtype)
    x = torch.ones(shape.m, shape.k, device=device, dtype=dtype)

    def forward():
        y = x
        for _ in range(layers):
            y = y @ weights
        return y

    return forward


def make_sum(device, dtype, expected):
    x, total = torch.ones(8, device=device, dtype=dtype), torch.zeros((), device=device)

    def check():
        if float(total) != expected:
            raise gpuexp.WrongResultError(f"The sum is {float(total):g}, not {expected}.")
        return 0.0

    return gpuexp.Step(
        lambda: total.add_(x.sum()), flops=8, bytes=x.nbytes, prepare=total.zero_, check=check
    )


def make_nothing(device, dtype):
    raise gpuexp.UnsupportedError("This step needs an abacus.")
