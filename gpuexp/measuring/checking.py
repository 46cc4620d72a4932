"""Judges what a step's check returned."""

import math

import numpy
import torch

from gpuexp.errors import WrongResultError
from gpuexp.workloads.base import Arithmetic

# The largest relative error that rounding in each dtype plausibly gives.
_TOLERANCES = {"fp64": 1e-9, "fp32": 1e-4, "tf32": 1e-2, "fp16": 1e-2, "bf16": 5e-2}
# Rounding to 8 bits costs a product 4 to 7%, and to 4 bits about 15%.
_NARROW_TOLERANCE, _UNKNOWN_TOLERANCE = 0.3, 0.1
_NARROW_DTYPES = ("fp8", "fp4", "int8", "int4", "float8", "float4", "uint8")


def relative_error(returned: object) -> float | None:
    """None for a check that passed without giving a number, as an assert or allclose does."""
    if isinstance(returned, torch.Tensor | numpy.ndarray | numpy.generic):
        if math.prod(returned.shape) != 1:
            raise TypeError(
                f"The step's check returned {math.prod(returned.shape)} values. It must return "
                "one: the relative error, such as (result - expected).norm() / expected.norm()."
            )
        returned = returned.item()
    if returned is False:
        raise WrongResultError("The step's check returned False.")
    if returned is None or returned is True:
        return None
    error = abs(float(returned))  # type: ignore[arg-type]
    if not math.isfinite(error):
        raise WrongResultError(f"The step's check gave a relative error of {error}.")
    return error


def default_tolerance(asked: str | None, arithmetic: Arithmetic) -> float:
    """That of the narrowest among the dtype that was asked for and those that ran."""
    ran = [arithmetic.dtype] if asked and arithmetic.dtype else [*arithmetic.float_dtypes]
    names = [name for name in (asked, arithmetic.dtype, *ran) if name]
    if any(name.startswith(_NARROW_DTYPES) for name in names):
        return _NARROW_TOLERANCE
    each = (_TOLERANCES.get(name, _UNKNOWN_TOLERANCE) for name in names)
    return max(each, default=_UNKNOWN_TOLERANCE)


def require_within(error: float, tolerance: float, is_default: bool) -> None:
    if error <= tolerance:
        return
    limit = (
        f"and rounding in its dtype explains no more than {tolerance:g}. Either it computes in a "
        "lower precision, or a part of its result is wrong. If you expect that, set "
        "workload.tolerance= or gpuexp.Step(run, tolerance=...)"
        if is_default
        else f"above its tolerance of {tolerance:g}"
    )
    raise WrongResultError(f"The step's check gave a relative error of {error:.3g}, {limit}.")
