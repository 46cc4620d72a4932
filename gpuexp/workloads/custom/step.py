"""Calls the user's factory, and wraps what it returns as a Step."""

import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gpuexp.results.sizes import STANDARD_SIZES, sizes_of
from gpuexp.results.stored import Settings
from gpuexp.workloads.base import Arithmetic, Context, Step, resolved_shape, shape_for
from gpuexp.workloads.counting import observe_arithmetic
from gpuexp.workloads.custom import Custom
from gpuexp.workloads.custom.watched_shape import call_watching
from gpuexp.workloads.unfinished import require_finished


def build(keys: Custom, context: Context) -> Step:
    factory = pkgutil.resolve_name(str(keys.factory))
    parameters = inspect.signature(factory).parameters.keys() - {"device", "dtype", *keys.args}
    sizes, resolved = sizes_for(parameters, context)
    make = partial(_call, keys, factory, context.device, context.dtype, **sizes, **keys.args)
    used = set(sizes)
    if "shape" in parameters:
        made, read, is_kept = call_watching(lambda shape: make(shape=shape), context.shape())
        used |= read | (_may_be_read_later(context, read) if is_kept else set())
    else:
        made = make()
    if not callable(made):
        raise TypeError(
            f"{keys.factory} returned {type(made).__name__}. "
            "It must return the step: a callable without arguments."
        )
    declared = {"flops": keys.flops, "bytes": keys.bytes, "tolerance": keys.tolerance}
    step = as_step(made, context.device, context.dtype_name, **declared)
    if keys.tolerance is not None and step.check is None:
        raise ValueError(
            f"workload.tolerance needs a check, and the step of {keys.factory} has none. "
            "Return gpuexp.Step(run, check=...)."
        )
    unused = {key.removeprefix("shape.") for key in resolved.keys() - step.resolved} - used
    batch = context.requested_shape.get("batch") if "batch" in used else None
    return replace(
        step,
        resolved=resolved | step.resolved,
        items=step.items or (None if step.tokens else batch),
        unused_sizes=unused,
    )


def _call(
    keys: Custom, factory: Callable[..., object], /, *placing: object, **keywords: Any
) -> object:
    try:
        return factory(*placing, **keywords)
    except TypeError:
        signature = inspect.signature(factory)
        try:  # only now, since a decorator may supply arguments that the signature asks for
            signature.bind("device", "dtype", **keywords)
        except TypeError as error:
            given = ", ".join(["device", "dtype", *(f"{keyword}=..." for keyword in keywords)])
            raise TypeError(
                f"{keys.factory} takes ({', '.join(signature.parameters)}), and was called with "
                f"({given}): {error}. Give it the device and the dtype as its first two positional "
                "parameters. Each other one needs a default, or a value from workload.args.NAME."
            ) from None
        raise


def _may_be_read_later(context: Context, read: set[str]) -> set[str]:
    """By a step that holds the shape: the sizes that were given, or any if none is in use."""
    default = shape_for({}, context.on_gpu)
    asked = sizes_of(context.requested_shape)
    given = {name for name in asked if name not in STANDARD_SIZES or asked[name] != default[name]}
    return given if given or read else set(STANDARD_SIZES)


def sizes_for(parameters: set[str], context: Context) -> tuple[dict[str, Any], Settings]:
    """The sizes that these parameters name, and the keys of `shape` that the factory is given."""
    shape = context.shape()
    own = {name: size for name, size in shape.own.items() if size is not None}
    # Beside `shape`, a stored batch may be only the default that the shape was given.
    takes_batch = context.requested_shape.get("batch") and "shape" not in parameters
    named = own | ({"batch": shape.batch} if takes_batch else {})
    arguments = {name: size for name, size in named.items() if name in parameters}
    if "shape" not in parameters:
        return arguments, {f"shape.{name}": size for name, size in arguments.items()}
    used = own | ({"bytes": shape.bytes} if shape.bytes else {})
    resolved = resolved_shape(shape) | {f"shape.{name}": size for name, size in used.items()}
    return arguments, resolved


def as_step(
    call: Callable[[], object], device: torch.device, dtype_name: str | None, **declared: Any
) -> Step:
    """A user's callable or Step. A `declared` field wins over the Step's, unless it is None."""
    step = call if isinstance(call, Step) else Step(call)
    step = replace(step, **{name: value for name, value in declared.items() if value is not None})
    observe = step.observe or partial(_observe, step, device, dtype_name)
    return replace(step, observe=observe)


def _observe(step: Step, device: torch.device, dtype_name: str | None) -> Arithmetic:
    """Also looks at what the call returns, which a policy without a warm-up never shows."""
    results = []

    def run() -> object:
        results.append(step.run())
        return results[-1]

    arithmetic = observe_arithmetic(replace(step, run=run), device, dtype_name)
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    require_finished(results[-1:])
    return arithmetic
