"""Transforms for any model: dtypes, adapters, channels last, batch norms and checkpointing."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.utils.checkpoint import checkpoint

from gpuexp.counting.needless_work import has_experts
from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import inner_tensors, map_tensors
from gpuexp.support.words import gist
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, import_library

_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
# Fewer values than this give no usable variance for a channel.
_MIN_VALUES = 16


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


def add_adapters(module: Any, keys: Model, dtype: torch.dtype) -> None:
    """Adds LoRA adapters of this dtype with peft, and freezes every other weight."""
    peft = import_library("peft")
    # GPT-2's linear layers hold their weights transposed.
    is_transposed = any(type(one).__name__ == "Conv1D" for one in module.modules())
    config = peft.LoraConfig(
        r=keys.lora,
        target_modules=list(keys.lora_targets or ()) or "all-linear",
        fan_in_fan_out=is_transposed,
    )
    try:
        peft.inject_adapter_in_model(config, module)
    except ValueError as error:
        raise UnsupportedError(
            f"peft cannot add adapters to {keys.source}: {gist(str(error))} "
            "Name its layers with 'workload.lora_targets=[NAME,NAME]'."
        ) from None
    for parameter in module.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.to(dtype)


def to_channels_last(loaded: LoadedModel) -> None:
    def converted(tensor: torch.Tensor) -> torch.Tensor:
        layout = _CHANNELS_LAST.get(tensor.ndim)
        return tensor.to(memory_format=layout) if layout else tensor

    for parameter in loaded.module.parameters():
        parameter.data = converted(parameter.data)
    loaded.args, loaded.kwargs = map_tensors(converted, (loaded.args, loaded.kwargs))


@torch.no_grad()
def calibrate_batch_norms(loaded: LoadedModel) -> None:
    """With default running statistics, a deep random network's values vanish or overflow."""
    all_norms = (m for m in loaded.module.modules() if isinstance(m, _BATCH_NORMS))
    if norms := [norm for norm in all_norms if norm.running_mean is not None]:
        with ExitStack() as hooks:
            for norm in norms:
                hooks.enter_context(norm.register_forward_pre_hook(_set_running_statistics))
            loaded.module(*loaded.args, **loaded.kwargs)


def _set_running_statistics(norm: Any, inputs: tuple[torch.Tensor, ...]) -> None:
    values = inputs[0]
    is_enough = values.numel() // values.shape[1] >= _MIN_VALUES
    dims = [0, *range(2, values.ndim)] if is_enough else None
    variance, mean = torch.var_mean(values, dims, correction=0)
    norm.running_mean.copy_(mean)
    norm.running_var.copy_(variance)


def checkpoint_blocks(module: Any) -> None:
    """Uses the library's own checkpointing if it has any, and else wraps each repeated block."""
    if getattr(module, "supports_gradient_checkpointing", False):  # transformers
        # Later releases rename gradient_checkpointing_enable.
        enable = getattr(module, "activation_checkpointing_enable", None)
        (enable or module.gradient_checkpointing_enable)({"use_reentrant": False})
        module.disable_input_require_grads()  # only reentrant checkpoints need that gradient
        return
    if hasattr(module, "set_grad_checkpointing"):  # timm
        with suppress(AssertionError):  # timm raises this for a model without checkpointing
            module.set_grad_checkpointing(True)
            return
    if not (blocks := list(repeated_blocks(module))):
        raise UnsupportedError(
            f"{type(module).__name__} has no list of repeated blocks to checkpoint. "
            "Use workload.checkpointing=false, or call torch's checkpoint in the model."
        )
    for block in blocks:
        block.forward = partial(checkpoint, block.forward, use_reentrant=False)


def repeated_blocks(module: nn.Module) -> Iterator[nn.Module]:
    """The outermost modules with children whose class is repeated in a list, such as layers."""
    children = list(module.children())
    counts = Counter(map(type, children))
    for child in children:
        is_repeated = isinstance(module, nn.ModuleList | nn.Sequential) and counts[type(child)] > 1
        if is_repeated and list(child.children()) and not isinstance(child, nn.ModuleList):
            yield child
        else:
            yield from repeated_blocks(child)
