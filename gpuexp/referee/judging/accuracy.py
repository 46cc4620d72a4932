"""Compares tensors: bitwise, or by their relative error against an exact result."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch

_INTEGERS = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_PROBED = 64
Probes = list[torch.Tensor]

_CHUNK_ELEMENTS = 2**24
_TINY = 1e-300
# A fill value, such as a mask's -1e9, is at least this large, and this many times any other value.
_LEAST_FILL, _FILL_GAP, _MAX_FILLS = 100, 16, 3


def as_bits(tensor: torch.Tensor) -> torch.Tensor:
    """An integer view, in which NaN equals itself and which every torch operator supports."""
    tensor = _real(tensor)
    return tensor.view(_INTEGERS[tensor.element_size()])


def are_identical(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a.dtype == b.dtype and torch.equal(as_bits(a), as_bits(b))


def read_probes(results: Iterable[object]) -> Probes:
    """A few elements of each plain tensor, which are quick to read."""
    plain = (one for one in results if type(one) is torch.Tensor and one.layout == torch.strided)
    return [
        bits.take(torch.arange(0, bits.numel(), bits.numel() // _PROBED + 1, device=bits.device))
        for bits in map(as_bits, plain)
    ]


@dataclass(frozen=True)
class RelError:
    # The norm of the error over the norm of the exact result.
    norm: float
    # The largest error of an element, over its exact size plus that of a typical element.
    worst: float

    def is_within(self, limits: "RelError") -> bool:
        return self.norm <= limits.norm and self.worst <= limits.worst

    def at_least(self, other: "RelError") -> "RelError":
        return RelError(max(self.norm, other.norm), max(self.worst, other.worst))

    def times(self, factor: float) -> "RelError":
        return RelError(self.norm * factor, self.worst * factor)


ZERO = RelError(0.0, 0.0)


class ExactResult:
    """The most exact values of one result. Where they are inf or NaN, a candidate's must be too.

    A huge fill value would hide every other error, so it counts as one typical element.
    """

    def __init__(self, values: torch.Tensor, reference: torch.Tensor | None = None) -> None:
        self.values, self._has_non_finite, self._fill_from = values.detach(), False, math.inf
        self.norm = self._norm()
        if not math.isfinite(self.norm):
            self._has_non_finite = True
            self.norm = self._norm()
        if self.norm >= _LEAST_FILL and values.is_floating_point() and self._find_fills():
            self.norm = self._norm()
        self.reference_error = ZERO if reference is None else self.error_of(reference)

    def _norm(self) -> float:
        chunks = (self._finite(chunk.double()) for chunk in _chunks(self.values))
        return _norm_of([torch.linalg.vector_norm(chunk) for chunk in chunks])

    def _finite(self, chunk: torch.Tensor) -> torch.Tensor:
        """With zeros in the place of inf, NaN and fill values."""
        chunk = chunk.nan_to_num(0, 0, 0) if self._has_non_finite else chunk
        return chunk if self._fill_from == math.inf else chunk * (chunk.abs() < self._fill_from)

    def _find_fills(self) -> bool:
        largest = self._largest_below(math.inf)
        for _ in range(_MAX_FILLS):
            if largest < _LEAST_FILL:
                break
            if not 0 < (next_largest := self._largest_below(0.9 * largest)) < largest / _FILL_GAP:
                break
            self._fill_from, largest = 0.9 * largest, next_largest
        return self._fill_from < math.inf

    def _largest_below(self, limit: float) -> float:
        chunks = _chunks(self.values)
        sizes = ((chunk if chunk.element_size() > 1 else chunk.float()).abs() for chunk in chunks)
        return float(torch.stack([size.where(size < limit, 0).max() for size in sizes]).max())

    def is_ordinary(self, values: torch.Tensor) -> torch.Tensor:
        """Which of these exact values are neither inf, NaN nor a fill value."""
        return values.abs() < self._fill_from

    def error_of(self, result: torch.Tensor) -> RelError:
        norms, worst = [], []
        for errors, scales in self._errors_and_scales(result):
            norms.append(torch.linalg.vector_norm(errors))
            worst.append(errors.div_(scales).max())
        if not norms:
            return ZERO
        found = _norm_of(norms) / (self.norm or _TINY), float(torch.stack(worst).max())
        return RelError(*(math.inf if math.isnan(value) else value for value in found))

    def element_errors(self, result: torch.Tensor) -> torch.Tensor:
        """Each element's error as `RelError.worst` defines it, in the result's shape."""
        errors = torch.empty(_real(result).shape, dtype=torch.float32, device=result.device)
        pairs = zip(_chunks(errors), self._errors_and_scales(result), strict=True)
        for chunk, (error, scales) in pairs:
            chunk.copy_(error.div_(scales))
        errors = errors.nan_to_num_(math.inf, math.inf)
        return errors.amax(-1) if result.is_complex() else errors

    def _errors_and_scales(self, result: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
        """A typical element is the RMS of the whole result, or of its row if that is larger."""
        typical = max(self.norm / math.sqrt(self.values.numel() or 1), _TINY)
        for chunk, exact in zip(_chunks(result), _chunks(self.values), strict=True):
            exact, chunk = exact.double(), chunk if chunk.element_size() > 1 else chunk.double()
            errors = torch.sub(chunk, exact).abs_()
            if self._has_non_finite:
                errors.masked_fill_((chunk == exact) | (chunk.isnan() & exact.isnan()), 0)
            if self._fill_from < math.inf:
                is_fill = (exact.abs() >= self._fill_from) & exact.isfinite()
                errors = errors.where(~is_fill, errors * typical / exact.abs())
            exact = self._finite(exact)
            of_rows = torch.linalg.vector_norm(exact, dim=1, keepdim=True) / exact.shape[1] ** 0.5
            yield errors, exact.abs().add_(of_rows.clamp_(min=typical))


def _real(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _chunks(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Splits a tensor into matrices of whole rows, so that float64 copies take little memory."""
    if not tensor.numel():
        return []
    tensor = _real(tensor)
    width = tensor.shape[-1] if tensor.dim() else 1
    if width > _CHUNK_ELEMENTS:
        return [chunk[None] for chunk in tensor.reshape(-1).split(_CHUNK_ELEMENTS)]
    return list(tensor.reshape(-1, width).split(_CHUNK_ELEMENTS // width))


def _norm_of(norms: list[torch.Tensor]) -> float:
    return float(torch.linalg.vector_norm(torch.stack(norms))) if norms else 0.0


def projection(result: torch.Tensor, exact: torch.Tensor, before: torch.Tensor) -> float:
    """The share of the change from `before` to `exact` that the result has made."""
    made = whole = 0.0
    for own, right, start in zip(*map(_chunks, (result, exact, before)), strict=True):
        own, right = ((one.double() - start).nan_to_num_(0, 0, 0) for one in (own, right))
        made, whole = made + float((own * right).sum()), whole + float(right.square().sum())
    return made / whole if whole else 1.0


def fingerprint(tensors: Iterable[torch.Tensor]) -> tuple[float, ...]:
    """Equal for equal tensors, and nearly always different otherwise."""
    tensors = list(tensors)
    sums = [sum(int(chunk.sum()) for chunk in _chunks(as_bits(tensor))) for tensor in tensors]
    return *sums, *(value for probe in read_probes(tensors) for value in probe.tolist())


def count_not_finite(tensor: torch.Tensor) -> int:
    if not tensor.is_floating_point() or not tensor.numel():
        return 0
    tensor = tensor.detach() if tensor.element_size() > 1 else tensor.detach().float()
    if all(math.isfinite(float(end)) for end in torch.aminmax(tensor)):
        return 0
    return sum(int((~chunk.isfinite()).sum()) for chunk in _chunks(tensor))
