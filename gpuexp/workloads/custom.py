"""The user's own step."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from gpuexp.workloads.base import Context, Step, resolved_shape
from gpuexp.workloads.counting import observe_arithmetic


@dataclass
class Custom:
    factory: str
    args: dict[str, Any]
    flops: float | None
    bytes: float | None

    def build(self, context: Context) -> Step:
        factory = pkgutil.resolve_name(self.factory)
        arguments, resolved = dict(self.args), {}
        if "shape" in inspect.signature(factory).parameters and "shape" not in arguments:
            shape = arguments["shape"] = context.shape()
            resolved = resolved_shape(shape) | ({"shape.bytes": shape.bytes} if shape.bytes else {})
        made = factory(context.device, context.dtype, **arguments)
        if not callable(made):
            raise TypeError(
                f"{self.factory} returned {type(made).__name__}. "
                "It must return the step: a callable without arguments."
            )
        step = as_step(made, context.device, context.dtype_name, self.flops, self.bytes)
        return replace(step, resolved=resolved | step.resolved)


def as_step(
    call: Callable[[], object],
    device: torch.device,
    dtype_name: str | None,
    flops: float | None,
    size_bytes: float | None,
    prepare: Callable[[], object] | None = None,
) -> Step:
    """A user's callable or Step. What is declared here wins over what the Step declares."""
    step = call if isinstance(call, Step) else Step(call)
    step = replace(
        step,
        flops=step.flops if flops is None else flops,
        bytes=step.bytes if size_bytes is None else size_bytes,
        prepare=prepare or step.prepare,
    )
    observe = step.observe or partial(observe_arithmetic, step, device, dtype_name)
    return replace(step, observe=observe)
