"""A step's work, in the terms of a card's model."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

# The kind of an operator whose time no model knows.
OPAQUE = "opaque"
COLLECTIVES = ("all_reduce", "all_gather")
# By the operator's name. The first that matches counts.
_KINDS = {
    "optimizer": r"_fused_(adam|sgd|adagrad)\w*|_foreach_\w+|_amp_foreach\w+",
    "batch_norm_backward": r"\w*(batch|group)_norm_backward",
    "batch_norm": r"\w*(batch|group)_norm\w*",
    "layer_norm_backward": r"\w*_norm_backward",
    "layer_norm": r"native_layer_norm",
    "softmax": r"\w*softmax\w*",
    "pooling_backward": r"\w*(pool|upsample)\w*_backward",
    "pooling": r"\w*(pool|upsample|grid_sampler|im2col|col2im)\w*",
    "sorting": r"sort|topk|\w*unique\w*|multinomial|median",
    "activation": r"(gelu|silu|mish|softplus|erf)(_|_backward)?|native_dropout|(normal|uniform)_",
}


def kind_by_name(operator: str) -> str | None:
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, operator)), None)


class Operator(NamedTuple):
    # A row of atlas/datasheet.operators.yaml.
    kind: str
    bytes: float
    # The FLOPs of a product, and the elements of any other operator.
    work: float = 0
    # A product's dtype, or a collective's number of ranks.
    variant: str | None = None
    # A product as batch, m, n and k. An attention has its heads, queries, width and keys.
    sizes: tuple[int, int, int, int] | None = None
    kernels: int = 1
    name: str = ""

    @property
    def key(self) -> str:
        return f"{self.kind} {self.variant}" if self.variant else self.kind

    @property
    def is_product(self) -> bool:
        return self.variant is not None and self.kind not in COLLECTIVES


@dataclass
class FollowedStep:
    """One call of a step. If it could not be followed, it has only `why_not`."""

    operators: Counter[Operator] = field(default_factory=Counter)
    peak_memory_bytes: int | None = None
    # The kernels that the host launches one by one, and not in a CUDA graph.
    launches: int = 0
    is_compiled: bool = False
    tokens: float | None = None
    items: float | None = None
    notes: list[str] = field(default_factory=list)
    why_not: str | None = None
