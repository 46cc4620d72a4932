"""Describes where a wrong result's errors are, and guesses their cause."""

import math
from collections.abc import Callable

import torch

from gpuexp.referee.judging.accuracy import ExactResult
from gpuexp.referee.judging.tolerance import BF16, FP8, FP16, FP32, Precision

# Errors in more than this share of the elements are described as "everywhere".
_EVERYWHERE_SHARE = 0.5
# A lower precision affects every element, so it makes at least this share of them wrong.
_SHARE_IF_ROUNDED = 0.05
# An error is typical of a precision if it is within this factor of that precision's error.
_SIMILAR_FACTOR = 2.8
# A scale or an offset explains an error if at most this share of it remains.
_MAX_RESIDUAL = 0.1
_SAMPLE_ELEMENTS = 2**20
# Fewer elements would fit some pattern or precision by chance.
_MIN_ELEMENTS = 8
_AXES = {1: ("element",), 2: ("row", "column")}
_TF32_ADVICE = 'Pass input_precision="ieee" to tl.dot, or allow it to both sides with dtype=tf32.'


def error_locations(is_wrong: torch.Tensor) -> str:
    total = is_wrong.numel()
    count = sum(int(piece.sum()) for piece in is_wrong.flatten().split(2**26))
    if total == 1 or not count:
        return ""
    places = [text for dim in range(is_wrong.dim()) if (text := _along(is_wrong, dim))]
    if count < total and is_wrong.flatten()[-count:].all() and len(places) != 1:
        places = [f"the last {count:,} elements"]
    extent = f"{count:,} of {total:,} elements"
    if not places:
        spread = "everywhere" if count > _EVERYWHERE_SHARE * total else "scattered"
        return f"The errors are {spread}: {extent}."
    tile = ", as from a wrong mask on the last tile" if any("last" in p for p in places) else ""
    return f"The errors lie in {' and '.join(places)}{tile}: {extent}."


def _along(is_wrong: torch.Tensor, dim: int) -> str | None:
    """Describes the part of this dimension that holds all errors. None if there is no such part."""
    others = [other for other in range(is_wrong.dim()) if other != dim]
    hit = (is_wrong.any(others) if others else is_wrong).nonzero().flatten()
    size, first, last = is_wrong.shape[dim], int(hit[0]), int(hit[-1])
    axis = _AXES[is_wrong.dim()][dim] if is_wrong.dim() in _AXES else "position"
    of = "" if is_wrong.dim() in _AXES else f" of dimension {dim}"
    if len(hit) == size:
        return None
    if len(hit) == 1:
        return f"the last {axis}{of} ({first})" if last == size - 1 else f"{axis} {first}{of}"
    if len(hit) == last - first + 1:
        if last == size - 1 and len(hit) <= size / 2:
            return f"the last {len(hit)} {axis}s{of} ({first} to {last})"
        return f"{axis}s {first} to {last}{of}"
    steps = hit.diff()
    if len(hit) > 3 and steps.min() == steps.max():
        return f"one {axis} in {int(steps[0])}{of}, from {first} on"
    return None


def worst_element(errors: torch.Tensor, got: torch.Tensor, exact: torch.Tensor) -> str:
    index = tuple(int(i) for i in torch.unravel_index(errors.argmax(), errors.shape))
    own, right = (f"{one[index].item():.7g}" for one in (got, exact))
    return f"{f'At {list(index)} it' if index else 'It'} is {own}, and should be {right}."


def likely_cause(
    got: torch.Tensor,
    exact: ExactResult,
    is_wrong: torch.Tensor,
    precision: Precision,
    has_products: bool,
    error_from_rounded_inputs: Callable[[Precision], float],
    errors_persist: Callable[[], bool],
) -> str:
    step = max(1, got.numel() // _SAMPLE_ELEMENTS) | 1
    is_wrong = is_wrong.flatten()[::step]
    if got.is_complex() or not is_wrong.any():
        return ""
    own, right = (one.flatten()[::step].double() for one in (got, exact.values))
    if not own[is_wrong].any():
        return "The wrong elements are all zero."
    if not own[is_wrong].isfinite().all():
        return "It holds inf or NaN: a value overflowed, or was never written."
    own, right = own[exact.is_ordinary(right)], right[exact.is_ordinary(right)]
    if len(own) > 1 and own.min() == own.max():
        return f"Every element is {float(own[0]):.7g}."
    if len(own) < _MIN_ELEMENTS or not right.any() or is_wrong.double().mean() < _SHARE_IF_ROUNDED:
        return ""
    if pattern := _pattern(own, right, has_products):
        return pattern
    hint = _lower_precision(own, right, precision, has_products, error_from_rounded_inputs)
    if hint and errors_persist():
        return "The same errors recur on slightly different inputs, so look at the formula."
    return hint


def _pattern(own: torch.Tensor, right: torch.Tensor, has_products: bool) -> str | None:
    errors, factor = own - right, float(own @ right / (right @ right))
    if abs(factor) > 1e-6 and (own - factor * right).norm() < _MAX_RESIDUAL * errors.norm():
        cut = f" Truncating operands to TF32 does that. {_TF32_ADVICE}"
        return f"It is {factor:.6g} times the right result." + (
            cut if has_products and 3e-4 < 1 - factor < 9e-4 else ""
        )
    if (errors - errors.mean()).norm() < _MAX_RESIDUAL * errors.norm():
        return f"It is off by {float(errors.mean()):.3g} throughout."
    return None


def _lower_precision(
    own: torch.Tensor,
    right: torch.Tensor,
    working: Precision,
    has_products: bool,
    error_from_rounded_inputs: Callable[[Precision], float],
) -> str:
    error = float((own - right).norm() / right.norm())
    lower = {p.name: p for p in (FP32, FP16, BF16, FP8) if p.rounding > 2 * working.rounding}
    for name, precision in reversed(lower.items()):
        fits = [torch.equal(one.to(precision.dtype).double(), one) for one in (own, right)]
        if fits == [True, False] and error < min(100 * precision.rounding, 0.1):
            return f"Its values all fit into {name}, so it seems to compute in {name}."
    if working.rounding < FP16.rounding:  # above 16 bits, such an error is more likely a bug
        del lower[FP8.name]
    # Rounded inputs may give a smaller or larger error than a rounded result, so try both.
    alike = [
        name
        for name, precision in lower.items()
        if any(
            abs(math.log((expected or math.inf) / error)) < math.log(_SIMILAR_FACTOR)
            for expected in (error_from_rounded_inputs(precision), precision.rounding)
        )
    ]
    if not alike:
        return ""
    names = " or ".join(alike)
    if FP16.name in alike and has_products:
        return f"That is the size of error that TF32 or {names} causes. {_TF32_ADVICE}"
    return f"That is the size of error that {names} causes."
