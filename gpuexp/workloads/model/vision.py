"""Loads models from timm and torchvision."""

import difflib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.support.words import gist, listed
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.loaded import LoadedModel, import_library, weight_dtype
from gpuexp.workloads.model.losses import DEFAULT_LOSS, cross_entropy

_DEFAULT_SIDE_PX = 224
_VIDEO_FRAMES = 16


def from_timm(name: str, keys: Model, context: Context) -> LoadedModel:
    timm = import_library("timm")
    if ":" not in name and not timm.is_model(name):  # timm checks hf-hub: and local-dir: itself
        raise _unknown_model(keys, name, timm.list_models(), "timm.list_models()")
    keywords = keys.config | {"pretrained": keys.weights == "pretrained"}
    requested_side = context.requested_shape.get("image")
    timm.layers.set_fused_attn(keys.attention != "eager")
    with _building(keys, context):
        module = timm.create_model(name, **keywords)
        if requested_side and module.pretrained_cfg.get("fixed_input_size"):
            module = timm.create_model(name, **keywords | {"img_size": requested_side})
    channels, _, side = module.pretrained_cfg.get(
        "input_size", (3, _DEFAULT_SIDE_PX, _DEFAULT_SIDE_PX)
    )
    channels, side = keywords.get("in_chans", channels), keywords.get("img_size", side)
    return _with_image_input(module, keys, context, [channels], side)


def from_torchvision(name: str, keys: Model, context: Context) -> LoadedModel:
    models = import_library("torchvision").models
    if (name := name.lower()) not in models.list_models():
        raise _unknown_model(keys, name, models.list_models(), "torchvision.models.list_models()")
    family = models.get_model_builder(name).__module__.split(".")[2]
    if family in ("optical_flow", "quantization") or (family == "detection" and keys.is_training):
        raise UnsupportedError(
            f"gpuexp cannot make the inputs of {keys.source} for task {keys.task}. "
            "Return the model and its inputs from a function, and name that as workload.source."
        )
    weights = models.get_model_weights(name).DEFAULT
    side = (getattr(weights.transforms(), "crop_size", None) or [_DEFAULT_SIDE_PX])[0]
    keywords: dict[str, Any] = {"weights": weights if keys.weights == "pretrained" else None}
    if family in ("detection", "segmentation"):  # or they would download their backbone's weights
        keywords["weights_backbone"] = None
    if family == "vision_transformer" and keys.weights == "random":
        keywords["image_size"] = side = context.size("image", side)
    with _building(keys, context):
        module = models.get_model(name, **keywords | keys.config)
    leading = [3, _VIDEO_FRAMES] if family == "video" else [3]
    loaded = _with_image_input(module, keys, context, leading, side)
    if family == "segmentation":
        loaded.loss = DEFAULT_LOSS
    return loaded


def _unknown_model(keys: Model, name: str, names: Iterable[str], listing: str) -> UserCodeError:
    near = difflib.get_close_matches(name.lower(), list(names))
    hint = f"The nearest are {listed(near)}. " if near else ""
    return UserCodeError(f"There is no model {keys.source}. {hint}{listing} has all names.")


@contextmanager
def _building(keys: Model, context: Context) -> Iterator[None]:
    """Builds on the point's device, and turns the library's errors into messages."""
    if keys.generates:
        raise keys.lacks_task("it is not a language model")
    try:
        with context.device:
            yield
    except TypeError as error:
        if not keys.config:
            raise
        changes = listed([f"workload.config.{name}" for name in keys.config])
        raise UserCodeError(f"{keys.source} cannot be built with {changes}: {error}") from None
    except OSError as error:
        raise UserCodeError(
            f"The weights of {keys.source} cannot be fetched ({gist(str(error))}). "
            "workload.weights=random needs no network."
        ) from None


def _with_image_input(
    module: torch.nn.Module,
    keys: Model,
    context: Context,
    leading_sizes: list[int],
    default_side: int,
) -> LoadedModel:
    batch, side = context.size("batch", 1), context.size("image", default_side)
    dtype = weight_dtype(keys, context)
    return LoadedModel(
        module.to(context.device, dtype),
        (context.input(batch, *leading_sizes, side, side, dtype=dtype),),
        loss=cross_entropy(),
        sizes={"batch": batch, "image": side},
        items=batch,
        info={"class": type(module).__name__},
    )
