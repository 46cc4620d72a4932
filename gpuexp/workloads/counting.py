"""What a step was seen to compute, in the form that a workload reports it."""

import sys
from collections import Counter

import torch

from gpuexp.counting.observer import StepCounts, observe
from gpuexp.counting.operations import float32_mode, short_dtype_name
from gpuexp.workloads.base import Arithmetic, Context, Step

# A step ran in a dtype if that has this share of its FLOPs.
_DOMINANT_SHARE = 0.99
_DECLARE_IT = " Declare the count with workload.{name}= or gpuexp.Step(run, {name}=...)."


def dtype_of_products(context: Context) -> str:
    """What a product of the point's dtype really runs as."""
    return float32_mode(context.device) if context.dtype == torch.float32 else context.dtype_name


def observe_arithmetic(step: Step, device: torch.device, dtype_name: str | None) -> Arithmetic:
    """Calls the step once. If it runs no product, `dtype_name` is trusted."""
    if step.prepare:
        step.prepare()
    return arithmetic_of(observe(step.run, device), device, dtype_name, _DECLARE_IT)


def arithmetic_of(
    seen: StepCounts, device: torch.device, dtype_name: str | None, remedy: str = ""
) -> Arithmetic:
    by_dtype, unknown = seen.operations.flops_by_dtype, seen.unknown
    if not (total := by_dtype.total()):
        unknown.setdefault("flops", "The step has no matrix product, convolution or attention.")
    if not seen.least_bytes:
        unknown.setdefault("bytes", f"No torch operator read or wrote a tensor on {device}.")
    unavailable = {name: why + remedy.format(name=name) for name, why in unknown.items()}
    is_outside_torch = not total and _is_outside_torch(seen, device)
    if is_outside_torch:
        dtype = _dtype_outside_torch(seen, device, dtype_name)
        if dtype is None:
            unavailable["mfu"] = "The step computes outside torch, so its dtype is not known."
    elif not total:
        dtype = seen.operations.float32_mode() if dtype_name in ("fp32", "tf32") else dtype_name
    else:
        dtype = dominant_dtype(by_dtype) or dominant_dtype(seen.operations.flops_by_given_dtype)
        unavailable |= {} if dtype else {"mfu": why_no_single_peak(by_dtype)}
    floats: list[torch.dtype | str] = [one for one in seen.dtypes if one.is_floating_point]
    floats += [name for name in seen.other_dtypes if "float" in name]
    return Arithmetic(
        dtype,
        None if "flops" in unknown else total,
        unavailable,
        has_products=total > 0,
        bytes=None if "bytes" in unknown else seen.least_bytes,
        non_finite=seen.non_finite,
        unfused_bytes=None if "bytes" in unknown else seen.unfused_bytes,
        are_products_constant=seen.are_products_constant,
        devices=frozenset(seen.devices),
        masked_flops=seen.operations.masked_flops,
        float_dtypes=frozenset([*+by_dtype, *map(short_dtype_name, floats)]),
        is_outside_torch=is_outside_torch,
    )


def dominant_dtype(flops: Counter[str]) -> str | None:
    return next((name for name, n in flops.items() if n >= _DOMINANT_SHARE * flops.total()), None)


def why_no_single_peak(flops: Counter[str]) -> str:
    mix = f"mixes {' and '.join(sorted(+flops))}" if flops else "has no known dtype"
    return f"The step {mix}, so no single peak applies."


def _is_outside_torch(seen: StepCounts, device: torch.device) -> bool:
    """A Triton kernel calls no operator either, but it works on torch's tensors."""
    if seen.unfused_bytes:
        return False
    if device.type != "cuda":
        return bool(seen.other_dtypes)
    has_other_library = seen.other_dtypes or {"cupy", "jax"} & sys.modules.keys()
    return bool(has_other_library) or (
        seen.has_own_kernels and not torch.cuda.memory_allocated(device)
    )


def _dtype_outside_torch(seen: StepCounts, device: torch.device, asked: str | None) -> str | None:
    """The one that was asked for, if its result has that. On a GPU, float32 may be fp32 or TF32."""
    is_sure = asked != "fp32" or device.type != "cuda"
    return asked if is_sure and {*map(short_dtype_name, seen.other_dtypes)} == {asked} else None
