"""Builds a transformers model on its device."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.support.words import gist
from gpuexp.workloads.base import Context
from gpuexp.workloads.model.hugging_face.attention import countable, skip_unneeded_masks
from gpuexp.workloads.model.hugging_face.configs import config_of, model_class_of, nested_configs
from gpuexp.workloads.model.hugging_face.generation import require_cache, with_cache
from gpuexp.workloads.model.hugging_face.inputs import Inputs
from gpuexp.workloads.model.hugging_face.lookup import StoredConfig, find_config
from gpuexp.workloads.model.subject import Request, Subject
from gpuexp.workloads.specs.model import SDPA_BACK_ENDS

# For each optimizer, the tensors per weight: itself, its gradient and the optimizer's state.
_TENSORS_PER_WEIGHT = {None: 1, "none": 2, "sgd": 3, "adamw": 4, "adamw_unfused": 4}


def from_hub(name: str, request: Request, context: Context) -> Subject:
    stored = find_config(name, request)
    config = config_of(stored, request)
    is_quantized = bool(getattr(config, "quantization_config", None))
    if request.weights == "random" and is_quantized:
        raise UnsupportedError(
            f"{request.source} is quantized, and random weights would not be. Use "
            "workload.weights=pretrained, or workload.config.quantization_config=null."
        )
    model_class, dtype = model_class_of(config, stored, request), request.weight_dtype(context)
    # Build on the meta device first, to refuse what cannot run before any weight is allocated.
    with torch.device("meta"):
        meta_model = _from_config(model_class, config, stored, dtype, request)
    if request.generates:
        require_cache(meta_model, request)
    inputs = Inputs(meta_model, request, context)
    if not is_quantized:
        _require_memory(meta_model, request, context)
    if request.weights == "random":
        with context.device:
            model = _from_config(model_class, config, stored, dtype, request)
    else:
        model = _from_pretrained(model_class, config, stored, dtype, request).to(context.device)
    # transformers falls back on this too, but with a warning that breaks torch.compile's graph.
    model.loss_type = getattr(model, "loss_type", None) or "ForCausalLM"
    subject = adopt(inputs.attach_to(model), request)
    subject.info["config_from"] = stored.origin
    if commit := stored.settings.get("_commit_hash"):
        subject.info["revision"] = str(commit)
    if request.weights == "random":
        sizes = {key: value for key, value in config.to_dict().items() if type(value) is int}
        subject.adjustable = {f"workload.config.{key}": value for key, value in sizes.items()}
    return subject


def _attention_kwargs(request: Request) -> dict[str, str]:
    name = "sdpa" if request.attention in SDPA_BACK_ENDS else request.attention
    return {} if name == "auto" else {"attn_implementation": name}


def _from_config(
    model_class: Any, config: Any, stored: StoredConfig, dtype: torch.dtype, request: Request
) -> Any:
    try:
        model = model_class._from_config(
            copy.deepcopy(config), dtype=dtype, **_attention_kwargs(request)
        )
    except (ImportError, ValueError) as error:
        cause = gist(str(error))
        if request.attention != "auto" and "attention" in cause.lower().replace("attention_h", ""):
            raise UnsupportedError(
                f"{request.source} cannot run with workload.attention={request.attention}: "
                f"{cause.partition('. ')[0].rstrip('.')}. Use workload.attention=auto."
            ) from None
        raise UserCodeError(f"{request.source} cannot be built: {cause}") from None
    if _is_tied_against_its_settings(config, stored.settings | request.config):
        head = model.get_output_embeddings()
        if head is not None:
            head.weight = torch.nn.Parameter(head.weight.detach().clone())
    return model


def _is_tied_against_its_settings(config: Any, settings: dict[str, Any]) -> bool:
    """transformers ties a T5-like model's head whatever its config says, until weights load."""
    if len(list(nested_configs(config))) > 1:  # there the decoder's own setting counts
        return False
    is_tied = getattr(config, "tie_word_embeddings", False)
    return is_tied and settings.get("tie_word_embeddings") is False


def _require_memory(meta_model: Any, request: Request, context: Context) -> None:
    weight_bytes = sum(p.numel() * p.element_size() for p in meta_model.parameters())
    state = ", with their gradients and state," if request.is_training else ""
    require_memory(
        context.device,
        weight_bytes * _TENSORS_PER_WEIGHT[request.optimizer],
        f"The weights{state} need",
        "Use a narrower dtype, or fewer layers with workload.config.",
    )


def _from_pretrained(
    model_class: Any, config: Any, stored: StoredConfig, dtype: torch.dtype, request: Request
) -> Any:
    keywords = stored.hub_kwargs | _attention_kwargs(request)
    try:
        return model_class.from_pretrained(stored.name, config=config, dtype=dtype, **keywords)
    except OSError as error:
        problem = f"cannot be loaded ({gist(str(error))})"
    except RuntimeError as error:
        if "ignore_mismatched_sizes" not in str(error):
            raise
        problem = "do not fit the sizes in workload.config"
    raise UserCodeError(f"The weights of {request.source} {problem}. Use workload.weights=random.")


def adopt(subject: Subject, request: Request) -> Subject:
    """Sets up the cache, masks and counting of a transformers model, including a user's own."""
    model: Any = subject.module
    if request.generates:
        require_cache(model, request)
        if subject.args:
            kwargs = {model.main_input_name: subject.args[0], **subject.kwargs}
            subject = replace(subject, args=(), kwargs=kwargs)
        subject = with_cache(subject, request)
    is_traced_flash = request.attention == "flash" and request.execution != "eager"
    if is_traced_flash and request.task != "decode" and model.config._attn_implementation == "sdpa":
        skip_unneeded_masks(subject)
    subject.countable = partial(countable, model)
    subject.info |= {
        "class": type(model).__name__,
        "attention": str(model.config._attn_implementation),
        "config": " ".join(model.config.to_json_string().split()),
    }
    return subject
