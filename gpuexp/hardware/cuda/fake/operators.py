"""What torch does differently on a GPU: autocast, and its choice of fused operators."""

import re
import warnings
from functools import partial
from typing import Any

import torch

from gpuexp.hardware.cuda.fake.tensors import FakeGpu
from gpuexp.hardware.cuda.private_torch import map_tensors

_ATEN, _CUDA = torch.ops.aten, torch.backends.cuda
_AUTOCAST = torch._C.DispatchKey.AutocastCUDA
# As in torch's "CUDA Ops that can autocast", which skip a meta tensor.
_TO_16_BITS = re.compile(
    r"_?conv(olution|(_transpose)?\dd)|(add|badd|addb|b)?mm|(add)?mv|matmul|linear|einsum|prelu"
    r"|scaled_dot_product_attention|(lstm|gru)_cell"
)
_TO_FP32 = re.compile(
    r"exp|expm1|log(2|10|1p)?|reciprocal|rsqrt|pow|softplus|(layer|group|rms)_norm|logsumexp|cdist"
    r"|cosine_similarity|\w+_loss(2d)?|kl_div|binary_cross_entropy_with_logits|upsample_\w+"
)
_RESULT_IN_FP32 = re.compile(r"(log_)?softmax|(cum)?(sum|prod)|norm")
# Within one autocast block, each weight is cast once.
cast_weights: dict[torch.Tensor, torch.Tensor] = {}


def install(gpu: FakeGpu) -> torch.library.Library:
    """The replacements last as long as the result."""
    library, composite = torch.library.Library("aten", "IMPL"), "CompositeImplicitAutograd"
    with warnings.catch_warnings(action="ignore"):  # of each kernel that is replaced
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCUDA"):
            stem, _, overload = name.removeprefix("aten::").partition(".")
            if any(names.fullmatch(stem) for names in (_TO_16_BITS, _TO_FP32, _RESULT_IN_FP32)):
                operator = getattr(getattr(_ATEN, stem), overload or "default")
                library.impl(operator, partial(_autocast, operator, stem), "AutocastCUDA")
        library.impl("scaled_dot_product_attention", partial(_attention, gpu), composite)
        library.impl("dropout", _dropout, composite)
        library.impl("rms_norm", _rms_norm, composite)
    torch._C._dispatch_tls_set_dispatch_key_included(_AUTOCAST, True)
    return library


def _autocast(operator: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    dtype = torch.get_autocast_dtype("cuda") if _TO_16_BITS.fullmatch(name) else torch.float32

    def cast(tensor: torch.Tensor) -> torch.Tensor:
        if not (tensor.is_cuda and tensor.is_floating_point()) or tensor.dtype == torch.float64:
            return tensor
        if not (tensor.requires_grad and tensor.is_leaf and tensor.dtype == torch.float32):
            return tensor.to(dtype)
        if dtype != torch.float32 and tensor not in cast_weights:
            cast_weights[tensor] = tensor.to(dtype)
        return tensor if dtype == torch.float32 else cast_weights[tensor]

    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_AUTOCAST)):
        if "softmax" in name and args[0].dtype == torch.float16:  # its kernel converts by itself
            return getattr(_ATEN, f"_{name}")(*args[:2], True)
        if name == "sum" and args[0].is_floating_point():
            return operator(*args, **{"dtype": torch.float32} | kwargs)
        return operator(*map_tensors(cast, args), **kwargs)


def _dropout(values: torch.Tensor, p: float, train: bool) -> Any:
    return _ATEN.native_dropout(values, p, train)[0] if train and p else values


def _rms_norm(values: torch.Tensor, shape: Any, weight: Any = None, eps: Any = None) -> Any:
    """Its fused kernels move what layer norm's do, and have no meta form."""
    return _ATEN.native_layer_norm(values, shape, weight, None, eps or 0.0)[0]


def _attention(
    gpu: FakeGpu,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, 0.0, query.new_full((), -torch.inf))
    operands, width = (query, key, value), query.shape[-1]
    can_fuse = query.is_cuda and query.ndim == 4 and query.itemsize in (2, 4)
    can_fuse &= all(operand.stride(-1) == 1 for operand in operands)
    takes_flash = can_fuse and gpu.has_flash and query.itemsize == 2 and width <= 256
    is_plain_mask = mask is None or not mask.requires_grad
    needs_gradient = torch.is_grad_enabled() and any(t.requires_grad for t in operands)
    later = dropout_p, is_causal
    if takes_flash and _CUDA.cudnn_sdp_enabled() and width % 8 == 0 and is_plain_mask:
        return _ATEN._scaled_dot_product_cudnn_attention(*operands, mask, needs_gradient, *later)[0]
    if takes_flash and _CUDA.flash_sdp_enabled() and mask is None:
        return _ATEN._scaled_dot_product_flash_attention(*operands, *later)[0]
    is_aligned = width * query.itemsize % 16 == 0
    if (
        can_fuse
        and _CUDA.mem_efficient_sdp_enabled()
        and is_aligned
        and key.size(1) == query.size(1)
    ):
        mask = mask if mask is None else mask.expand(*query.shape[:-1], key.shape[-2])
        efficient = _ATEN._scaled_dot_product_efficient_attention
        return efficient(*operands, mask, needs_gradient, *later)[0]
    if not _CUDA.math_sdp_enabled():
        raise RuntimeError("No available kernel")
    return _ATEN._scaled_dot_product_attention_math(*operands, mask, *later, enable_gqa=enable_gqa)[
        0
    ]
