"""Collectives on torch.distributed, sized as nccl-tests sizes them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gpuexp.hardware.cuda import nccl
from gpuexp.results.bandwidth import OPS
from gpuexp.results.stored import Option
from gpuexp.support.keys import Check, between, key, not_blank, one_of
from gpuexp.workloads.spec import BuiltInWorkload, Cost, Ranks, WorkloadSpec

# Traces may also hold gather and scatter, which have no step here.
COLLECTIVES = tuple(op for op in OPS if op not in ("gather", "scatter"))
REDUCTIONS = ("sum", "product", "min", "max")
# Other spellings of an op or a reduction, such as those of nccl-tests.
_SPELLINGS = {op.replace("_", ""): op for op in COLLECTIVES}
_SPELLINGS |= {"prod": "product", "minimum": "min", "maximum": "max"}


def _in_any_spelling(*options: str) -> Check:
    return lambda value: one_of(*options)(_SPELLINGS.get(value, value))


def _valid_variables(values: Mapping[str, Any]) -> str | None:
    named = all(re.fullmatch(r"(TORCH_)?(NCCL|GLOO)_[A-Z0-9_]+", str(name)) for name in values)
    plain = all(isinstance(value, str | int | float | None) for value in values.values())
    return None if named and plain else "NCCL_, TORCH_NCCL_ or GLOO_ variables, with one value each"


class Collective(BuiltInWorkload):
    op: str = key(", ".join(COLLECTIVES), _in_any_spelling(*COLLECTIVES), default="all_reduce")
    reduction: str = key("sum, product, min or max", _in_any_spelling(*REDUCTIONS), default="sum")
    ranks: int | None = key(
        "null is torchrun's, else every GPU, and 2 at least", between(2, 65536), is_open=True
    )
    mode: str = key(
        "back_to_back, single (ranks line up before each call), or auto by the policy",
        one_of("auto", "back_to_back", "single"),
        default="auto",
    )
    share_gpu: bool = key(
        "For testing: where GPUs are too few, ranks may share them", default=False
    )
    algorithm: str | None = key("NCCL_ALGO, such as Ring, Tree or NVLS", not_blank)
    protocol: str | None = key("NCCL_PROTO: Simple, LL or LL128", not_blank)
    p2p: bool | None = key("false sets NCCL_P2P_DISABLE; null leaves it as it is")
    env: dict[str, Any] = key(
        "Further variables, as in workload.env.NCCL_BUFFSIZE=8388608", _valid_variables, default={}
    )

    def spec(self) -> WorkloadSpec:
        variables = nccl.chosen_variables(vars(self))
        ranks = Ranks(self.ranks, self.share_gpu, self.mode, self.op, variables)
        return WorkloadSpec(variant_key="op", ranks=ranks)

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        given = {"op": self.op, "reduction": self.reduction}
        changes = {name: _SPELLINGS.get(value, value) for name, value in given.items()}
        if self.mode == "auto":
            changes["mode"] = "back_to_back" if back_to_back else "single"
        return changes

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost(memory_bytes=shape.get("bytes"))
