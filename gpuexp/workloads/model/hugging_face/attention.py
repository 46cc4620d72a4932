"""Switches a transformers model's attention: to drop needless masks, and to count its work."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from gpuexp.workloads.model.loaded import LoadedModel

_UNMASKED = "sdpa_unmasked"


@torch.no_grad()
def skip_unneeded_masks(loaded: LoadedModel) -> None:
    """Flash attention takes no mask, but under compilation or capture transformers builds them all.

    It assumes that the inputs could change. A step's do not, so one eager call shows what it needs.
    """
    model: Any = loaded.module
    is_needed = False

    def recording_mask(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_needed
        mask = AttentionMaskInterface()["sdpa"](*args, **kwargs)
        is_needed |= mask is not None
        return mask

    AttentionInterface.register(_UNMASKED, AttentionInterface()["sdpa"])
    AttentionMaskInterface.register(_UNMASKED, recording_mask)
    model.set_attn_implementation(_UNMASKED)
    model(*loaded.args, **loaded.kwargs)
    AttentionMaskInterface.register(_UNMASKED, lambda *args, **kwargs: None)
    if is_needed:
        model.set_attn_implementation("sdpa")


@contextmanager
def countable(model: Any) -> Iterator[None]:
    """Switches to SDPA, whose mask is visible, and to eager experts, whose routing is visible."""
    config = model.config
    with ExitStack() as stack:
        if (attention := config._attn_implementation) != "sdpa" and model._supports_sdpa:
            model.set_attn_implementation("sdpa")
            stack.callback(model.set_attn_implementation, attention)
        if (experts := config._experts_implementation) not in (None, "eager"):
            model.set_experts_implementation("eager")
            stack.callback(model.set_experts_implementation, experts)
        yield
