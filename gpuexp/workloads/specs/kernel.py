"""The spec of workload=kernel."""

from dataclasses import dataclass
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.of_kernels import OF_KERNELS
from gpuexp.results.stored import Option
from gpuexp.support.keys import ComponentSchema, at_least, between, key, not_blank, one_of, positive
from gpuexp.workloads.specs.kernel_cases import cases_of, check_files, user_modules
from gpuexp.workloads.specs.spec import PAIRED_DRIVER, WorkloadSpec

_DOMAINS = {
    "any": None,
    "same_sign": "no other signs tried",
    "same_size": "no larger or smaller values tried",
    "given": "only the given values tried",
}


@dataclass
class KernelSchema(ComponentSchema):
    problem: str | None = key(
        "A Python file with a reference and its inputs, or a folder", not_blank
    )
    candidate: str | None = key(
        "A file with ModelNew, a folder, module.function, compile or reference", not_blank
    )
    sizes: dict[str, Any] = key("Keywords of make_inputs, or constants of the problem's file")
    args: dict[str, Any] = key("Keywords of the candidate, or constants of its file")
    backward: bool = key("A call also computes the gradients, which are checked too")
    tolerance: float | None = key(
        "The most rel_error allowed; null takes it from the reference's own error", at_least(0)
    )
    domain: str = key(
        "The values tried: any, same_sign, same_size, or only those given", one_of(*_DOMAINS)
    )
    seeds: int = key("Draws of the problem's own inputs before the timing", between(1, 1000))
    flops: float | None = key("Operations per call; null counts the reference's", positive)
    bytes: float | None = key("Bytes per call; null counts the least for the reference", positive)


def _complete(option: Option, _: bool) -> Option:
    if option["problem"] is None:
        raise ConfigError(
            "workload=kernel needs workload.problem=FILE.py, with reference(*inputs) and "
            "make_inputs(device, dtype), or in KernelBench's form."
        )
    if option["candidate"] is None:
        raise ConfigError(
            "workload=kernel needs workload.candidate: a file with ModelNew, module.function, "
            "compile or reference."
        )
    return option


def _conditions(option: Option) -> dict[str, tuple[str, str]]:
    found = {}
    if option["backward"]:
        found["backward"] = ("{}", "with the backward pass")
    if option["tolerance"] is not None:
        found["tolerance"] = ("tolerance set to {}", f"{option['tolerance']:g}")
    if narrowed := _DOMAINS.get(option["domain"]):
        found["domain"] = ("{}", narrowed)
    return found


_AGAINST_LAUNCHES = (
    "The speed-up includes what both sides spend on the host. For their kernels alone, compare "
    "device_time_s with reference_device_time_s, or use larger inputs."
)
_REMEDIES = {
    # Their usual advice is timer=graph, which a kernel refuses.
    "launch_bound": _AGAINST_LAUNCHES,
    "launch_gaps": _AGAINST_LAUNCHES,
    "above_peak": (
        "the candidate beats the hardware on the reference's work. Either it saves some of that "
        "work, as a convolution by FFT does, or it computes on units of another precision, or it "
        "leaves out something that these inputs do not show. Find out which before you publish."
    ),
}

SPEC = WorkloadSpec(
    name="kernel",
    target="gpuexp.workloads.kernel.Kernel",
    keys=KernelSchema,
    metrics=tuple(OF_KERNELS),
    incidental_keys=("tolerance", "domain", "seeds"),
    file_keys=("problem", "candidate"),
    uses_input_values=False,
    judges_its_error=True,
    driver=PAIRED_DRIVER,
    default_options={"policy": "turns"},
    complete=_complete,
    cases=cases_of,
    check_files=check_files,
    preload_for=lambda option: ["torch._dynamo"] if option["candidate"] == "compile" else [],
    user_modules=user_modules,
    conditions=_conditions,
    remedies=lambda _: _REMEDIES,
)
