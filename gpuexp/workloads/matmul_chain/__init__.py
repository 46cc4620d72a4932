"""A pipeline of products and elementwise steps, run eagerly as a script would run it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.keys import key
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.base import Shape, shape_for
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec

# Operations per element. A softmax is counted as an exponential and a division.
_ELEMENTWISE_FLOPS = {"relu": 1, "square": 1, "softmax": 2, "copy": 0, "add": 1, "mul": 1}
# The columns that a product takes, and those that it gives.
_PRODUCTS = {"B": ("k", "n"), "Bt": ("n", "k")}
_FORMS = "{matmul: B}, {matmul: Bt}, {add: NUMBER}, {mul: NUMBER}, relu, square, softmax and copy"
_B, _BT = {"matmul": "B"}, {"matmul": "Bt"}
_PIPELINES: dict[str, list[Any]] = {
    "relu": [_B, "relu", "copy"],
    "affine_square": [_B, {"add": 1}, {"mul": 2}, "square", "copy"],
    "two_products": [_B, _BT, "copy"],
    "softmax": [_B, "softmax", "copy"],
    "three_products": [_B, _BT, _B, "copy"],
}


@dataclass(frozen=True)
class Link:
    """One step. It gives m rows of `columns_out`, which is "k" or "n"."""

    op: str
    argument: Any
    columns_out: str

    def flops(self, m: int, n: int, k: int) -> int:
        if self.op == "matmul":
            return 2 * m * n * k
        return _ELEMENTWISE_FLOPS[self.op] * m * (n if self.columns_out == "n" else k)

    def elements_moved(self, m: int, n: int, k: int) -> int:
        """Each input read once, and the output written once."""
        if self.op == "matmul":
            return m * k + k * n + m * n
        return 2 * m * (n if self.columns_out == "n" else k)


def peak_elements(links: list[Link], shape: Shape) -> int:
    """A and B, and the input and output of the largest step. The first input is A itself."""
    widths = [0, *(shape[link.columns_out] for link in links)]
    widest = max(before + after for before, after in pairwise(widths))
    return shape.batch * (shape.m * shape.k + shape.k * shape.n + shape.m * widest)


def parse_chain(steps: Sequence[Any] | None) -> list[Link]:
    if not steps:
        raise ConfigError(f"workload.steps is empty. The steps are {_FORMS}.")
    links, columns = [], "k"
    for number, step in enumerate(steps, start=1):
        op, argument = (
            next(iter(step.items())) if isinstance(step, dict) and len(step) == 1 else (step, None)
        )
        if not _is_valid(op, argument):
            ops = ["matmul", *_ELEMENTWISE_FLOPS]
            hint = "" if op in ops else did_you_mean(str(op), ops)
            raise ConfigError(
                f"Step {number} of the chain is {step}.{hint} The steps are {_FORMS}."
            )
        takes, gives = _PRODUCTS[str(argument)] if op == "matmul" else (columns, columns)
        if takes != columns:
            raise ConfigError(
                f"Step {number} of the chain multiplies an m×{columns} matrix by {argument}, "
                f"which is {takes}×{gives}. Products must alternate, starting with B."
            )
        links.append(Link(op, argument, gives))
        columns = gives
    return links


def _is_valid(op: Any, argument: Any) -> bool:
    if op == "matmul":
        return argument in list(_PRODUCTS)
    if op in ("add", "mul"):
        return type(argument) in (int, float) and math.isfinite(argument)
    return op in list(_ELEMENTWISE_FLOPS) and argument is None


class MatmulChain(BuiltInWorkload):
    pipeline: str | None = key(
        "relu (if null), affine_square, two_products, softmax, three_products"
    )
    steps: list[Any] | None = key(
        "Your own pipeline, such as [{matmul:B},relu]", follows="pipeline"
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(variant_key="pipeline")

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.steps is not None:
            if typed is None:  # a stored config has both keys
                return {}
            if self.pipeline is not None:
                raise ConfigError("Give workload.pipeline or workload.steps, not both.")
            parse_chain(self.steps)
            return {}
        name = self.pipeline or "relu"
        if name.lower() not in _PIPELINES:
            raise ConfigError(
                f"workload.pipeline={name}: there is no such pipeline."
                f"{did_you_mean(name, _PIPELINES)} The pipelines are {', '.join(_PIPELINES)}."
            )
        return {"pipeline": name.lower(), "steps": copy.deepcopy(_PIPELINES[name.lower()])}

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        try:
            links, sizes = parse_chain(self.steps), shape_for(shape, on_gpu)
        except (ConfigError, TypeError):  # a plugin's steps may be of another kind
            return Cost()
        flops = sizes.batch * sum(link.flops(sizes.m, sizes.n, sizes.k) for link in links)
        return Cost(flops=flops, memory_bytes=element_bytes * peak_elements(links, sizes))
