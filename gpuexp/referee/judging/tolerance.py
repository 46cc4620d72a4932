"""How much error to allow at each working precision."""

import math
from dataclasses import dataclass

import torch

from gpuexp.referee.judging.accuracy import RelError

# Summing in another order can give this many times the reference's own error.
_SUMMATION_ORDER_FACTOR = 20
# However inexact the reference is, a candidate may have this many times its error.
_MIN_FACTOR = 2.5
# The worst element's error is larger than the norm's, and varies more between kernels.
_WORST_OVER_NORM, _WORST_FACTOR = 5, 5
# A user's tolerance may be only just above the error, so the worst element gets more room.
_WORST_OVER_USER_TOLERANCE = 8


@dataclass(frozen=True)
class Precision:
    name: str
    # The relative error, in the norm, of rounding values to it once.
    rounding: float
    # The tolerance lies between these, unless the reference itself is less exact. The upper one is
    # below the rounding of the next lower precision.
    least: float
    most: float
    dtype: torch.dtype


FP64 = Precision("fp64", 4.7e-17, 1e-12, 1e-9, torch.float64)
FP32 = Precision("fp32", 2.5e-8, 2e-5, 1e-4, torch.float32)
# Triton truncates its operands where cuBLAS rounds them, which gives an error of 8e-4.
TF32 = Precision("TF32", 2.1e-4, 1.2e-3, 1.2e-3, torch.float16)
FP16 = Precision("fp16", 2.1e-4, 7e-4, 8e-4, torch.float16)
BF16 = Precision("bf16", 1.7e-3, 5.5e-3, 8e-3, torch.bfloat16)
FP8 = Precision("fp8", 2.7e-2, 6e-2, 6e-2, torch.float8_e4m3fn)
_BY_DTYPE = {precision.dtype: precision for precision in (FP64, FP32, FP16, BF16)}


def precision_of(dtype: torch.dtype) -> Precision:
    return _BY_DTYPE.get(dtype.to_real() if dtype.is_complex else dtype, FP8)


def working_precision(
    dtype: torch.dtype, product_dtypes: set[torch.dtype], allows_tf32: bool
) -> Precision:
    """The lowest precision among the result's dtype and the reference's matrix products."""
    of_products = [_BY_DTYPE[one] for one in product_dtypes if one in _BY_DTYPE]
    of_products = [TF32 if one is FP32 and allows_tf32 else one for one in of_products]
    return max(precision_of(dtype), *of_products, FP64, key=lambda precision: precision.least)


def limits_for(precision: Precision, reference: RelError, elements: int) -> RelError:
    """The largest errors that pass, given the reference's own error."""
    norm = min(max(_SUMMATION_ORDER_FACTOR * reference.norm, precision.least), precision.most)
    # The errors of a few elements do not average out.
    norm = max(norm, _MIN_FACTOR * reference.norm) * (1 + 1 / math.sqrt(elements or 1))
    return RelError(norm, max(_WORST_OVER_NORM * norm, _WORST_FACTOR * reference.worst))


def user_limits(tolerance: float, reference: RelError) -> RelError:
    return RelError(tolerance, max(_WORST_OVER_USER_TOLERANCE * tolerance, reference.worst))
