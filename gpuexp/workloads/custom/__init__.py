"""The user's own step."""

from collections.abc import Sequence
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.scaling import OF_RANKS
from gpuexp.results.stored import Option
from gpuexp.support.keys import at_least, between, key, not_blank, positive
from gpuexp.support.torchrun import torchrun_position
from gpuexp.workloads.spec import BuiltInWorkload, Ranks, WorkloadSpec


class Custom(BuiltInWorkload):
    factory: str | None = key(
        "module.function, called as function(device, dtype)", not_blank, role="subject"
    )
    args: dict[str, Any] = key("Further keyword arguments for the factory", default={})
    flops: float | None = key("Operations per step; null lets gpuexp count them", positive)
    bytes: float | None = key("Bytes moved per step; null counts the least that it must", positive)
    tolerance: float | None = key(
        "The most that the step's check may return; null follows the dtype", at_least(0)
    )
    ranks: int | None = key(
        "Run it as this many ranks of torch.distributed; null is torchrun's, else one process",
        between(1, 65536),
    )
    share_gpu: bool | None = key(
        "For testing: where GPUs are too few, ranks may share them; null is false"
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            takes_any_size=True,
            metrics=list(OF_RANKS) if self.ranks else [],
            incidental_keys=["tolerance"],
            functions={"factory": self.factory} if self.factory else {},
            uses_inputs=False,
            ranks=Ranks(self.ranks, bool(self.share_gpu)) if self.ranks else None,
        )

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.factory is None:
            raise ConfigError(
                "workload=custom needs workload.factory=my_module.make, "
                "where make(device, dtype) returns the step."
            )
        position = torchrun_position()
        return {"ranks": position.size} if position and self.ranks is None else {}
