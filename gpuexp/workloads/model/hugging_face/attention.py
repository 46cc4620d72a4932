"""Switches a transformers model's attention: to drop needless work, and to count the rest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, cast

import torch
from transformers.masking_utils import ALL_MASK_ATTENTION_FUNCTIONS
from transformers.modeling_utils import ALL_ATTENTION_FUNCTIONS

from gpuexp.workloads.model.loaded import LoadedModel


def skip_unneeded_masks(loaded: LoadedModel, is_in_place: bool, stack: ExitStack) -> None:
    """A mask rules out flash attention and grouped heads, and transformers builds needless ones.

    Under compilation or capture it assumes that the inputs could change. A step's do not, so one
    eager call shows what it needs. An in-place cache gives a new token only the keys that it sees.
    """
    name = cast(Any, loaded.module).config._attn_implementation
    make_mask, is_needed, is_probing = ALL_MASK_ATTENTION_FUNCTIONS[name], False, True

    def mask_if_needed(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_needed
        if is_in_place and kwargs.get("q_length") == 1 and kwargs.get("attention_mask") is None:
            return None
        mask = make_mask(*args, **kwargs) if is_needed or is_probing else None
        if is_probing:
            is_needed |= mask is not None
        return mask

    ALL_MASK_ATTENTION_FUNCTIONS[name] = mask_if_needed
    stack.callback(ALL_MASK_ATTENTION_FUNCTIONS.pop, name)
    with torch.no_grad():
        if loaded.rewind:
            loaded.rewind()
        if loaded.generate:
            next(loaded.generate(loaded.module))
        else:
            loaded.module(*loaded.args, **loaded.kwargs)
    is_probing = False


def absorb_latent_attention(model: Any, stack: ExitStack) -> None:
    """transformers expands a whole latent cache for each new token, where engines do not.

    They fold the expansion into the query and the output, and attend to the latents themselves.
    """
    attend = ALL_ATTENTION_FUNCTIONS["sdpa"]

    def attention(layer: Any, query: Any, keys: Any, values: Any, mask: Any, **more: Any) -> Any:
        if not hasattr(layer, "expand_kv"):
            return attend(layer, query, keys, values, mask, **more)
        if query.shape[2] > 1 or mask is not None:
            return attend(layer, query, *type(layer).expand_kv(layer, keys, values), mask, **more)
        latents, rotated, width = keys[:, 0], values[:, 0], layer.qk_nope_head_dim
        weights = layer.kv_b_proj.weight.unflatten(0, (query.shape[1], -1))
        folded = torch.einsum("bhk,hkl->bhl", query[:, :, 0, :width], weights[:, :width])
        scores = folded @ latents.mT + query[:, :, 0, width:] @ rotated.mT
        attended = (scores.float() * more["scaling"]).softmax(-1).to(query.dtype) @ latents
        return torch.einsum("bhl,hvl->bhv", attended, weights[:, width:])[:, None], None

    for layer in model.modules():
        if hasattr(layer, "expand_kv"):
            layer.expand_kv = lambda latents, rotated: (latents, rotated)
    ALL_ATTENTION_FUNCTIONS["sdpa"] = attention
    stack.callback(ALL_ATTENTION_FUNCTIONS.pop, "sdpa")


@contextmanager
def countable(model: Any) -> Iterator[None]:
    """Switches from attention kernels outside torch, whose masks cannot be seen."""
    if (attention := model.config._attn_implementation) in ("sdpa", "eager"):
        yield
        return
    model.set_attn_implementation("sdpa" if model._supports_sdpa else "eager")
    try:
        yield
    finally:
        model.set_attn_implementation(attention)
