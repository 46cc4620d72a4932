"""One step of inference or of training, as a typical PyTorch program has it."""

from collections.abc import Callable
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype
from gpuexp.workloads.model.losses import DEFAULT_LOSS

# Small, so that a few hundred steps on one batch barely change the model.
_LEARNING_RATE = 1e-5


class Inference:
    """`forward` is the module, or what torch.compile has made of it."""

    def __init__(self, loaded: LoadedModel, forward: Callable[..., Any], keys: Model) -> None:
        self._loaded, self._forward, self._attention = loaded, forward, keys.attention

    def __call__(self) -> Any:
        if self._loaded.rewind:
            self._loaded.rewind()
        with torch.no_grad(), attention_by(self._attention):
            return self._forward(*self._loaded.args, **self._loaded.kwargs)


class Training:
    def __init__(
        self, loaded: LoadedModel, forward: Callable[..., Any], keys: Model, context: Context
    ) -> None:
        self._loaded, self._forward, self._attention = loaded, forward, keys.attention
        self._device_type, self._dtype = context.device.type, context.dtype
        self._is_mixed = weight_dtype(keys, context) != context.dtype
        self.loss = loaded.loss or DEFAULT_LOSS
        self.parameters = [p for p in loaded.module.parameters() if p.requires_grad]
        if not self.parameters:
            raise UnsupportedError(
                f"{keys.source} has no parameter to train. Use workload.task=forward."
            )
        self.optimizer = _optimizer(keys, self.parameters)
        # fp16's small gradients would underflow. A fused optimizer unscales them without a sync.
        is_scaled = self._is_mixed and context.dtype == torch.float16 and bool(self.optimizer)
        self._scaler = torch.amp.GradScaler(self._device_type, enabled=is_scaled)

    def __call__(self) -> torch.Tensor:
        loss = self.forward_and_backward()
        if self.optimizer:
            self._scaler.step(self.optimizer)
            self._scaler.update()
        for parameter in self.parameters:
            parameter.grad = None
        return loss

    def forward_and_backward(self) -> torch.Tensor:
        loaded = self._loaded
        with attention_by(self._attention):  # checkpoints run forward again in the backward pass
            with torch.autocast(self._device_type, self._dtype, enabled=self._is_mixed):
                loss = self.loss.of_output(self._forward(*loaded.args, **loaded.kwargs))
            self._scaler.scale(loss).backward()
        return loss.detach()


def _optimizer(keys: Model, parameters: list[Any]) -> torch.optim.Optimizer | None:
    if keys.optimizer == "sgd":
        sgd = torch.optim.SGD(parameters, _LEARNING_RATE, momentum=0.9, fused=True)
        sgd.register_step_pre_hook(_start_momentum_at_zero)
        return sgd
    if keys.optimizer in ("adamw", "adamw_unfused"):
        fused = keys.optimizer == "adamw" or None  # False would also turn off torch's default
        is_captured = keys.execution == "graph"
        return torch.optim.AdamW(parameters, _LEARNING_RATE, fused=fused, capturable=is_captured)
    return None


def _start_momentum_at_zero(sgd: torch.optim.Optimizer, *_: object) -> None:
    """Fused SGD leaves it uninitialised if the loss scaler skips the first step."""
    if not sgd.state:
        for parameter in sgd.param_groups[0]["params"]:
            if parameter.grad is not None:
                sgd.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
