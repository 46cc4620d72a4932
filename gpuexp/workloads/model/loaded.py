"""What every model loader takes and returns."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from gpuexp.results.stored import ModelInfo
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model


def weight_dtype(keys: Model, context: Context) -> torch.dtype:
    is_mixed = keys.is_training and keys.mixed_precision and context.dtype.itemsize == 2
    return torch.float32 if is_mixed else context.dtype


@dataclass(frozen=True)
class Loss:
    # A description, for the record.
    name: str
    of_output: Callable[[Any], torch.Tensor]


@dataclass
class LoadedModel:
    """A module on its device, with the arguments of one call."""

    module: torch.nn.Module
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = field(default_factory=dict)
    # None means DEFAULT_LOSS.
    loss: Loss | None = None
    # The keys of `shape` that it took, with their final values.
    sizes: dict[str, Any] = field(default_factory=dict)
    items: int | None = None
    tokens: int | None = None
    # Runs in each step before the module, to reset the cache's position.
    rewind: Callable[[], object] | None = None
    # The cache's tensors, given a call's output.
    cache: Callable[[Any], list[torch.Tensor]] = lambda _: []
    # While it is entered, the module takes the code paths in which its work can be counted.
    countable: Callable[[], AbstractContextManager[object]] = nullcontext
    info: ModelInfo = field(default_factory=ModelInfo)
    # The sizes that an override could change, such as {"workload.config.vocab_size": 50257}.
    adjustable: Mapping[str, int] = field(default_factory=dict)
