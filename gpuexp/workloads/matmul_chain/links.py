"""Reads the steps of a matmul_chain, and derives their cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.base import Shape

# Operations per element. A softmax is counted as an exponential and a division.
_ELEMENTWISE_FLOPS = {"relu": 1, "square": 1, "softmax": 2, "copy": 0, "add": 1, "mul": 1}
# The columns that a product takes, and those that it gives.
_PRODUCTS = {"B": ("k", "n"), "Bt": ("n", "k")}
_FORMS = "{matmul: B}, {matmul: Bt}, {add: NUMBER}, {mul: NUMBER}, relu, square, softmax and copy"


@dataclass(frozen=True)
class Link:
    """One step. It turns m rows of `columns_in` into m rows of `columns_out`, each "k" or "n"."""

    op: str
    argument: Any
    columns_in: str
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
        links.append(Link(op, argument, takes, gives))
        columns = gives
    return links


def _is_valid(op: Any, argument: Any) -> bool:
    if op == "matmul":
        return argument in list(_PRODUCTS)
    if op in ("add", "mul"):
        return type(argument) in (int, float) and math.isfinite(argument)
    return op in list(_ELEMENTWISE_FLOPS) and argument is None
