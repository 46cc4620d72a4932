"""What follows from a GPU's compute capability: which compiled code it runs, and in what dtypes."""

import re
from collections.abc import Sequence

from gpuexp.hardware.gpu import DeviceInfo

# Tensor cores load 16 bytes at a time, so each row of a matrix must start at a multiple of that.
ALIGNMENT_BYTES = 16
Capability = tuple[int, int]

# The first GPUs that multiply each dtype in hardware. Every GPU has fp64, fp32 and fp16.
_FIRST_WITH_DTYPE = {"int8": (7, 5), "tf32": (8, 0), "bf16": (8, 0), "fp8": (8, 9)}
_FIRST_WITH_TENSOR_CORES = (7, 0)
# Turing without tensor cores, under the same capability as the cards that have them.
_WITHOUT_TENSOR_CORES = re.compile(r"\b(GTX 16\d\d|MX[45]50|T(400|5[05]0|600|1[02]00|2000))\b")
# From the widest to the narrowest. int8 is left out, as it cannot replace a floating-point type.
_FLOAT_BITS = {"fp64": 64, "fp32": 32, "tf32": 19, "bf16": 16, "fp16": 16, "fp8": 8}


def lacks_dtype(device: DeviceInfo, dtype: str | None) -> bool:
    """Whether it is a GPU without arithmetic in this dtype. torch may still emulate it."""
    first = _FIRST_WITH_DTYPE.get(dtype or "", (0, 0))
    return "compute_capability" in device and tuple(device["compute_capability"]) < first


def has_tensor_cores(device: DeviceInfo) -> bool:
    is_recent = tuple(device.get("compute_capability", ())) >= _FIRST_WITH_TENSOR_CORES
    return is_recent and not _WITHOUT_TENSOR_CORES.search(device.get("name", ""))


def faster_dtypes(device: DeviceInfo, dtype: str | None) -> list[str]:
    """The narrower floating-point dtypes in which this GPU multiplies faster, widest first."""
    if "compute_capability" not in device or dtype not in _FLOAT_BITS:
        return []
    # Without tensor cores, torch's fp16 products are added up in fp32, at fp32's rate.
    offered = _FLOAT_BITS if has_tensor_cores(device) else ["fp32"]
    bits = _FLOAT_BITS["fp32" if lacks_dtype(device, dtype) else dtype]
    return [name for name in offered if _FLOAT_BITS[name] < bits and not lacks_dtype(device, name)]


def _parse(target: str) -> tuple[bool, Capability, str] | None:
    """From "sm_90a" or "compute_120": whether it is PTX, its capability, and its suffix."""
    match = re.fullmatch(r"(sm|compute)_(\d+)(\d)([af]?)", target)
    return (match[1] == "compute", (int(match[2]), int(match[3])), match[4]) if match else None


def _runs(target: str, capability: Capability) -> bool:
    if (parsed := _parse(target)) is None:
        return True  # do not refuse a target in an unknown format
    is_ptx, built_for, suffix = parsed
    if suffix == "a":
        return capability == built_for
    # The driver compiles PTX for any later GPU. A binary runs only within its major version.
    is_portable = is_ptx and not suffix
    return capability >= built_for and (is_portable or capability[0] == built_for[0])


def why_no_kernels(targets: Sequence[str], capability: Capability) -> str | None:
    """Why a torch that was compiled for `targets` cannot use such a GPU, and which torch can."""
    if not targets or any(_runs(target, capability) for target in targets):
        return None
    built_for = sorted({parsed[1] for parsed in map(_parse, targets) if parsed})
    if capability < (7, 5):  # CUDA 13 cannot compile for these
        fix = "Install a build for CUDA 12.6 (cu126)"
    elif capability > built_for[-1]:
        fix = "Install a build for a newer CUDA"
    else:
        fix = "Install a build that includes it"
    return (
        f"has no kernels for compute capability {_text(capability)} "
        f"(sm_{capability[0]}{capability[1]}), only for {', '.join(map(_text, built_for))}. "
        f"{fix}, from https://pytorch.org/get-started/locally/"
    )


def _text(capability: Capability) -> str:
    return f"{capability[0]}.{capability[1]}"
