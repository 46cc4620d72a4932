"""Spares flash attention, which takes no mask, the masks that would change nothing."""

from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface

from gpuexp.workloads.model.subject import Subject

_UNMASKED = "sdpa_unmasked"


@torch.no_grad()
def skip_masks_as_eager_calls_do(subject: Subject) -> None:
    """While it is compiled or captured, transformers builds every mask, since inputs could change.

    A step's inputs do not, so one eager call shows whether any mask is needed.
    """
    model: Any = subject.module
    is_needed = False

    def watched(*args: Any, **kwargs: Any) -> Any:
        nonlocal is_needed
        mask = AttentionMaskInterface()["sdpa"](*args, **kwargs)
        is_needed |= mask is not None
        return mask

    AttentionInterface.register(_UNMASKED, AttentionInterface()["sdpa"])
    AttentionMaskInterface.register(_UNMASKED, watched)
    model.set_attn_implementation(_UNMASKED)
    model(*subject.args, **subject.kwargs)
    AttentionMaskInterface.register(_UNMASKED, lambda *args, **kwargs: None)
    if is_needed:
        model.set_attn_implementation("sdpa")
