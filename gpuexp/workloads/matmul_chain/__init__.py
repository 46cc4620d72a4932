"""A pipeline of products and elementwise steps, run eagerly as a script would run it."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.record import Record as Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import Check as Check
from gpuexp.support.keys import at_least as at_least
from gpuexp.support.keys import between as between
from gpuexp.support.keys import key
from gpuexp.support.keys import not_blank as not_blank
from gpuexp.support.keys import one_of as one_of
from gpuexp.support.keys import positive as positive
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.base import Shape as Shape
from gpuexp.workloads.base import shape_for
from gpuexp.workloads.matmul_chain.links import parse_chain, peak_elements
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec
from gpuexp.workloads.spec import Ranks as Ranks
from gpuexp.workloads.spec import Size as Size

_B, _BT = {"matmul": "B"}, {"matmul": "Bt"}
_PIPELINES: dict[str, list[Any]] = {
    "relu": [_B, "relu", "copy"],
    "affine_square": [_B, {"add": 1}, {"mul": 2}, "square", "copy"],
    "two_products": [_B, _BT, "copy"],
    "softmax": [_B, "softmax", "copy"],
    "three_products": [_B, _BT, _B, "copy"],
}


@dataclass(kw_only=True)
class MatmulChain(BuiltInWorkload):
    step_module = f"{__name__}.step"

    pipeline: str | None = key(
        "relu (if null), affine_square, two_products, softmax, three_products", default=None
    )
    steps: list[Any] | None = key(
        "Your own pipeline, such as [{matmul:B},relu]", default=None, follows="pipeline"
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
