"""The KV caches of decoding: one that is written in place, and transformers' own two."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from transformers import DynamicCache, EncoderDecoderCache, StaticCache
from transformers.cache_utils import LinearAttentionLayer

from gpuexp.counting.call import tensors_in
from gpuexp.hardware.cuda.private_torch import copy_each, mark_static_address

# transformers' layers that hold keys and values alone, or beside a recurrent state.
_PLAIN_LAYERS = (
    *("DynamicLayer", "DynamicSlidingWindowLayer", "LinearAttentionAndFullAttentionLayer"),
    "LinearAttentionAndSlidingWindowAttentionLayer",
)
_LAYERS_WITHOUT_KEYS = ("LinearAttentionLayer", "DummyLayer")


class InPlace:
    """Makes one of transformers' dynamic layers append in place, as a serving engine does.

    It returns only the keys that the new token sees. So attention needs no mask, and without one
    it reads grouped keys and values where they lie, instead of copying them for each head.
    """

    keys: Any
    values: Any
    is_initialized: bool

    def reserve(self, tokens: int, new_tokens: int, is_chunked: bool) -> None:
        self.window: Any = getattr(self, "sliding_window", math.inf)
        # When a window reaches the end of this space, it moves back to the start.
        self.capacity = min(tokens, self.window - 1 + min(new_tokens, self.window))
        self.is_chunked, self.cumulative_length, self.end = is_chunked, 0, 0

    def seek(self, tokens: int) -> None:
        """Treats the first slots as the end of a sequence of this many tokens."""
        self.cumulative_length, self.end = tokens, min(tokens, self.window - 1)

    def get_seq_length(self) -> int:
        return self.cumulative_length

    def get_mask_sizes(self, query_length: int) -> tuple[int, int]:
        return self._visible() + query_length, self.cumulative_length - self._visible()

    def _visible(self) -> Any:
        """How many earlier tokens the next one sees."""
        if self.window == math.inf:
            return self.cumulative_length
        if self.is_chunked:
            return self.cumulative_length % self.window
        return min(self.cumulative_length, self.window - 1)

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> Any:
        if not self.is_initialized:
            self.keys, self.values = (
                one.new_zeros(*one.shape[:-2], self.capacity, one.shape[-1])
                for one in (keys, values)
            )
            mark_static_address(self.keys)
            mark_static_address(self.values)
            self.is_initialized, self.device, self.dtype = True, keys.device, keys.dtype
        start, old_end, seen = self.end - self._visible(), self.end, []
        self.cumulative_length += keys.shape[-2]
        fits = old_end + keys.shape[-2] <= self.capacity
        self.end = old_end + keys.shape[-2] if fits else self._visible()
        for slots, new in ((self.keys, keys), (self.values, values)):
            if fits:
                slots[..., old_end : self.end, :] = new
                seen.append(slots[..., start : self.end, :])
            else:
                seen.append(both := torch.cat([slots[..., start:old_end, :], new], -2))
                slots[..., : self.end, :] = both[..., both.shape[-2] - self.end :, :]
        return tuple(seen)


@cache
def _in_place_class(kind: Any) -> Any:
    return type(f"InPlace{kind.__name__}", (InPlace, kind), {})


def can_be_in_place(config: Any) -> bool:
    names = {type(layer).__name__ for layer in DynamicCache(config=config).layers}
    return names <= {*_PLAIN_LAYERS, *_LAYERS_WITHOUT_KEYS}


def new_cache(kind: str, config: Any, tokens: int, new_tokens: int) -> Any:
    """It has room for `tokens`, of which `new_tokens` come one by one."""
    if kind == "static":
        return StaticCache(config=config, max_cache_len=tokens)
    made = DynamicCache(config=config)
    types = getattr(config.get_text_config(decoder=True), "layer_types", None) or []
    for index, layer in enumerate(made.layers):
        if kind == "in_place" and type(layer).__name__ in _PLAIN_LAYERS:
            own = made.layers[index] = object.__new__(_in_place_class(layer.__class__))
            vars(own).update(vars(layer))
            own.reserve(tokens, new_tokens, types[index : index + 1] == ["chunked_attention"])
    return made


def empty(kept: Any) -> None:
    """Starts a new sequence in the same memory."""
    for layer in kept.layers:
        if not isinstance(layer, InPlace):
            layer.reset()
            continue
        layer.seek(0)
        if hasattr(layer, "recurrent_states"):
            LinearAttentionLayer.reset(layer)


def fill_at_random(kept: Any, tokens: int) -> Callable[[], None]:
    """Fills a cache that holds one token. A real prefill would need far more memory than decoding.

    Returns a function that sets its length to `tokens`.
    """
    layers = [layer for layer in kept.layers if getattr(layer, "keys", None) is not None]
    for slots in (one for layer in layers for one in (layer.keys, layer.values) if one.numel()):
        scale = slots[:, :, 0].float().square().mean().sqrt().nan_to_num(1, 1)
        slots.normal_().mul_(scale)
    static = [layer for layer in layers if not isinstance(layer, InPlace)]
    counters = [layer.cumulative_length for layer in static]
    starts = [torch.full_like(counter, tokens) for counter in counters]

    def rewind() -> None:
        if counters:
            copy_each(counters, starts)
        for layer in layers:
            if isinstance(layer, InPlace):
                layer.seek(tokens)
            elif layer.is_sliding:
                layer.cumulative_length_int = tokens

    return rewind


def tensors_of(kept: Any) -> list[torch.Tensor]:
    if isinstance(kept, EncoderDecoderCache):
        return tensors_of(kept.self_attention_cache) + tensors_of(kept.cross_attention_cache)
    tensors = tensors_in([vars(layer) for layer in kept.layers])
    return [tensor for tensor in tensors if tensor.is_floating_point()]
