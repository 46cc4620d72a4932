"""Loads models from timm and torchvision."""

import difflib
import importlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.support.words import gist, listed
from gpuexp.workloads.base import Context
from gpuexp.workloads.model.losses import cross_entropy
from gpuexp.workloads.model.subject import Request, Subject, filled, size_of

_DEFAULT_SIDE_PX = 224
_VIDEO_FRAMES = 16


def imported(package: str) -> Any:
    try:
        return importlib.import_module(package)
    except Exception as error:  # a library that was built for another torch raises anything
        raise UserCodeError(
            f"{package} cannot be imported with torch {torch.__version__} ({gist(str(error))}). "
            f"Install matching versions: pip install --upgrade torch {package}"
        ) from None


def from_timm(name: str, request: Request, context: Context) -> Subject:
    timm = imported("timm")
    if ":" not in name and not timm.is_model(name):  # timm checks hf-hub: and local-dir: itself
        raise _unknown_model(request, name, timm.list_models(), "timm.list_models()")
    keywords = request.config | {"pretrained": request.weights == "pretrained"}
    requested_side = context.requested_shape.get("image")
    timm.layers.set_fused_attn(request.attention != "eager")
    with _building(request, context):
        module = timm.create_model(name, **keywords)
        if requested_side and module.pretrained_cfg.get("fixed_input_size"):
            module = timm.create_model(name, **keywords | {"img_size": requested_side})
    channels, _, side = module.pretrained_cfg.get(
        "input_size", (3, _DEFAULT_SIDE_PX, _DEFAULT_SIDE_PX)
    )
    channels, side = keywords.get("in_chans", channels), keywords.get("img_size", side)
    return _with_image_input(module, request, context, [channels], side)


def from_torchvision(name: str, request: Request, context: Context) -> Subject:
    models = imported("torchvision").models
    if (name := name.lower()) not in models.list_models():
        raise _unknown_model(
            request, name, models.list_models(), "torchvision.models.list_models()"
        )
    family = models.get_model_builder(name).__module__.split(".")[2]
    if family in ("optical_flow", "quantization") or (
        family == "detection" and request.is_training
    ):
        raise UnsupportedError(
            f"gpuexp cannot make the inputs of {request.source} for task {request.task}. "
            "Return the model and its inputs from a function, and name that as workload.source."
        )
    weights = models.get_model_weights(name).DEFAULT
    side = (getattr(weights.transforms(), "crop_size", None) or [_DEFAULT_SIDE_PX])[0]
    keywords: dict[str, Any] = {"weights": weights if request.weights == "pretrained" else None}
    if family in ("detection", "segmentation"):  # or they would download their backbone's weights
        keywords["weights_backbone"] = None
    if family == "vision_transformer" and request.weights == "random":
        keywords["image_size"] = side = size_of(context, "image", side)
    with _building(request, context):
        module = models.get_model(name, **keywords | request.config)
    leading = [3, _VIDEO_FRAMES] if family == "video" else [3]
    subject = _with_image_input(module, request, context, leading, side)
    if family == "segmentation":
        subject.loss = None
    return subject


def _unknown_model(
    request: Request, name: str, names: Iterable[str], listing: str
) -> UserCodeError:
    near = difflib.get_close_matches(name.lower(), list(names))
    hint = f"The nearest are {listed(near)}. " if near else ""
    return UserCodeError(f"There is no model {request.source}. {hint}{listing} has all names.")


@contextmanager
def _building(request: Request, context: Context) -> Iterator[None]:
    """Builds on the point's device, and turns the library's errors into messages."""
    if request.generates:
        raise request.lacks_task("it is not a language model")
    try:
        with context.device:
            yield
    except TypeError as error:
        if not request.config:
            raise
        keys = listed([f"workload.config.{name}" for name in request.config])
        raise UserCodeError(f"{request.source} cannot be built with {keys}: {error}") from None
    except OSError as error:
        raise UserCodeError(
            f"The weights of {request.source} cannot be fetched ({gist(str(error))}). "
            "workload.weights=random needs no network."
        ) from None


def _with_image_input(
    module: torch.nn.Module,
    request: Request,
    context: Context,
    leading_sizes: list[int],
    default_side: int,
) -> Subject:
    batch, side = size_of(context, "batch", 1), size_of(context, "image", default_side)
    dtype = request.weight_dtype(context)
    return Subject(
        module.to(context.device, dtype),
        (filled(context, dtype, batch, *leading_sizes, side, side),),
        loss=cross_entropy(),
        sizes={"batch": batch, "image": side},
        items=batch,
        info={"class": type(module).__name__},
    )
