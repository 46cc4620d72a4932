"""Builds a transformers model on its device."""

import copy
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from gpuexp.counting.needless_work import is_recurrent
from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.device import free_bytes, require_memory
from gpuexp.support.words import gist
from gpuexp.workloads.attention import SDPA_BACK_ENDS
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face import attention
from gpuexp.workloads.model.hugging_face.configs import config_of, model_class_of, nested_configs
from gpuexp.workloads.model.hugging_face.generation import require_cache, with_cache
from gpuexp.workloads.model.hugging_face.images import add_images
from gpuexp.workloads.model.hugging_face.inputs import Inputs
from gpuexp.workloads.model.hugging_face.lookup import StoredConfig, find_config
from gpuexp.workloads.model.loaded import LoadedModel, weight_dtype

# For each optimizer, the tensors per weight: itself, its gradient and the optimizer's state.
_TENSORS_PER_WEIGHT = {None: 1, "none": 2, "sgd": 3, "adamw": 4, "adamw_unfused": 4}
# A model that takes more of the free memory is built block by block, as it is shrunk.
_WHOLE_SHARE = 0.7
_SCAN_KERNELS = ("mamba_ssm", "fla", "kernels")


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
    if keys.lora:  # frozen weights need no fp32 copy
        dtype = context.dtype
    # Build on the meta device first, to refuse what cannot run before any weight is allocated.
    with torch.device("meta"):
        meta_model = _from_config(model_class, config, stored, dtype, keys)
    if keys.generates:
        require_cache(meta_model, keys)
    inputs = Inputs(meta_model, keys, context)
    fits_whole = is_quantized or _require_memory(meta_model, keys, context)
    if keys.weights == "pretrained":
        model = _from_pretrained(model_class, config, stored, dtype, keys)
        model = model.to(context.device) if fits_whole else model
    elif fits_whole:
        with context.device:
            model = _from_config(model_class, config, stored, dtype, keys)
    else:
        model = meta_model
    # transformers falls back on this too, but with a warning that breaks torch.compile's graph.
    model.loss_type = getattr(model, "loss_type", None) or "ForCausalLM"
    # Sequences have no padding. Older models would look for some, which waits for the GPU.
    model.base_model.warn_if_padding_and_no_attention_mask = lambda *_: None
    loaded = inputs.attach_to(model)
    if not fits_whole:
        loaded.materialize = partial(_materialize, model, context.device)
    add_images(loaded, keys, context)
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


def _require_memory(meta_model: Any, keys: Model, context: Context) -> bool:
    """Returns whether the plain model fits whole, before it is quantized or sharded."""
    weight_bytes = sum(p.numel() * p.element_size() for p in meta_model.parameters())
    group, is_whole_trained = context.group, keys.is_training and not keys.lora
    shards = (group.size if group else keys.ranks or 1) if keys.parallel in ("fsdp", "tp") else 1
    own_bytes = weight_bytes * _TENSORS_PER_WEIGHT[keys.optimizer if is_whole_trained else None]
    if keys.quantize:
        own_bytes = own_bytes // context.dtype.itemsize // (2 if keys.quantize == "int4" else 1)
    state = ", with their gradients and state," if is_whole_trained else ""
    remedy = "workload.lora, workload.parallel=fsdp" if keys.is_training else "workload.quantize"
    require_memory(
        context.device,
        own_bytes // shards,
        f"The weights{' of one rank' * (shards > 1)}{state} need",
        f"Use a narrower dtype, {remedy}, or fewer layers with workload.config.",
    )
    neighbours = group.ranks_on_device if group else 1
    is_shrunk = keys.quantize or shards > 1
    return not is_shrunk or neighbours * weight_bytes < _WHOLE_SHARE * free_bytes(context.device)


@torch.no_grad()
def _materialize(model: Any, device: torch.device, part: Any) -> None:
    def is_empty(module: torch.nn.Module) -> bool:
        return any(t.is_meta for t in (*module.parameters(False), *module.buffers(False)))

    for module in reversed(list(filter(is_empty, part.modules()))):  # a parent may set its child's
        model._init_weights(module.to_empty(device=device, recurse=False))
    part.to(device)  # pretrained weights wait on the host
    if part is model:
        model.tie_weights()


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


def set_up_hf_model(
    loaded: LoadedModel, keys: Model, context: Context, stack: ExitStack
) -> LoadedModel:
    """Sets up the cache, masks and counting of a transformers model, including a user's own."""
    model: Any = loaded.module
    if keys.generates:
        require_cache(model, keys)
        if loaded.args:
            kwargs = {model.main_input_name: loaded.args[0], **loaded.kwargs}
            loaded = replace(loaded, args=(), kwargs=kwargs)
        loaded = with_cache(loaded, keys, context)
    is_in_place = loaded.chosen.get("cache") == "in_place"
    is_traced = keys.execution != "eager" and not keys.decodes
    skips_masks = is_in_place or (is_traced and (keys.attention == "flash" or keys.generates))
    implementation = model.config._attn_implementation
    is_latent = any(hasattr(one, "expand_kv") for one in model.modules())
    if is_in_place and is_latent and implementation == "sdpa":
        attention.absorb_latent_attention(model, stack)
    if skips_masks and implementation in ("sdpa", "eager"):
        attention.skip_unneeded_masks(loaded, is_in_place, stack)
    loaded.countable = partial(attention.countable, model)
    loaded.info |= {
        "class": type(model).__name__,
        "attention": str(implementation),
        "config": " ".join(model.config.to_json_string().split()),
    }
    if context.on_gpu and any(map(is_recurrent, model.modules())):
        loaded.info["lacks_scan_kernels"] = sys.modules.keys().isdisjoint(_SCAN_KERNELS)
    return loaded
