"""Gives a model's weights their dtypes, and makes experts follow autocast."""

import torch
from torch import nn
from torch.nn.utils import parametrize

from gpuexp.counting.needless_work import has_experts
from gpuexp.hardware.cuda.private_torch import inner_tensors


def is_quantized(tensor: torch.Tensor) -> bool:
    parts = inner_tensors(tensor)
    return any(part.element_size() == 1 and part.dtype != torch.bool for part in parts)


def cast_weights(model: nn.Module, trained: torch.dtype, frozen: torch.dtype) -> None:
    """A quantized layer stays as it is, with its scales. Frozen matrices need no fp32 copy."""
    casts: list[tuple[torch.Tensor, torch.dtype]] = []
    for module in model.modules():
        own = [*module.parameters(recurse=False), *module.buffers(recurse=False)]
        if any(tensor.ndim > 1 and is_quantized(tensor) for tensor in own):
            continue
        for tensor in filter(torch.is_floating_point, own):
            is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
            casts.append((tensor, frozen if is_frozen and tensor.ndim > 1 else trained))
    # Buffers follow only if the whole model changes, since some are kept in fp32 on purpose.
    has_changed = any(isinstance(t, nn.Parameter) and t.dtype != to == trained for t, to in casts)
    for tensor, dtype in casts:
        if has_changed or isinstance(tensor, nn.Parameter):
            tensor.data = tensor.data.to(dtype)


class _Cast(nn.Module):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(self, weight: torch.Tensor) -> torch.Tensor:
        return weight.to(self.dtype)


def autocast_experts(model: nn.Module, dtype: torch.dtype) -> None:
    """Autocast has no rule for grouped products, which would run in their weights' fp32."""
    for module in list(filter(has_experts, model.modules())):
        for name, weight in list(module.named_parameters(recurse=False)):
            if weight.ndim == 3 and weight.dtype == torch.float32:
                parametrize.register_parametrization(module, name, _Cast(dtype), unsafe=True)
