"""Counts the FLOPs of live attention calls, taking the values of their masks into account."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any

import torch

from gpuexp.counting.call import Call, Flops, UncountableError, count_true, tensors_in
from gpuexp.hardware.cuda.private_torch import running_autograd_node, running_backward_id
from gpuexp.traces.operators.formulas import SDPA_BACK_ENDS, Attention, causal_shift_of, pairs_up_to

# An additive mask hides a pair if it is at most fp16's lowest value, or exactly BERT's value.
_HIDING_BIAS, _BERT_BIAS = -65504, -10000
# The values of the efficient kernel's custom_mask_type.
_NOT_CAUSAL, _FROM_THE_END = 0, 2
SDPA = torch.ops.aten.scaled_dot_product_attention.default
_NODE_KEY = "gpuexp_attention"


def _flops(attention: Attention, dtype: torch.dtype, gradients: Sequence[bool] | None) -> Flops:
    per_pair, visible = attention.flops_per_pair(gradients), attention.visible_pairs
    return Flops(visible * per_pair, dtype, (attention.all_pairs - visible) * per_pair)


def _heads_first(call: Call) -> Attention:
    """For scaled_dot_product_attention and its back ends."""
    query, key, mask = call["query"], call["key"], call.first_of("attn_bias", "attn_mask")
    shift = causal_shift_of(call.name, query, key) if call["is_causal"] else None
    attention = Attention.of(query, key, call["value"], shift)
    if mask is None:
        return attention
    seen = mask if mask.dtype == torch.bool else (mask > _HIDING_BIAS) & (mask != _BERT_BIAS)
    if shift is not None:
        seen = seen.expand(*seen.shape[:-2], query.shape[-2], key.shape[-2]).tril(shift)
    visible = count_true(seen) * attention.all_pairs // seen.numel()
    return replace(attention, visible_pairs=visible)


def _tokens_first(call: Call) -> Attention:
    """For the lower-level kernels, which also take windows and variable-length sequences."""
    for name in ("bias", "seqused_k", "seqlen_k", "block_table", "window_size"):
        if call.first_of(name) is not None:
            raise UncountableError(f"The work in {call.name} with a {name} is not known.")
    query, mask_type = call["query"], call.first_of("custom_mask_type")
    back, ahead = (call.first_of(f"window_size_{side}") for side in ("left", "right"))
    back, ahead = (None if size is None or size < 0 else size for size in (back, ahead))
    if call.first_of("is_causal") or mask_type not in (None, _NOT_CAUSAL):
        ahead = 0
    from_the_end = mask_type in (None, _FROM_THE_END)
    visible = total = 0
    for queries, keys in zip(_lengths(call, "query"), _lengths(call, "key"), strict=True):
        shift = (keys - queries) * from_the_end
        visible += pairs_up_to(queries, keys, None if ahead is None else shift + ahead)
        visible -= 0 if back is None else pairs_up_to(queries, keys, shift - back - 1)
        total += queries * keys
    heads = query.shape[-2]
    return Attention(heads * visible, heads * total, query.shape[-1], call["value"].shape[-1])


def _lengths(call: Call, operand: str) -> list[int]:
    starts = call.first_of(f"cum_seq_{operand[0]}", f"cu_seqlens_{operand[0]}")
    if starts is None:
        return [call[operand].shape[1]] * int(call[operand].shape[0])
    return list(starts.diff().tolist())


def _fused_kernel(call: Call) -> Flops:
    attention = (_heads_first if "scaled_dot" in call.name else _tokens_first)(call)
    gradients = [True] * 3 if call.name.endswith("_backward") else None
    if gradients and (node := running_autograd_node()) and "Attention" in node.name():
        gradients = [source is not None for source, _ in node.next_functions[:3]]
    return _flops(attention, call["query"].dtype, gradients)


def _fused_layer(call: Call) -> Flops:
    """The fast path of nn.MultiheadAttention and nn.TransformerEncoderLayer: self-attention."""
    tokens, mask = call.first_of("query", "src"), call["mask"]
    names = ("qkv_weight", "proj_weight", "ffn_weight_1", "ffn_weight_2")
    weights = sum(call[name].numel() for name in names if name in call.arguments)
    batch, length, width = tokens.shape
    # Its mask is true, or not 0, where a pair is hidden.
    seen = 1 if mask is None else Fraction(mask.numel() - int(mask.count_nonzero()), mask.numel())
    unmasked = 4 * batch * length**2 * width
    flops = int(unmasked * seen)
    return Flops(2 * batch * length * weights + flops, tokens.dtype, unmasked - flops)


_FUSED_KERNELS = [
    *(name + end for name in SDPA_BACK_ENDS for end in ("", "_backward")),
    *(f"_{k}_attention_{end}" for k in ("flash", "efficient") for end in ("forward", "backward")),
]
FORMULAS = {
    **dict.fromkeys(_FUSED_KERNELS, _fused_kernel),
    "_native_multi_head_attention": _fused_layer,
    "_transformer_encoder_layer_fwd": _fused_layer,
}


@dataclass
class _AttentionCall:
    # None once the call has returned, so that no tensor is kept alive.
    call: Call | None
    needs_gradient: list[bool]
    # The query's dtype, before the math back end converts it to fp32.
    dtype: torch.dtype
    attention: Attention | None = None
    counted_backward_ids: set[int] = field(default_factory=set)


class AttentionCalls:
    """Counts each scaled_dot_product_attention as a whole, so that all back ends agree.

    Seen operator by operator, the math back end has no mask, and FlashAttention pads its heads.
    """

    def __init__(self) -> None:
        self._running: _AttentionCall | None = None

    def run(self, *args: Any, **kwargs: Any) -> Any:
        operands = list(tensors_in([args, kwargs]))
        # A subclass such as DTensor may compute only a part.
        if any(type(t) not in (torch.Tensor, torch.nn.Parameter) or t.is_nested for t in operands):
            return SDPA.decompose(*args, **kwargs)
        call = Call.of(SDPA, args, kwargs, None, False)
        needs_gradient = [tensor.requires_grad for tensor in operands[:3]]
        running = self._running = _AttentionCall(call, needs_gradient, call["query"].dtype)
        try:
            result = SDPA.decompose(*args, **kwargs)
        finally:
            running.call = self._running = None
        _label_nodes(result, operands, running)
        return result

    def flops_in_place_of(self, product: Call, own: Flops) -> Flops:
        """Gives the first product of an attention, or of its backward, all FLOPs, and the rest 0.

        A product outside any attention keeps its `own`.
        """
        nothing = Flops(0, own.dtype)
        if self._running:
            if self._running.attention or not (call := self._running.call):
                return nothing
            self._running.attention = _heads_first(call)
            return _flops(self._running.attention, self._running.dtype, None)
        node = None if product.is_recomputation else running_autograd_node()
        earlier: _AttentionCall | None = node.metadata.get(_NODE_KEY) if node else None
        if earlier is None or earlier.attention is None:
            return own
        if running_backward_id() in earlier.counted_backward_ids:
            return nothing
        earlier.counted_backward_ids.add(running_backward_id())
        return _flops(earlier.attention, earlier.dtype, earlier.needs_gradient)


def _label_nodes(result: torch.Tensor, operands: list[torch.Tensor], call: _AttentionCall) -> None:
    """Marks the part of the autograd graph between a result and its operands."""
    borders, waiting = {operand.grad_fn for operand in operands}, [result.grad_fn]
    while waiting:
        node: Any = waiting.pop()
        if node is not None and node not in borders and node.metadata.get(_NODE_KEY) is not call:
            node.metadata[_NODE_KEY] = call
            waiting += [source for source, _ in node.next_functions]
