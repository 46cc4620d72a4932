"""Losses for models that do not compute their own."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch.nn import functional

from gpuexp.counting.call import tensors_in
from gpuexp.errors import UnsupportedError


class Loss(NamedTuple):
    # A description, for the record.
    name: str
    of_output: Callable[[Any], torch.Tensor]


def _trainable(output: Any) -> list[torch.Tensor]:
    if not (tensors := [tensor for tensor in tensors_in(output) if tensor.requires_grad]):
        raise UnsupportedError(
            "No output of this model has a gradient, so it cannot be trained. "
            "Use workload.task=forward."
        )
    return tensors


def _total(losses: list[torch.Tensor]) -> torch.Tensor:
    return sum(losses[1:], losses[0])


def _own_or_mean_square(output: Any) -> torch.Tensor:
    own = output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)
    tensors = _trainable(output if own is None else own)
    scalars = [tensor for tensor in tensors if tensor.ndim == 0]
    return _total(scalars or [tensor.float().square().mean() for tensor in tensors])


BUILT_IN_LOSS = Loss("the model's own", lambda output: output.loss)
DEFAULT_LOSS = Loss("the loss in the output, or else its mean square", _own_or_mean_square)


def cross_entropy() -> Loss:
    """Summed over all outputs, including auxiliary heads. The last dimension is the classes."""
    labels: dict[torch.Size, torch.Tensor] = {}

    def loss_of_logits(logits: torch.Tensor) -> torch.Tensor:
        if logits.ndim < 2 or logits.shape[-1] == 1:  # a regression
            return logits.float().square().mean()
        logits = logits.flatten(0, -2)
        if logits.shape not in labels:
            labels[logits.shape] = torch.randint(
                logits.shape[1], logits.shape[:1], device=logits.device
            )
        return functional.cross_entropy(logits, labels[logits.shape])

    return Loss(
        "cross-entropy with random labels",
        lambda output: _total([loss_of_logits(logits) for logits in _trainable(output)]),
    )
