"""Builds a transformers model on its device."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.support.words import gist
from gpuexp.workloads.attention import SDPA_BACK_ENDS
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face.attention import countable, skip_unneeded_masks
from gpuexp.workloads.model.hugging_face.configs import config_of, model_class_of, nested_configs
from gpuexp.workloads.model.hugging_face.generation import require_cache, with_cache
from gpuexp.workloads.model.hugging_face.inputs import Inputs
from gpuexp.workloads.model.hugging_face.lookup import StoredConfig, find_config
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype

# For each optimizer, the tensors per weight: itself, its gradient and the optimizer's state.
_TENSORS_PER_WEIGHT = {None: 1, "none": 2, "sgd": 3, "adamw": 4, "adamw_unfused": 4}


def from_hub(name: str, keys: Model, context: Context) -> LoadedModel:
    stored = find_config(name, keys)
    config = config_of(stored, keys)
    is_quantized = bool(getattr(config, "quantization_config", None))
    if keys.weights == "random" and is_quantized:
        raise UnsupportedError(
            f"{keys.source} is quantized, and random weights would not be. Use "
            "workload.weights=pretrained, or workload.config.quantization_config=null."
        )
    model_class, dtype = model_class_of(config, stored, keys), weight_dtype(keys, context)
    # Build on the meta device first, to refuse what cannot run before any weight is allocated.
    with torch.device("meta"):
        meta_model = _from_config(model_class, config, stored, dtype, keys)
    if keys.generates:
        require_cache(meta_model, keys)
    inputs = Inputs(meta_model, keys, context)
    if not is_quantized:
        _require_memory(meta_model, keys, context)
    if keys.weights == "random":
        with context.device:
            model = _from_config(model_class, config, stored, dtype, keys)
    else:
        model = _from_pretrained(model_class, config, stored, dtype, keys).to(context.device)
    # transformers falls back on this too, but with a warning that breaks torch.compile's graph.
    model.loss_type = getattr(model, "loss_type", None) or "ForCausalLM"
    loaded = set_up_hf_model(inputs.attach_to(model), keys)
    loaded.info["config_from"] = stored.origin
    if commit := stored.settings.get("_commit_hash"):
        loaded.info["revision"] = str(commit)
    if keys.weights == "random":
        sizes = {key: value for key, value in config.to_dict().items() if type(value) is int}
        loaded.adjustable = {f"workload.config.{key}": value for key, value in sizes.items()}
    return loaded


def _attention_kwargs(keys: Model) -> dict[str, str]:
    name = "sdpa" if keys.attention in SDPA_BACK_ENDS else keys.attention
    return {} if name == "auto" else {"attn_implementation": name}


def _from_config(
    model_class: Any, config: Any, stored: StoredConfig, dtype: torch.dtype, keys: Model
) -> Any:
    try:
        model = model_class._from_config(
            copy.deepcopy(config), dtype=dtype, **_attention_kwargs(keys)
        )
    except (ImportError, ValueError) as error:
        cause = gist(str(error))
        if keys.attention != "auto" and "attention" in cause.lower().replace("attention_h", ""):
            raise UnsupportedError(
                f"{keys.source} cannot run with workload.attention={keys.attention}: "
                f"{cause.partition('. ')[0].rstrip('.')}. Use workload.attention=auto."
            ) from None
        raise UserCodeError(f"{keys.source} cannot be built: {cause}") from None
    if _is_tied_against_its_settings(config, stored.settings | keys.config):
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


def _require_memory(meta_model: Any, keys: Model, context: Context) -> None:
    weight_bytes = sum(p.numel() * p.element_size() for p in meta_model.parameters())
    state = ", with their gradients and state," if keys.is_training else ""
    require_memory(
        context.device,
        weight_bytes * _TENSORS_PER_WEIGHT[keys.optimizer],
        f"The weights{state} need",
        "Use a narrower dtype, or fewer layers with workload.config.",
    )


def _from_pretrained(
    model_class: Any, config: Any, stored: StoredConfig, dtype: torch.dtype, keys: Model
) -> Any:
    keywords = stored.hub_kwargs | _attention_kwargs(keys)
    try:
        return model_class.from_pretrained(stored.name, config=config, dtype=dtype, **keywords)
    except OSError as error:
        problem = f"cannot be loaded ({gist(str(error))})"
    except RuntimeError as error:
        if "ignore_mismatched_sizes" not in str(error):
            raise
        problem = "do not fit the sizes in workload.config"
    raise UserCodeError(f"The weights of {keys.source} {problem}. Use workload.weights=random.")


def set_up_hf_model(loaded: LoadedModel, keys: Model) -> LoadedModel:
    """Sets up the cache, masks and counting of a transformers model, including a user's own."""
    model: Any = loaded.module
    if keys.generates:
        require_cache(model, keys)
        if loaded.args:
            kwargs = {model.main_input_name: loaded.args[0], **loaded.kwargs}
            loaded = replace(loaded, args=(), kwargs=kwargs)
        loaded = with_cache(loaded, keys)
    is_traced_flash = keys.attention == "flash" and keys.execution != "eager"
    if is_traced_flash and keys.task != "decode" and model.config._attn_implementation == "sdpa":
        skip_unneeded_masks(loaded)
    loaded.countable = partial(countable, model)
    loaded.info |= {
        "class": type(model).__name__,
        "attention": str(model.config._attn_implementation),
        "config": " ".join(model.config.to_json_string().split()),
    }
    return loaded
