"""Builds a model of transformers on its device."""

import copy
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.support.words import gist
from gpuexp.workloads.base import Context
from gpuexp.workloads.model.hugging_face.configs import config_of, model_class_of, parts_of
from gpuexp.workloads.model.hugging_face.finding import Found, find_config
from gpuexp.workloads.model.hugging_face.generation import generating, require_cache
from gpuexp.workloads.model.hugging_face.inputs import Inputs
from gpuexp.workloads.model.hugging_face.masks import skip_masks_as_eager_calls_do
from gpuexp.workloads.model.subject import Request, Subject
from gpuexp.workloads.specs.model import SDPA_BACK_ENDS

# Beside each weight in training: its gradient, and the optimizer's state.
_COPIES = {None: 1, "none": 2, "sgd": 3, "adamw": 4, "adamw_unfused": 4}


def from_hub(name: str, request: Request, context: Context) -> Subject:
    found = find_config(name, request)
    config = config_of(found, request)
    if request.weights == "random" and getattr(config, "quantization_config", None):
        raise UnsupportedError(
            f"{request.source} is quantized, and random weights would not be. Use "
            "workload.weights=pretrained, or workload.config.quantization_config=null."
        )
    model_class, dtype = model_class_of(config, found, request), request.weight_dtype(context)
    # Without weights first, so that what cannot run is refused before they are made or fetched.
    with torch.device("meta"):
        outline = _built(model_class, config, found, dtype, request)
    if request.generates:
        require_cache(outline, request)
    inputs = Inputs(outline, request, context)
    if not getattr(config, "quantization_config", None):
        _require_room(outline, request, context)
    if request.weights == "random":
        with context.device:
            model = _built(model_class, config, found, dtype, request)
    else:
        model = _pretrained(model_class, config, found, dtype, request).to(context.device)
    # transformers falls back on this too, but with a warning that breaks torch.compile's graph.
    model.loss_type = getattr(model, "loss_type", None) or "ForCausalLM"
    subject = adopt(inputs.subject(model), request)
    subject.info["config_from"] = found.origin
    if commit := found.settings.get("_commit_hash"):
        subject.info["revision"] = str(commit)
    if request.weights == "random":
        sizes = {key: value for key, value in config.to_dict().items() if type(value) is int}
        subject.adjustable = {f"workload.config.{key}": value for key, value in sizes.items()}
    return subject


def _implementation(request: Request) -> dict[str, str]:
    name = "sdpa" if request.attention in SDPA_BACK_ENDS else request.attention
    return {} if name == "auto" else {"attn_implementation": name}


def _built(
    model_class: Any, config: Any, found: Found, dtype: torch.dtype, request: Request
) -> Any:
    try:
        model = model_class._from_config(
            copy.deepcopy(config), dtype=dtype, **_implementation(request)
        )
    except (ImportError, ValueError) as error:
        cause = gist(str(error))
        if request.attention != "auto" and "attention" in cause.lower().replace("attention_h", ""):
            raise UnsupportedError(
                f"{request.source} cannot run with workload.attention={request.attention}: "
                f"{cause.partition('. ')[0].rstrip('.')}. Use workload.attention=auto."
            ) from None
        raise UserCodeError(f"{request.source} cannot be built: {cause}") from None
    if _is_tied_against_its_settings(config, found.settings | request.config):
        _untie_head(model)
    return model


def _is_tied_against_its_settings(config: Any, settings: dict[str, Any]) -> bool:
    """transformers ties the head of T5 and its kin whatever they say, until real weights load."""
    if len(list(parts_of(config))) > 1:  # there the decoder's own setting counts
        return False
    is_tied = getattr(config, "tie_word_embeddings", False)
    return is_tied and settings.get("tie_word_embeddings") is False


def _untie_head(model: Any) -> None:
    if (head := model.get_output_embeddings()) is not None:
        head.weight = torch.nn.Parameter(head.weight.detach().clone())


def _require_room(outline: Any, request: Request, context: Context) -> None:
    weight_bytes = sum(p.numel() * p.element_size() for p in outline.parameters())
    what = "The weights, with their gradients and state, need" if request.is_training else None
    require_memory(
        context.device,
        weight_bytes * _COPIES[request.optimizer],
        what or "The weights need",
        "Use a narrower dtype, or fewer layers with workload.config.",
    )


def _pretrained(
    model_class: Any, config: Any, found: Found, dtype: torch.dtype, request: Request
) -> Any:
    keywords = found.access | _implementation(request)
    try:
        return model_class.from_pretrained(found.name, config=config, dtype=dtype, **keywords)
    except OSError as error:
        problem = f"cannot be loaded ({gist(str(error))})"
    except RuntimeError as error:
        if "ignore_mismatched_sizes" not in str(error):
            raise
        problem = "do not fit the sizes in workload.config"
    raise UserCodeError(f"The weights of {request.source} {problem}. Use workload.weights=random.")


def adopt(subject: Subject, request: Request) -> Subject:
    """Adds what gpuexp knows of any model of transformers, whoever built it."""
    model: Any = subject.module
    if request.generates:
        require_cache(model, request)
        if subject.args:
            kwargs = {model.main_input_name: subject.args[0], **subject.kwargs}
            subject = replace(subject, args=(), kwargs=kwargs)
        subject = generating(subject, request)
    is_traced_flash = request.attention == "flash" and request.execution != "eager"
    if is_traced_flash and request.task != "decode" and model.config._attn_implementation == "sdpa":
        skip_masks_as_eager_calls_do(subject)
    subject.countable = partial(_countable, model)
    subject.info |= {
        "class": type(model).__name__,
        "attention": str(model.config._attn_implementation),
        "config": " ".join(model.config.to_json_string().split()),
    }
    return subject


@contextmanager
def _countable(model: Any) -> Iterator[None]:
    """Only torch's attention shows its mask, and only a loop over experts shows which run."""
    config = model.config
    with ExitStack() as stack:
        if (attention := config._attn_implementation) != "sdpa" and model._supports_sdpa:
            model.set_attn_implementation("sdpa")
            stack.callback(model.set_attn_implementation, attention)
        if (experts := config._experts_implementation) not in (None, "eager"):
            model.set_experts_implementation("eager")
            stack.callback(model.set_experts_implementation, experts)
        yield
