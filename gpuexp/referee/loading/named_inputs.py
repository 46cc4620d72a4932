"""Draws a definition's "random" inputs. SOL-ExecBench chooses their values by their names."""

import math
import re
from collections.abc import Callable

import torch

_INTEGER_RANGES = {torch.bool: (0, 2), torch.int8: (-128, 128)}
# A pattern of "NAME: description", and a function of normal values. None leaves them to the next.
_BY_NAME: dict[str, Callable[[torch.Tensor], torch.Tensor | None]] = {
    "(attention|causal)_mask:|(?=.*attention mask).*causal": lambda x: (
        x.fill_(torch.finfo(x.dtype).min).triu_(1) if x.shape[-2:-1] == x.shape[-1:] else None
    ),
    "(x|text|aspect_ratio|drop|attention)_mask:": lambda x: (x > 0).to(x.dtype),
    r"\w+_mask:.*(binary|0, 1|0 or 1|0 for (valid|masked))": lambda x: (x > 0).to(x.dtype),
    "(cos|cos_cached|rope_cos):": torch.cos,
    "(sin|sin_cached|rope_sin):": torch.sin,
    r"(\w+_)?(r?std|var|variance)\d*:": lambda x: x.abs() + 0.1,
    "A:": lambda x: x.uniform_(-1, -0.001),
    "A_log:": lambda x: x.uniform_(-5, -1),
    "A_cumsum:": lambda x: x.uniform_(-0.1, 0).cumsum(-1),
    "g:": lambda x: x.uniform_(-5, 0),
    "(attn|attention|routing)_weights:|.*:(?=.*softmax).*output": lambda x: x.softmax(-1),
    r"(weight|\w+_(weights?|projs?|weight_matrix))\d*:": lambda x: (
        x / math.sqrt(x.shape[-1]) if x.dim() > 1 else None
    ),
}


def random_input(shape: list[int], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    if not dtype.is_floating_point:
        low, high = _INTEGER_RANGES.get(dtype, (-1024, 1024))
        return torch.randint(low, high, shape, dtype=dtype, device=device)
    if dtype.itemsize == 1:
        return torch.randn(shape, device=device).clamp_(-2, 2).to(dtype)
    return torch.randn(shape, dtype=dtype, device=device)


def by_name(x: torch.Tensor, title: str, norm_spread: float) -> torch.Tensor:
    """The suite's own spread of a norm's weight and bias is 0, so a kernel could ignore them."""
    if norm := re.match(r"\w*norm\d*_(weight|bias):", title):
        return x * norm_spread + (norm[1] == "weight")
    changed = (change(x) for pattern, change in _BY_NAME.items() if re.match(pattern, title))
    return next((one for one in changed if one is not None), x)
