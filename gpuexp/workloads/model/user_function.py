"""Loads a model from the user's function."""

import inspect
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.private_torch import map_tensors
from gpuexp.workloads.base import Context
from gpuexp.workloads.custom.step import sizes_for
from gpuexp.workloads.custom.watched_shape import call_watching
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype
from gpuexp.workloads.model.losses import Loss
from gpuexp.workloads.model.transforms import cast_weights, is_quantized


def from_function(name: str, keys: Model, context: Context) -> LoadedModel:
    if keys.weights == "pretrained":
        raise UnsupportedError(f"{name} creates its model's weights itself. Drop workload.weights.")
    dtype = weight_dtype(keys, context)
    result, sizes = _call(pkgutil.resolve_name(name), keys, context, dtype)
    if not (
        isinstance(result, tuple | list)
        and len(result) in (2, 3)
        and isinstance(result[0], torch.nn.Module)
        and all(map(callable, result[2:]))
    ):
        raise UserCodeError(
            f"{name} returned {type(result).__name__}. It must return (module, inputs), or "
            "(module, inputs, loss), where loss is a function of the module's output."
        )
    module, inputs, *loss = result

    def to_device(tensor: torch.Tensor) -> torch.Tensor:
        is_cast = tensor.is_floating_point() and not is_quantized(tensor)
        return tensor.to(context.device, dtype if is_cast else None)

    # A tokenizer's result is a mapping, but not a dict.
    inputs = map_tensors(to_device, dict(inputs) if isinstance(inputs, Mapping) else inputs)
    module.to(context.device)
    cast_weights(module, dtype, context.dtype)
    loaded = LoadedModel(module, sizes=sizes, info={"class": type(module).__name__})
    if isinstance(inputs, dict):
        loaded.kwargs = inputs
    else:
        loaded.args = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    if loss:
        loaded.loss = Loss(f"the one that {name} returns", loss[0])
    _count_inputs(loaded, next((tensor for tensor in tensors_in(inputs) if tensor.ndim), None))
    return loaded


def _call(
    function: Callable[..., Any], keys: Model, context: Context, dtype: torch.dtype
) -> tuple[Any, dict[str, Any]]:
    """Calls it like a custom factory, but `device` and `dtype` are optional."""
    keywords, parameters = keys.config | keys.args, inspect.signature(function).parameters
    names = parameters.keys() - keywords.keys()
    given, resolved = sizes_for(names - {"device", "dtype"}, context)
    sizes = {key.removeprefix("shape."): size for key, size in resolved.items()}
    for name in names & {"batch", *context.requested_shape} - given.keys() - {"name"}:
        default = parameters[name].default
        if name == "batch" and default is inspect.Parameter.empty:
            given[name] = sizes[name] = 1
        elif type(default) is int and context.requested_shape.get(name) is None:
            sizes[name] = default
    placement = {"device": context.device, "dtype": dtype}
    keywords |= given | {name: value for name, value in placement.items() if name in names}
    unset = [p for p in parameters.values() if p.name not in {*keywords, "shape"}]
    if missing := [p.name for p in unset if p.default is p.empty and "VAR" not in p.kind.name]:
        key = "shape" if missing[0] in context.requested_shape else "workload.args"
        raise UserCodeError(
            f"{keys.source} needs {missing[0]}. Set {key}.{missing[0]}, or give it a default. "
            "The device and the dtype go to parameters that are named device and dtype."
        )
    if "shape" not in names:
        return function(**keywords), sizes
    result, read, _ = call_watching(
        lambda shape: function(**keywords, shape=shape), context.shape()
    )
    return result, {name: size for name, size in sizes.items() if name in read or name in given}


def _count_inputs(loaded: LoadedModel, first: torch.Tensor | None) -> None:
    """Counts items and tokens from the function's sizes, or else from its first input's shape."""
    if first is None:
        return
    loaded.items = loaded.sizes.get("batch") or len(first)
    if "tokens" in loaded.sizes:
        loaded.tokens = loaded.items * loaded.sizes["tokens"]
    elif first.ndim == 2 and first.dtype in (torch.int32, torch.int64):
        loaded.tokens = first.numel()
