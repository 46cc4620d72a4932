"""Builds the step of workload=attention, and checks it against float64."""

import math
from collections.abc import Sequence
from functools import partial

import torch
from torch.nn import functional

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.workloads.attention import Attention
from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Arithmetic, Context, Step
from gpuexp.workloads.closeness import CHUNK_ELEMENTS, check_close, require_finite
from gpuexp.workloads.counting import dtype_of_products

_GPU_TOKENS, _CPU_TOKENS = 4096, 128


def build(keys: Attention, context: Context) -> Step:
    if context.dtype.itemsize == 1:
        raise UnsupportedError(f"torch has no attention in {context.dtype_name}. Use fp16.")
    asked, is_training = context.requested_shape, keys.mode == "train"
    tokens = context.size("tokens", _GPU_TOKENS, _CPU_TOKENS)
    batch, heads, head_size = asked["batch"] or 1, asked["heads"], asked["head_size"]
    kv_heads = asked["kv_heads"] or heads
    if heads % kv_heads:
        raise UnsupportedError(f"shape.kv_heads={kv_heads} must divide shape.heads={heads}.")
    # How many of the latest tokens each one sees. None is all tokens, the later ones too.
    reach = {"none": None, "causal": tokens, "window": min(keys.window, tokens)}[keys.mask]
    # Q, K, V and the output. Training reads them again, and has a gradient for each.
    size_bytes = 2 * batch * (heads + kv_heads) * tokens * head_size * context.dtype.itemsize
    scores = 2 * batch * heads * tokens**2 if keys.back_end in ("unfused", "math") else 0
    require_memory(context.device, size_bytes * (1 + is_training) + scores * context.dtype.itemsize)

    sizes = [(batch, count, tokens, head_size) for count in (heads, kv_heads, kv_heads)]
    inputs = [context.input(*size).requires_grad_(is_training) for size in sizes]
    output_gradient = torch.randn_like(inputs[0]) if is_training else None
    attend, last = _call(keys, inputs, reach), list[torch.Tensor]()

    def run() -> None:
        last.clear()
        with attention_by(keys.back_end, "workload.back_end"):
            output = attend()
        gradients = torch.autograd.grad(output, inputs, output_gradient) if is_training else ()
        last.extend((output.detach(), *gradients))

    passes = 3 if is_training else 1
    return Step(
        run,
        flops=passes * 4 * batch * heads * head_size * visible_pairs(tokens, reach),
        bytes=size_bytes * (2 if is_training else 1),
        check=lambda: check_attention(last, inputs, output_gradient, reach),
        observe=lambda: Arithmetic(dtype_of_products(context)),
        resolved={"shape.batch": batch, "shape.tokens": tokens, "shape.kv_heads": kv_heads},
    )


def _call(keys: Attention, inputs: list[torch.Tensor], reach: int | None) -> partial[torch.Tensor]:
    q, k, v = inputs
    positions = torch.arange(q.shape[2], device=q.device)
    if keys.back_end == "unfused":
        hidden = None if reach is None else ~visible(positions, positions, reach)
        return partial(_unfused, q, k, v, hidden)
    return partial(
        functional.scaled_dot_product_attention,
        q,
        k,
        v,
        attn_mask=visible(positions, positions, reach) if keys.mask == "window" and reach else None,
        is_causal=keys.mask == "causal",
        enable_gqa=q.shape[1] != k.shape[1],
    )


def visible_pairs(tokens: int, reach: int | None) -> int:
    if reach is None:
        return tokens**2
    return reach * (reach + 1) // 2 + (tokens - reach) * reach


def _unfused(
    q: torch.Tensor, k: torch.Tensor, v: torch.Tensor, hidden: torch.Tensor | None
) -> torch.Tensor:
    """Unlike torch's math back end, it keeps the scores in the inputs' dtype."""
    if (group := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    scores = (q / math.sqrt(q.shape[-1])) @ k.mT
    if hidden is not None:
        scores.masked_fill_(hidden, -math.inf)
    return scores.softmax(-1) @ v


def visible(queries: torch.Tensor, keys: torch.Tensor, reach: int) -> torch.Tensor:
    """By their positions, whether each query sees each key."""
    return (keys <= queries[:, None]) & (keys > queries[:, None] - reach)


def check_attention(
    results: Sequence[torch.Tensor],
    inputs: Sequence[torch.Tensor],
    output_gradient: torch.Tensor | None,
    reach: int | None,
) -> float:
    """`results` is the output, and after it any gradients of Q, K and V.

    All must be finite. The last sequence's last head of keys is computed again, with its queries.
    """
    for tensor in results:
        require_finite(float(tensor.abs().max()), "Attention's output or a gradient")
    group = inputs[0].shape[1] // inputs[1].shape[1]

    def last_heads(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.detach()[-1, -group if tensor.shape[1] == inputs[0].shape[1] else -1 :]

    is_training = output_gradient is not None
    q, k, v = (last_heads(x).double().clone().requires_grad_(is_training) for x in inputs)
    positions, outputs = torch.arange(q.shape[1], device=q.device), []
    for rows in positions.split(max(1, CHUNK_ELEMENTS // (group * len(positions)))):
        scores = q[:, rows] @ k.mT / math.sqrt(q.shape[-1])
        if reach is not None:
            scores = scores.masked_fill(~visible(rows, positions, reach), -math.inf)
        output = scores.softmax(-1) @ v
        if output_gradient is not None:
            output.backward(last_heads(output_gradient)[:, rows].double())
        outputs.append(output.detach())
    # float32 may have run as TF32.
    dtype = results[0].dtype
    tolerance = 4 * (2**-10 if dtype == torch.float32 else max(torch.finfo(dtype).eps, 1e-12))
    output, *gradients = map(last_heads, results)
    error = check_close("Attention's output", [(output, torch.cat(outputs, 1))], tolerance)
    # As one vector, since under constant inputs two of the three are zero.
    pairs = zip(gradients, (x.grad for x in (q, k, v) if x.grad is not None), strict=True)
    return max(error, check_close("Attention's gradient", pairs, tolerance))
