"""Single operators, one of each kind that a card's model has. For the study calibration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Step


def _attend(query: Any, key: Any, value: Any, back_end: str = "auto", **options: Any) -> Any:
    with attention_by(back_end):
        return functional.scaled_dot_product_attention(query, key, value, **options)


def _batch_norm(training: bool, x: Any) -> Callable[..., Any]:
    """As under autocast in training, and with the weights cast in inference."""
    norm = torch.nn.BatchNorm2d(x.shape[1], device=x.device, dtype=None if training else x.dtype)
    return norm.train(training).requires_grad_(training)


def _adamw(x: Any) -> Callable[..., Any]:
    parts = [part.clone().requires_grad_() for part in x.chunk(32)]
    for part in parts:
        part.grad = torch.randn_like(part)
    optimizer = torch.optim.AdamW(parts, fused=True)
    return lambda _: optimizer.step()


def _convolution(x: Any, outputs: int = 0, window: int = 3, stride: int = 1) -> Any:
    """With no number of outputs it is depthwise."""
    inputs, layout = (
        x.shape[1],
        torch.contiguous_format if x.is_contiguous() else torch.channels_last,
    )
    groups = 1 if outputs else inputs
    layer = torch.nn.Conv2d(
        inputs, outputs or inputs, window, stride, window // 2, 1, groups, False
    )
    return layer.to(x.device, x.dtype, memory_format=layout)


def _attention(x: Any, queries: int = 0, has_mask: bool = False, **options: Any) -> Any:
    key, value = (torch.randn_like(x).requires_grad_(x.requires_grad) for _ in range(2))
    mask = x.new_zeros(len(x), 1, x.shape[2], x.shape[2]) if has_mask else None
    return lambda x: _attend(
        x[:, :, :queries] if queries else x, key, value, attn_mask=mask, **options
    )


# Each is given the input, and returns a function of it.
_OPERATORS: dict[str, Callable[..., Callable[..., Any]]] = {
    "add": lambda x: torch.randn_like(x).add,
    "gelu": lambda _: functional.gelu,
    "broadcast": lambda x: torch.randn_like(x[0]).mul,
    "widen": lambda _: torch.Tensor.float,
    "add_to_fp32": lambda x: torch.randn_like(x).float().add,
    "swap_halves": lambda _: lambda x: torch.cat(x.chunk(2, -1)[::-1], -1),
    "sum": lambda _, dim: partial(torch.sum, dim=dim),
    "look_up": lambda x: partial(functional.embedding, torch.randperm(len(x), device=x.device)),
    "sort": lambda _: torch.sort,
    "adamw": _adamw,
    "softmax": lambda _: partial(torch.log_softmax, dim=-1),
    "layer_norm": lambda x: torch.nn.LayerNorm(x.shape[-1], device=x.device, dtype=x.dtype),
    "batch_norm": lambda x, training: _batch_norm(training, x),
    "max_pool": lambda _: torch.nn.MaxPool2d(3, 2, 1),
    "convolution": _convolution,
    "attention": _attention,
}


def make(
    device: torch.device,
    dtype: torch.dtype,
    operator: str,
    sizes: str,
    backward: bool = False,
    channels_last: bool = False,
    **options: Any,
) -> Step:
    """`sizes` are those of its input, as in 4096x1024."""
    if operator not in _OPERATORS:
        raise UnsupportedError(f"operator is '{operator}', and not one of {', '.join(_OPERATORS)}.")
    x = torch.randn([int(size) for size in sizes.split("x")], device=device, dtype=dtype)
    x = x.to(memory_format=torch.channels_last) if channels_last else x
    function = _OPERATORS[operator](x.requires_grad_(backward), **options)
    if not backward:
        return Step(torch.no_grad()(partial(function, x)))
    result = function(x)
    inputs = [x, *(function.parameters() if isinstance(function, torch.nn.Module) else ())]
    gradient = torch.randn_like(result)
    return Step(lambda: torch.autograd.grad(result, inputs, gradient, retain_graph=True))
