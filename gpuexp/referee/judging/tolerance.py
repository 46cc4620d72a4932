"""How much error to allow at each working precision."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import torch

from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.referee.judging.accuracy import RelError

# Summing in another order can give this many times the reference's own error.
SUMMATION_ORDER_FACTOR = 20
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
# A GPU adds fp8 products in about 14 bits, and with fast accumulation never in more.
FP8_SUMS = Precision("fp8 sums", 2.1e-4, 4e-3, 4e-3, torch.float16)
_BY_DTYPE = {precision.dtype: precision for precision in (FP64, FP32, FP16, BF16)}


def precision_of(dtype: torch.dtype) -> Precision:
    return _BY_DTYPE.get(dtype.to_real() if dtype.is_complex else dtype, FP8)


def product_precisions(
    dtypes: Mapping[str, set[torch.dtype]], input_dtypes: set[torch.dtype], device: torch.device
) -> set[Precision]:
    """Of the reference's products, given their operands' dtypes by operator."""
    flags, on_gpu, found = read_flags(), device.type == "cuda", set()
    for operator, operands in dtypes.items():
        by_cudnn = any(part in operator for part in ("convolution", "rnn"))
        is_tf32 = on_gpu and flags["cudnn_allow_tf32" if by_cudnn else "allow_tf32"]
        for dtype in operands:
            if (precision := precision_of(dtype)) is FP8 and dtype in input_dtypes:
                precision = FP8_SUMS if on_gpu else FP32  # nothing is rounded to fp8
            found.add(TF32 if dtype == torch.float32 and is_tf32 else precision)
    if on_gpu and found and any(precision_of(dtype) is FP8 for dtype in input_dtypes):
        found.add(FP8_SUMS)  # also if the reference widens its fp8 inputs first
    return found


def limits_for(precision: Precision, reference: RelError, elements: int) -> RelError:
    """The largest errors that pass, given the reference's own error."""
    norm = min(max(SUMMATION_ORDER_FACTOR * reference.norm, precision.least), precision.most)
    # The errors of a few elements do not average out.
    norm = max(norm, _MIN_FACTOR * reference.norm) * (1 + 1 / math.sqrt(elements or 1))
    return RelError(norm, max(_WORST_OVER_NORM * norm, _WORST_FACTOR * reference.worst))


def user_limits(tolerance: float, reference: RelError) -> RelError:
    return RelError(tolerance, max(_WORST_OVER_USER_TOLERANCE * tolerance, reference.worst))
