"""One step of inference or of training, as a typical PyTorch program has it."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from statistics import median
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.attention.back_ends import attention_by
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.execution_modes import compile_module
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype

# Small, so that a few hundred steps on one batch barely change the model.
_LEARNING_RATE = 1e-5
_MAX_MARKED_CALLS, _KEPT_LOSSES = 64, 3
# Bound at import, since `explain` makes torch pretend to capture.
_is_capturing = torch.cuda.is_current_stream_capturing


class Task:
    """A forward pass, which the other tasks extend. `module` is loaded's, or DDP around that."""

    def __init__(self, loaded: LoadedModel, module: Any, keys: Model, context: Context) -> None:
        self.loaded, self.keys, self.context = loaded, keys, context
        self._forward, self._attention, self._on_gpu = module, keys.attention, context.on_gpu
        if keys.execution == "compile":
            self._forward = compile_module(module, keys.compile_mode, context.device)

    def __call__(self) -> Any:
        if self.loaded.rewind:
            self.loaded.rewind()
        with torch.no_grad(), attention_by(self._attention):
            return self._forward(*self.loaded.args, **self.loaded.kwargs)


class Generation(Task):
    """A prefill, which gives the first token, and then a call for each later token."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # For each recent call: its start, its first token and its end, on the GPU's clock if any.
        self._marks: deque[list[Any]] = deque(maxlen=_MAX_MARKED_CALLS)

    def __call__(self) -> Any:
        marks, advance = [self._mark()], self.start()
        output = advance()
        marks.append(self._mark())
        for _ in range(self.loaded.sizes["new_tokens"] - 1):
            output = advance()
        if self._on_gpu and _is_capturing():  # the graph's replays will record these events again
            self._marks.clear()
        self._marks.append([*marks, self._mark()])
        return output

    def start(self) -> Callable[[], Any]:
        """Returns a function that computes the next token."""
        assert self.loaded.generate
        outputs = self.loaded.generate(self._forward)

        def advance() -> Any:
            with torch.no_grad(), attention_by(self._attention):
                return next(outputs)

        return advance

    def first_token_share(self) -> float:
        """Of a call's time. The GPU must be idle."""
        if self._on_gpu:
            return float(median(a.elapsed_time(b) / a.elapsed_time(c) for a, b, c in self._marks))
        return float(median((b - a) / (c - a) for a, b, c in self._marks))

    def _mark(self) -> Any:
        if not self._on_gpu:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True, external=_is_capturing())
        event.record()
        return event


class Training(Task):
    def __init__(self, loaded: LoadedModel, module: Any, keys: Model, context: Context) -> None:
        super().__init__(loaded, module, keys, context)
        # While it is entered, DDP leaves the gradients alone.
        self.no_sync = getattr(module, "no_sync", nullcontext)
        self._device_type, self._dtype = context.device.type, context.dtype
        self._is_mixed = weight_dtype(keys, context) != context.dtype
        self.first_losses: list[torch.Tensor] = []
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
        if len(self.first_losses) < _KEPT_LOSSES:
            self.first_losses.append(loss.clone())
        return loss

    def forward_and_backward(self) -> torch.Tensor:
        loaded = self.loaded
        with attention_by(self._attention):  # checkpoints run forward again in the backward pass
            with torch.autocast(self._device_type, self._dtype, enabled=self._is_mixed):
                loss = loaded.loss.of_output(self._forward(*loaded.args, **loaded.kwargs))
            self._scaler.scale(loss).backward()
        return loss.detach()


def _optimizer(keys: Model, parameters: list[Any]) -> torch.optim.Optimizer | None:
    if keys.optimizer == "sgd":
        can_fuse = keys.parallel != "fsdp" or None  # FSDP's shards have no fused SGD
        sgd = torch.optim.SGD(parameters, _LEARNING_RATE, momentum=0.9, fused=can_fuse)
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
