"""How much error a working precision explains."""

import math
from dataclasses import dataclass

import torch

from gpuexp.referee.judging.distance import Distance

# Another order of summation can cost this many times the reference's own error.
_OTHER_ORDER = 20
# However inexact the reference is, a candidate may be this many times as far from the truth.
_LEAST_FACTOR = 2.5
# The worst of many elements lies further out than the norm, and varies more between kernels.
_WORST_OVER_NORM, _WORST_FACTOR = 5, 5
# A tolerance of the user's may be only just above the error, so its worst element gets more room.
_WORST_OVER_OWN_TOLERANCE = 8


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
# Triton cuts its operands off where cuBLAS rounds them, which gives 8e-4.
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
    """The lowest among a result's dtype and those of the reference's products."""
    of_products = [_BY_DTYPE[one] for one in product_dtypes if one in _BY_DTYPE]
    of_products = [TF32 if one is FP32 and allows_tf32 else one for one in of_products]
    return max(precision_of(dtype), *of_products, FP64, key=lambda precision: precision.least)


def limits_for(precision: Precision, own: Distance, elements: int) -> Distance:
    """`own` is the reference's distance from the truth."""
    norm = min(max(_OTHER_ORDER * own.norm, precision.least), precision.most)
    # The errors of a few elements do not average out.
    norm = max(norm, _LEAST_FACTOR * own.norm) * (1 + 1 / math.sqrt(elements or 1))
    return Distance(norm, max(_WORST_OVER_NORM * norm, _WORST_FACTOR * own.worst))


def own_limits(tolerance: float, own: Distance) -> Distance:
    return Distance(tolerance, max(_WORST_OVER_OWN_TOLERANCE * tolerance, own.worst))
