"""The spec of workload=custom."""

from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.keys import (
    ComponentSchema,
    at_least,
    key,
    not_blank,
    optional_key,
    positive,
)
from gpuexp.workloads.specs.spec import WorkloadSpec


@dataclass
class CustomSchema(ComponentSchema):
    factory: str | None = key("module.function, called as function(device, dtype)", not_blank)
    args: dict[str, Any] = key("Further keyword arguments for the factory")
    flops: float | None = key("Operations per step; null lets gpuexp count them", positive)
    bytes: float | None = key("Bytes moved per step; null counts the least that it must", positive)
    tolerance: float | None = optional_key(
        None,
        "The most that the step's check may return; null follows the dtype",
        at_least(0),
    )


def _complete(option: Option, _: bool) -> Option:
    if option["factory"] is None:
        raise ConfigError(
            "workload=custom needs workload.factory=my_module.make, "
            "where make(device, dtype) returns the step."
        )
    return option


SPEC = WorkloadSpec(
    name="custom",
    target="gpuexp.workloads.custom.Custom",
    keys=CustomSchema,
    marks=("factory",),
    incidental_keys=("tolerance",),
    code_keys=("factory",),
    uses_input_values=False,
    expects_flops=True,
    complete=_complete,
)
