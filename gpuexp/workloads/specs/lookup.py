"""Finds the spec of a point's workload. It imports none of the user's code."""

from dataclasses import replace

from gpuexp.results.stored import Config, Option
from gpuexp.support.components import SPEC_KEY
from gpuexp.workloads.specs import (
    attention,
    burn,
    collective,
    copy,
    custom,
    gemm,
    kernel,
    matmul_chain,
    memtest,
    model,
    pointer_chase,
    round_trip,
    spin,
    stream,
    transformer,
)
from gpuexp.workloads.specs.declared import with_declared
from gpuexp.workloads.specs.spec import RANKS_DRIVER, Ranks, WorkloadSpec

# A plugin that has the marks of several inherits from the first.
BUILT_IN = (
    collective.SPEC,
    custom.SPEC,
    matmul_chain.SPEC,
    transformer.SPEC,
    gemm.SPEC,
    round_trip.SPEC,
    copy.SPEC,
    stream.SPEC,
    spin.SPEC,
    kernel.SPEC,
    model.SPEC,
    attention.SPEC,
    pointer_chase.SPEC,
    burn.SPEC,
    memtest.SPEC,
)
_BY_TARGET = {spec.target: spec for spec in BUILT_IN}
# A plugin's code may use other sizes and tensors than the workload that it extends, and check less.
_INHERITABLE = [
    replace(
        spec, sizes=None, judges_its_error=False, atlas_metric=None, memory_bytes=lambda *_: None
    )
    for spec in BUILT_IN
    if spec.marks
]
_UNKNOWN = WorkloadSpec(sizes=None)


def workload_spec(option: Option) -> WorkloadSpec:
    spec = _BY_TARGET.get(option.get("_target_", "")) or _inherited(option)
    return spec if option.get(SPEC_KEY) is None else with_declared(spec, option)


def _inherited(option: Option) -> WorkloadSpec:
    return next((s for s in _INHERITABLE if all(key in option for key in s.marks)), _UNKNOWN)


def ranks_of(config: Config) -> Ranks | None:
    """None for a point that is one process."""
    return workload_spec(config["workload"]).ranks(config["workload"])


def driver_of(config: Config) -> str | None:
    """None for the driver that runs a step alone."""
    return RANKS_DRIVER if ranks_of(config) else workload_spec(config["workload"]).driver
