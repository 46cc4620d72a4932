"""One call of a torch operator, with its arguments by name."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, NamedTuple

import torch

from gpuexp.hardware.cuda.private_torch import operator_parameters

_MAX_NESTING = 4
_COUNTED_AT_ONCE = 2**24


class UncountableError(Exception):
    """Its message is a sentence that says why an amount is unknown."""


@dataclass(frozen=True)
class Call:
    namespace: str
    # Without the overload: "addmm" for aten.addmm.out.
    name: str
    # The arguments as they were passed, and then all of them by name, in the schema's order.
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    arguments: dict[str, Any]
    # The parameters that the operator writes to.
    mutated: frozenset[str]
    result: Any
    # It repeats a part of the forward pass, as activation checkpointing does.
    is_recomputation: bool = False

    @classmethod
    def of(cls, operator: Any, args: Any, kwargs: Any, result: Any, is_repeat: bool) -> "Call":
        defaults, mutated = operator_parameters(operator)
        arguments = defaults | dict(zip(defaults, args, strict=False)) | kwargs
        name = operator.overloadpacket.__name__
        return cls(operator.namespace, name, args, kwargs, arguments, mutated, result, is_repeat)

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def first_of(self, *names: str) -> Any:
        """Returns the first of these arguments that the operator has, or None."""
        return next((self.arguments[name] for name in names if name in self.arguments), None)

    @property
    def output(self) -> torch.Tensor:
        return next(tensors_in(self.result))

    @property
    def label(self) -> str:
        return self.name if self.namespace == "aten" else f"{self.namespace}::{self.name}"


class Flops(NamedTuple):
    flops: int
    # The dtype of the values that are multiplied.
    dtype: torch.dtype
    # What attention would add if it also computed the masked pairs.
    masked_flops: int = 0


def values_in(value: object, depth: int = _MAX_NESTING) -> Iterator[object]:
    """Yields the leaves of nested lists, tuples, mappings and dataclasses."""
    if depth and isinstance(value, list | tuple | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from values_in(item, depth - 1)
    elif depth and is_dataclass(value):
        yield from values_in([getattr(value, field.name, None) for field in fields(value)], depth)
    else:
        yield value


def tensors_in(value: object) -> Iterator[torch.Tensor]:
    return (item for item in values_in(value) if isinstance(item, torch.Tensor))


def count_true(mask: torch.Tensor) -> int:
    """In parts, since a GPU first widens the whole mask to 64 bits."""
    return sum(int(part.count_nonzero()) for part in mask.reshape(-1).split(_COUNTED_AT_ONCE))


def is_sparse(tensor: torch.Tensor) -> bool:
    return str(tensor.layout).startswith("torch.sparse")
