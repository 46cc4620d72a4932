"""One call of a torch operator, forward or backward. For the study calibration."""

import pkgutil
from typing import Any

import torch

from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Step

_OWN_OPTIONS = ("channels_last", "back_end", "chunks")


def make(
    device: torch.device, dtype: torch.dtype, call: str, backward: bool = False, **options: Any
) -> Step:
    """`call` is a name under torch and its tensors, as in "add 64x1024 other=1024:float32".

    `options` are its keywords, apart from `channels_last`, attention's `back_end`, and `chunks`,
    which makes a list of each tensor.
    """
    name, *operands = call.split()
    is_last, back_end, chunks = (options.pop(key, None) for key in _OWN_OPTIONS)
    function, args, inputs = pkgutil.resolve_name(f"torch.{name}"), list[Any](), []
    for operand in operands:
        keyword, _, form = operand.rpartition("=")
        sizes, _, own_dtype = form.partition(":")
        draw = torch.randn if "x" in sizes else torch.rand  # a vector may be a variance
        values = draw([*map(int, sizes.split("x"))], device=device, dtype=dtype)
        values = (
            values.argsort()
            if own_dtype == "int64"
            else values.to(getattr(torch, own_dtype, dtype))
        )
        values = (
            values.to(memory_format=torch.channels_last) if is_last and values.ndim == 4 else values
        )
        inputs += [values.requires_grad_()] if backward and not own_dtype else []
        options |= {keyword: values} if keyword else {}
        args += [] if keyword else [values.chunk(chunks, -1) if chunks else values]

    def forward() -> Any:
        with attention_by(back_end):
            return function(*args, **options)

    if not backward:
        return Step(forward)
    gradient = torch.randn_like(result := forward())
    return Step(lambda: torch.autograd.grad(result, inputs, gradient, retain_graph=True))
