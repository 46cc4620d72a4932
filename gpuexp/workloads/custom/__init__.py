"""The user's own step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.keys import at_least, key, not_blank, positive
from gpuexp.workloads.spec import BuiltInWorkload, WorkloadSpec


@dataclass(kw_only=True)
class Custom(BuiltInWorkload):
    factory: str | None = key(
        "module.function, called as function(device, dtype)",
        not_blank,
        default=None,
        role="subject",
    )
    args: dict[str, Any] = key("Further keyword arguments for the factory", default={})
    flops: float | None = key(
        "Operations per step; null lets gpuexp count them", positive, default=None
    )
    bytes: float | None = key(
        "Bytes moved per step; null counts the least that it must", positive, default=None
    )
    tolerance: float | None = key(
        "The most that the step's check may return; null follows the dtype",
        at_least(0),
        default=None,
    )

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(
            takes_any_size=True,
            incidental_keys=["tolerance"],
            functions={"factory": self.factory} if self.factory else {},
            uses_inputs=False,
        )

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.factory is None:
            raise ConfigError(
                "workload=custom needs workload.factory=my_module.make, "
                "where make(device, dtype) returns the step."
            )
        return {}
