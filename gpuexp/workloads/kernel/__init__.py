"""A kernel against its reference: is it right, and how much faster is it?"""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES, file_and_function, find_path
from gpuexp.referee.loading.listed import listed_file
from gpuexp.referee.loading.nvcc import CudaFile
from gpuexp.referee.loading.source import Source
from gpuexp.results.labels import value_text
from gpuexp.results.stored import Option
from gpuexp.support.keys import at_least, between, key, not_blank, one_of, positive
from gpuexp.workloads.kernel import files, findings
from gpuexp.workloads.kernel.metrics import OF_KERNELS
from gpuexp.workloads.spec import BuiltInWorkload, WorkloadSpec, rules_in

PAIRED_DRIVER = "gpuexp.measuring.drivers.paired.PairedDriver"
_DOMAINS = {
    "any": None,
    "same_sign": "no other signs tried",
    "same_size": "no larger or smaller values tried",
    "given": "only the given values tried",
}
_AGAINST_LAUNCHES = (
    "call_speedup includes that overhead on both sides. A CUDA graph around your model, or larger "
    "inputs, would hide it."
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


class Kernel(BuiltInWorkload):
    findings = rules_in(findings)

    problem: str | None = key(
        "A Python file with a reference and its inputs, a suite's problem, or a folder of either",
        not_blank,
        role="subject",
    )
    candidate: str | None = key(
        "A .py, .cu or solution's .json file, a folder, module.function, compile or reference",
        not_blank,
        role="subject",
    )
    sizes: dict[str, Any] = key(
        "Keywords of make_inputs, constants of the problem's file, or sizes of its listed shapes",
        default={},
    )
    args: dict[str, Any] = key("The candidate's keywords, constants or macros", default={})
    backward: bool = key("A call also computes the gradients, which are checked too", default=False)
    tolerance: float | None = key(
        "The most rel_error allowed; null takes it from the reference's own error", at_least(0)
    )
    domain: str = key(
        "The values tried: any, same_sign, same_size, or only those given",
        one_of(*_DOMAINS),
        default="any",
    )
    seeds: int = key(
        "Draws of the problem's own inputs before the timing", between(1, 1000), default=2
    )
    flops: float | None = key("Operations per call; null counts the reference's", positive)
    bytes: float | None = key("Bytes per call; null counts the least for the reference", positive)

    def spec(self) -> WorkloadSpec:
        conditions = {}
        if self.backward:
            conditions["backward"] = ("{}", "with the backward pass")
        if self.tolerance is not None:
            conditions["tolerance"] = ("tolerance set to {}", f"{self.tolerance:g}")
        if narrowed := _DOMAINS.get(self.domain):
            conditions["domain"] = ("{}", narrowed)
        candidate = "reference" if self.candidate is None else self.candidate
        is_function = candidate not in BUILT_IN_CANDIDATES and not file_and_function(candidate)
        return WorkloadSpec(
            metrics=list(OF_KERNELS),
            incidental_keys=["tolerance", "domain", "seeds"],
            functions={"candidate": candidate} if is_function else {},
            preload=["torch._dynamo"] if self.candidate == "compile" else [],
            conditions=conditions,
            remedies=_REMEDIES,
            default_policy="turns",
            uses_inputs=False,
            driver=PAIRED_DRIVER,
        )

    def cases(self, folders: Sequence[str]) -> list[Option]:
        return files.cases_of(vars(self), folders)

    def keeps_cudnn_tf32(self, folders: Sequence[str]) -> bool:
        """KernelBench and the other suites do, and so does every baseline published for them."""
        if (path := find_path(str(self.problem), folders)) and listed_file(path):
            return True
        with suppress(OSError):
            functions = re.findall(rb"(?m)^def (\w+)", path.read_bytes()) if path else []
            return b"get_inputs" in functions and b"make_inputs" not in functions
        return False

    def cuda_file(self, folders: Sequence[str]) -> CudaFile | None:
        typed, function = file_and_function(str(self.candidate)) or ("", None)
        path = find_path(typed, folders) if typed.endswith(".cu") else None
        if not (path and os.access(path, os.R_OK)):
            return None
        macros = tuple((name, value_text(value)) for name, value in self.args.items())
        return CudaFile(Source.read(typed, path), function or "solve", macros)

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        if self.problem is None:
            raise ConfigError(
                "workload=kernel needs workload.problem=FILE.py, with reference(*inputs) and "
                "make_inputs(device, dtype), or in KernelBench's form."
            )
        if self.candidate is None:
            raise ConfigError(
                "workload=kernel needs workload.candidate: a file with ModelNew, a .cu file, "
                "module.function, compile or reference."
            )
        files.check_files(vars(self), folders, typed)
        return {}
