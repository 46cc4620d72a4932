"""The tasks that use a KV cache: prefill fills it, decode reads it, and generate does both."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from transformers import Cache, DynamicCache, EncoderDecoderCache

from gpuexp.errors import UnsupportedError
from gpuexp.workloads.base import Context
from gpuexp.workloads.model import Model
from gpuexp.workloads.model.hugging_face import caches
from gpuexp.workloads.model.hugging_face.inputs import is_causal, new_tokens_of, parameters_of
from gpuexp.workloads.model.loaded import LoadedModel

# State-space models use the second name, and later releases of transformers the third.
_CACHE_NAMES = ("past_key_values", "cache_params", "cache")


def require_cache(model: Any, keys: Model) -> None:
    parameters, name = parameters_of(model), type(model).__name__
    if not (is_causal(model) or ("decoder_input_ids" in parameters and model.can_generate())):
        raise keys.lacks_task(f"{name} does not generate tokens")
    if parameters.isdisjoint(_CACHE_NAMES):
        raise keys.lacks_task(f"{name} keeps no cache of keys and values")
    if keys.decodes and not model._supports_default_dynamic_cache():
        raise keys.lacks_task(f"{name} keeps a cache of its own kind")


def with_cache(loaded: LoadedModel, keys: Model, context: Context) -> LoadedModel:
    """Turns a forward pass, whose inputs must all be keywords, into a task that uses a cache."""
    model: Any = loaded.module
    kwargs = loaded.kwargs | {"use_cache": True}
    kwargs.pop("labels", None)
    if "logits_to_keep" in parameters_of(model):  # as generate() does
        kwargs["logits_to_keep"] = 1
    loaded = replace(loaded, kwargs=kwargs, cache=_output_cache)
    if not keys.decodes:
        return loaded
    if "decoder_input_ids" not in kwargs:
        kwargs.pop("attention_mask", None)
    kind = keys.cache or "in_place"
    if kind == "in_place" and not caches.can_be_in_place(model.config):
        kind = "static" if keys.task == "decode" else "dynamic"
        if keys.cache:
            raise UnsupportedError(
                f"{keys.source} caches more than keys and values. Use workload.cache={kind}."
            )
    loaded = replace(loaded, chosen=loaded.chosen | {"cache": kind}, keeps_cache=kind != "dynamic")
    if keys.task == "decode":
        return _decoding(loaded, kind)
    return _generating(loaded, kind, new_tokens_of(context))


def _output_cache(output: Any) -> list[torch.Tensor]:
    found = (value for value in output.values() if isinstance(value, Cache))
    return [tensor for cache in found for tensor in caches.tensors_of(cache)]


def _ids_name(kwargs: dict[str, Any]) -> str:
    return "decoder_input_ids" if "decoder_input_ids" in kwargs else "input_ids"


def _with_cache_argument(model: Any, kwargs: dict[str, Any], cache: Any) -> dict[str, Any]:
    """It also runs the encoder, if there is one, whose output all later calls share."""
    kwargs = dict(kwargs)
    if "decoder_input_ids" in kwargs:
        main = {model.main_input_name: kwargs.pop(model.main_input_name)}
        kwargs["encoder_outputs"] = model.get_encoder()(**main)
        cache = EncoderDecoderCache(cache, DynamicCache())
    return kwargs | {next(name for name in _CACHE_NAMES if name in parameters_of(model)): cache}


def _for_next_token(kwargs: dict[str, Any], ids: torch.Tensor) -> dict[str, Any]:
    """Leaves out the tensors that belong to the prompt, such as its images."""
    is_of_encoder = {"attention_mask"} if "decoder_input_ids" in kwargs else set()
    kept = {k: v for k, v in kwargs.items() if k in is_of_encoder or not torch.is_tensor(v)}
    return kept | {_ids_name(kwargs): ids}


@torch.no_grad()
def _decoding(loaded: LoadedModel, kind: str) -> LoadedModel:
    """Each step adds the context's last token again, and so attends to the whole context."""
    model: Any = loaded.module
    ids = loaded.kwargs[ids_name := _ids_name(loaded.kwargs)]
    batch, length = ids.shape
    cache = caches.new_cache(kind, model.config, length, new_tokens=1)
    kwargs = _with_cache_argument(model, loaded.kwargs, cache)
    kwargs = _for_next_token(kwargs, ids[:, -1:].contiguous())
    model(**kwargs)  # which allocates the cache, and fills its first position
    rewind = caches.fill_at_random(cache, length - 1)
    if (positions_name := ids_name.replace("input", "position")) in parameters_of(model):
        kwargs[positions_name] = torch.full((batch, 1), length - 1, device=ids.device)
    return replace(loaded, kwargs=kwargs, tokens=batch, rewind=rewind)


def _generating(loaded: LoadedModel, kind: str, new_tokens: int) -> LoadedModel:
    """Each token is the likeliest one, and no sequence ends early."""
    model: Any = loaded.module
    batch, length = loaded.kwargs[_ids_name(loaded.kwargs)].shape
    make = partial(caches.new_cache, kind, model.config, length + new_tokens - 1, new_tokens)
    kept = make()

    def generate(forward: Callable[..., Any]) -> Iterator[Any]:
        if kind != "dynamic":
            caches.empty(kept)
        kwargs = _with_cache_argument(model, loaded.kwargs, make() if kind == "dynamic" else kept)
        while True:
            output = forward(**kwargs)
            kwargs = _for_next_token(kwargs, output.logits[:, -1:].argmax(-1))
            yield output

    with torch.no_grad():
        next(generate(model))  # which allocates the cache, outside any compiler or capture
    sizes = loaded.sizes | {"new_tokens": new_tokens}
    return replace(loaded, generate=generate, sizes=sizes, tokens=batch * new_tokens)
