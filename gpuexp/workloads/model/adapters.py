"""Adds LoRA adapters with peft, and freezes every other weight."""

from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.support.words import gist
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import import_library


def add_adapters(module: Any, keys: Model, dtype: torch.dtype) -> None:
    """`dtype` is the adapters'."""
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
