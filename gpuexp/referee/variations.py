"""Inputs of other signs and sizes than a problem's own, on which a kernel must be right too."""

import math
from dataclasses import dataclass

import torch

# Its square fits into fp16, and its exponential does not fit into fp32.
_LARGE, _FAIRLY_LARGE = 192.0, 12.0
_SMALL_FACTOR, _SMALL_FACTOR_IN_FP16 = 2**-10, 2**-6
# Uniform values from 0 to 1 then spread as normal ones do.
_SPREAD_IF_CENTRED = 4.0
_VALUES_FOR_MEAN = 2**16


@dataclass(frozen=True)
class Variation:
    """Zeros stay zeros and equal values stay equal, as triangular and symmetric matrices need."""

    # "given", "signed" or "negative".
    sign: str = "given"
    # Scales the largest value up to about this.
    peak: float | None = None
    shrinks: bool = False

    def __call__(self, block: torch.Tensor) -> torch.Tensor:
        if block.numel() < 2:  # a setting, such as a scale
            return block
        low, high = map(float, torch.aminmax(block))
        if not math.isfinite(high - low):  # a mask
            return block
        centre, factor = 0.0, 1.0
        if self.sign == "signed" and low < high and not low < 0 < high:
            step = max(1, block.numel() // _VALUES_FOR_MEAN) | 1
            centre, factor = float(block[::step].float().mean()), _SPREAD_IF_CENTRED
        if self.peak and (largest := max(high - centre, centre - low)):
            factor = max(2.0, 2.0 ** math.floor(math.log2(self.peak / largest)))
        if self.shrinks:
            factor *= _SMALL_FACTOR_IN_FP16 if block.dtype == torch.float16 else _SMALL_FACTOR
        if self.sign == "negative":
            return block.abs().mul_(-factor)
        if not centre:
            return block * factor
        varied = torch.add(block.new_tensor(-centre * factor), block, alpha=factor)
        return varied.masked_fill_(block == 0, 0) if 0 in (low, high) else varied


def variations_for(domain: str) -> dict[str, list[Variation]]:
    """By a trial's name, those to try until the reference stays finite on one."""
    signs = ["signed", "given"] if domain in ("any", "same_size") else ["given"]
    found: dict[str, list[Variation]] = {}
    if "signed" in signs:
        found |= {"signed": [Variation("signed")], "negative": [Variation("negative")]}
    if domain in ("any", "same_sign"):
        found["larger"] = [Variation(s, peak) for s in signs for peak in (_LARGE, _FAIRLY_LARGE)]
        found["smaller"] = [Variation(sign, shrinks=True) for sign in signs]
    return found
