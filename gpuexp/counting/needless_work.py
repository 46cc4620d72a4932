"""Finds the FLOPs that a model's code spends on what is not the model's work.

Those are the masked pairs of attention that is written out as two products and a softmax, the
tokens that are not routed to an expert, a quantized layer's padding, and a state-space scan, whose
FLOPs depend on how it is computed.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from gpuexp.counting.call import Call, count_true, tensors_in
from gpuexp.hardware.cuda.private_torch import newest_node_number, running_node_number

# Masks add -10,000, or the dtype's lowest value.
_HIDDEN_SCORE = -9000
_BATCHED = ("bmm", "baddbmm")


@dataclass
class _Product:
    flops: int
    dtype: str
    # Its result's shape, if it is batched.
    shape: torch.Size | None
    needless_share: float = 0.0
    is_attention: bool = False


class NeedlessWork:
    def __init__(self) -> None:
        self.flops_by_dtype: Counter[str] = Counter()
        self.masked_flops = 0
        # The running modules that `_needless_share` knows, with their first inputs' shapes.
        self._running: list[tuple[nn.Module, torch.Size]] = []
        self._last: _Product | None = None
        # Attention's first product, until the second has run.
        self._scores: _Product | None = None
        # By autograd's number for a product's node.
        self._by_node: dict[int, _Product] = {}

    @contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        def enter(module: nn.Module, args: Any, kwargs: Any) -> None:
            self._running.append((module, next(tensors_in([args, kwargs])).shape))

        def leave(*_: object) -> None:
            self._running.pop()

        with ExitStack() as hooks:
            for one in model.modules():
                if is_quantized_layer(one) or has_experts(one) or is_recurrent(one):
                    hooks.enter_context(one.register_forward_pre_hook(enter, with_kwargs=True))
                    hooks.enter_context(one.register_forward_hook(leave, always_call=True))
            yield

    def add(self, call: Call, flops: int, _: int | None, dtype: str | None) -> None:
        if call.is_recomputation:
            return
        node = running_node_number()
        if call.name == "_softmax" and node is None:
            self._note_softmax(call["self"])
        if not (flops and dtype):
            return
        product = _Product(flops, dtype, call.output.shape if call.name in _BATCHED else None)
        if node is not None:
            if forward := self._by_node.get(node):
                self._discount(product, forward.needless_share, forward.is_attention)
            return
        if torch.is_grad_enabled() and any(one.requires_grad for one in tensors_in(call.args)):
            self._by_node[newest_node_number()] = product
        if self._scores and product.shape:
            self._discount(product, self._scores.needless_share, is_attention=True)
        elif self._running:
            self._discount(product, _needless_share(call, flops, *self._running[-1]))
        self._last, self._scores = product, None

    def _note_softmax(self, scores: torch.Tensor) -> None:
        """A row may be longer than the product's, by an attention sink."""
        if not (last := self._last) or not last.shape or last.needless_share:
            return
        has_same_rows = scores.shape[:-1].numel() == last.shape[:-1].numel()
        if has_same_rows and scores.shape[-1] >= last.shape[-1]:
            self._discount(last, count_true(scores <= _HIDDEN_SCORE) / last.shape.numel(), True)
            self._scores = last

    def _discount(self, product: _Product, share: float, is_attention: bool = False) -> None:
        product.needless_share, product.is_attention = share, is_attention
        self.flops_by_dtype[product.dtype] += round(share * product.flops)
        self.masked_flops += round(share * product.flops) * is_attention


def is_quantized_layer(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) and type(module.weight).__module__.startswith("torchao")


def has_experts(module: nn.Module) -> bool:
    return type(module).__name__.endswith("Experts")


def is_recurrent(module: nn.Module) -> bool:
    """Mamba's and DeltaNet's layers, which both call their decay A_log."""
    return hasattr(module, "A_log")


def _needless_share(call: Call, flops: int, module: nn.Module, given: torch.Size) -> float:
    """`given` is the shape of the module's input."""
    if isinstance(module, nn.Linear):
        return max(0, 1 - 2 * given.numel() * module.out_features / flops)
    factors = list(tensors_in(call.args))[-2:]
    if has_experts(module):
        if call.name not in _BATCHED:
            return 0
        # Every expert gets every token, as zeros unless it is routed there.
        is_routed = factors[0].any(-1)
        return 1 - count_true(is_routed) / is_routed.numel()
    if call.name == "convolution":  # over the sequence, padded or with its past
        return max(0, 1 - given[-2] / call.output.shape[-1])
    layers = (one for one in module.modules() if isinstance(one, nn.Linear))
    weights = [sorted(layer.weight.shape) for layer in layers]
    shared = (factor for factor in factors if len(factor) == 1 or factor.stride(0) == 0)
    has_weight = call.name in ("mm", "addmm") or any(
        sorted(f.shape[-2:]) in weights for f in shared
    )
    return float(not has_weight)
