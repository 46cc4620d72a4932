"""The tasks that use a KV cache: prefill fills it, and decode reads it."""

from dataclasses import replace
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache, StaticCache

from gpuexp.counting.call import tensors_in
from gpuexp.hardware.cuda.private_torch import copy_each
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face.inputs import is_causal, parameters_of
from gpuexp.workloads.model.loaded import LoadedModel

# Later releases of transformers use the second name.
_CACHE_NAMES = ("past_key_values", "cache")


def require_cache(model: Any, keys: Model) -> None:
    parameters, name = parameters_of(model), type(model).__name__
    if not (is_causal(model) or ("decoder_input_ids" in parameters and model.can_generate())):
        raise keys.lacks_task(f"{name} does not generate tokens")
    if parameters.isdisjoint(_CACHE_NAMES):
        raise keys.lacks_task(f"{name} keeps no cache of keys and values")


def with_cache(loaded: LoadedModel, keys: Model) -> LoadedModel:
    """Turns a forward pass, whose inputs must all be keywords, into a prefill or a decode."""
    kwargs = loaded.kwargs | {"use_cache": True}
    kwargs.pop("labels", None)
    if "logits_to_keep" in parameters_of(loaded.module):  # as generate() does
        kwargs["logits_to_keep"] = 1
    loaded = replace(loaded, kwargs=kwargs, cache=_output_cache)
    return loaded if keys.task == "prefill" else _decoding(loaded)


def _output_cache(output: Any) -> list[torch.Tensor]:
    caches = (value for value in output.values() if isinstance(value, Cache))
    return [tensor for cache in caches for tensor in _cache_tensors(cache)]


def _cache_tensors(cache: Any) -> list[torch.Tensor]:
    if isinstance(cache, EncoderDecoderCache):
        return _cache_tensors(cache.self_attention_cache) + _cache_tensors(
            cache.cross_attention_cache
        )
    tensors = tensors_in([vars(layer) for layer in cache.layers])
    return [tensor for tensor in tensors if tensor.is_floating_point()]


@torch.no_grad()
def _decoding(loaded: LoadedModel) -> LoadedModel:
    """Each step adds the context's last token again, and so attends to the whole context."""
    model: Any = loaded.module.eval()
    has_encoder = "decoder_input_ids" in loaded.kwargs
    ids_name = "decoder_input_ids" if has_encoder else "input_ids"
    ids, kwargs = loaded.kwargs[ids_name], dict(loaded.kwargs)
    batch, length = ids.shape
    static = StaticCache(config=model.config, max_cache_len=length)
    cache = EncoderDecoderCache(static, DynamicCache()) if has_encoder else static
    cache_name = next(name for name in _CACHE_NAMES if name in parameters_of(model))
    kwargs |= {ids_name: ids[:, -1:].contiguous(), cache_name: cache}
    if has_encoder:
        main = {model.main_input_name: kwargs.pop(model.main_input_name)}
        kwargs["encoder_outputs"] = model.get_encoder()(**main)
    else:
        kwargs.pop("attention_mask", None)
    model(**kwargs)  # which allocates the cache, and fills its first position
    layers: list[Any] = [
        layer for layer in static.layers if getattr(layer, "keys", None) is not None
    ]
    # Fill the rest at random: a real prefill would need far more memory than decoding does.
    for kv in (tensor for layer in layers for tensor in (layer.keys, layer.values)):
        if kv.numel():
            kv.normal_(std=float(kv[:, :, 0].float().square().mean().sqrt().nan_to_num(1, 1)))
    positions_name = "decoder_position_ids" if has_encoder else "position_ids"
    if positions_name in parameters_of(model):
        kwargs[positions_name] = torch.full((batch, 1), length - 1, device=ids.device)
    counters = [layer.cumulative_length for layer in layers]
    starts = [torch.full_like(counter, length - 1) for counter in counters]
    sliding = [layer for layer in layers if layer.is_sliding]

    def rewind() -> None:
        copy_each(counters, starts)
        for layer in sliding:
            layer.cumulative_length_int = length - 1

    return replace(loaded, kwargs=kwargs, tokens=batch, rewind=rewind)
