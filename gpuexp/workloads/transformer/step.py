"""Builds the step of workload=transformer."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.hardware.cuda.private_torch import compiled_for
from gpuexp.workloads.base import Arithmetic, Context, Step, resolved_shape
from gpuexp.workloads.closeness import check_close, require_finite
from gpuexp.workloads.counting import dtype_of_products
from gpuexp.workloads.transformer import Transformer, block_shape, held_elements, weight_elements

_HEAD_WIDTH = 128
_CHECKED_TOKENS = 32


def build(keys: Transformer, context: Context) -> Step:
    if context.dtype.itemsize == 1:
        raise UnsupportedError(f"torch has no attention in {context.dtype_name}. Use fp16.")
    shape = block_shape(context.requested_shape, context.on_gpu)
    training = keys.mode == "train"
    most_heads = max(1, shape.k // _HEAD_WIDTH)
    heads = keys.heads or next(n for n in range(most_heads, 0, -1) if shape.k % n == 0)
    if shape.k % heads:
        raise UnsupportedError(
            f"{heads} heads do not divide shape.k={shape.k}. Set workload.heads."
        )
    sizes = [(3 * shape.k, shape.k), (shape.k, shape.k), (shape.n, shape.k), (shape.k, shape.n)]
    passes = 2 if training else 1
    itemsize = context.dtype.itemsize
    held_bytes = itemsize * held_elements(shape, training)
    require_memory(context.device, held_bytes + 8 * max(map(math.prod, sizes)))

    x = context.input(shape.batch, shape.m, shape.k)
    weights = [x.new_empty(size).normal_(std=size[1] ** -0.5) for size in sizes]
    leaves = [tensor.requires_grad_(training) for tensor in (x, *weights)]
    output_gradient = torch.randn_like(x) if training else None
    function: Any = compiled_for(context.device, _block) if keys.compile else _block
    block = partial(function, *leaves, heads, keys.causal)
    last: list[torch.Tensor] = []

    def run() -> None:
        last.clear()
        y = block()
        gradients = torch.autograd.grad(y, leaves, output_gradient) if training else ()
        last.extend((y.detach(), *gradients))

    # Also a lower bound: each pass reads the weights, and their gradients are written once.
    weight_transfers = 3 if training else 1
    return Step(
        run,
        flops=keys.model_flops(shape),
        bytes=itemsize * (weight_transfers * weight_elements(shape) + 2 * passes * x.numel()),
        check=lambda: _check(last, leaves, heads, keys.causal),
        observe=lambda: Arithmetic(dtype_of_products(context)),
        resolved={**resolved_shape(shape), "workload.heads": heads},
    )


def _block(
    x: torch.Tensor,
    qkv: torch.Tensor,
    out: torch.Tensor,
    up: torch.Tensor,
    down: torch.Tensor,
    heads: int,
    causal: bool,
) -> torch.Tensor:
    batch, tokens, width = x.shape
    projected = functional.linear(functional.layer_norm(x, [width]), qkv)
    q, k, v = projected.view(batch, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
    attended = functional.scaled_dot_product_attention(q, k, v, is_causal=causal)
    x = x + functional.linear(attended.transpose(1, 2).reshape(x.shape), out)
    hidden = functional.gelu(functional.linear(functional.layer_norm(x, [width]), up))
    return x + functional.linear(hidden, down)


@torch.no_grad()
def _check(
    results: list[torch.Tensor], leaves: list[torch.Tensor], heads: int, causal: bool
) -> float:
    """Compares some tokens of the last sequence with the block written out in float64."""
    for tensor in results:
        require_finite(float(tensor.abs().max()), "The block's output or a gradient")
    x, qkv, out, up, down = leaves
    sequence = x[-1].double()
    tokens, width = sequence.shape
    positions = torch.arange(tokens, device=x.device)
    chosen = positions.flip(0)[:: max(1, tokens // _CHECKED_TOKENS)]
    projected = functional.layer_norm(sequence, [width]) @ qkv.double().T
    q, k, v = projected.view(tokens, 3, heads, -1).permute(1, 2, 0, 3)
    scores = q[:, chosen] @ k.mT / math.sqrt(width // heads)
    if causal:
        scores.masked_fill_(positions > chosen[:, None], -math.inf)
    attended = (scores.softmax(-1) @ v).transpose(0, 1).flatten(1)
    middle = sequence[chosen] + attended @ out.double().T
    hidden = functional.gelu(functional.layer_norm(middle, [width]) @ up.double().T)
    reference = middle + hidden @ down.double().T
    # float32 may have run as TF32.
    eps = 2**-10 if x.dtype == torch.float32 else max(torch.finfo(x.dtype).eps, 1e-12)
    return check_close("The block's output", [(results[0][-1, chosen], reference)], 4 * eps)
