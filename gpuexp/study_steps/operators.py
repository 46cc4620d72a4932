"""Calls of torch's operators, forward or backward. For the study calibration."""

import pkgutil
import re
from collections.abc import Callable
from typing import Any

import torch

from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Step

_OPERAND = re.compile(r"(?:(\w+)=)?(?:(\d+)\*)?([\dx]+)(?:/(\d+))?(?::(\w+))?")


def make(device: torch.device, dtype: torch.dtype, call: str, **options: Any) -> Step:
    """`call` is a function of torch's and its tensors, as in "add 64x1024 other=1024:float32".

    "4*8x16" is a list of four tensors, and "8x16/10" has its dimensions permuted. One with a dtype,
    or with ":data", needs no gradient. Calls with ";" between them run in turn. `options` are the
    keywords, apart from those of `_bind`.
    """
    calls = [_bind(device, dtype, *part.split(), **options) for part in call.split(";")]
    return Step(lambda: [one() for one in calls])


def _bind(
    device: torch.device,
    dtype: torch.dtype,
    name: str,
    *operands: str,
    backward: bool = False,
    channels_last: bool = False,
    back_end: str = "auto",
    **options: Any,
) -> Callable[[], Any]:
    function = getattr(torch.nn.functional, name, None) or pkgutil.resolve_name(f"torch.{name}")
    args, inputs = list[Any](), []
    for operand in operands:
        keyword, count, sizes, order, own = _OPERAND.findall(operand)[0]
        draw = torch.randn if "x" in sizes else torch.rand  # a vector may be a variance
        tensors = []
        for _ in range(int(count or 1)):
            values = draw([*map(int, sizes.split("x"))], device=device, dtype=dtype)
            values = values.argsort() if own == "int64" else values.to(getattr(torch, own, dtype))
            if channels_last and values.ndim == 4:
                values = values.to(memory_format=torch.channels_last)
            tensors.append(values.permute(*map(int, order)) if order else values)
        inputs += [tensor.requires_grad_() for tensor in tensors if backward and not own]
        options |= {keyword: tensors[0]} if keyword else {}
        args += [] if keyword else [tensors if count else tensors[0]]

    def forward() -> Any:
        with attention_by(back_end):
            return function(*args, **options)

    if not backward:
        return forward
    gradient = torch.randn_like(result := forward())
    return lambda: torch.autograd.grad(result, inputs, gradient, retain_graph=True)
