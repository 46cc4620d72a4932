"""How far a result lies from the truth: in a norm, and at its worst element."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch

_PIECE_ELEMENTS = 2**24
_TINY = 1e-300


@dataclass(frozen=True)
class Distance:
    # The norm of the error over the norm of the truth.
    norm: float
    # The most that an element is off, over its own size plus that of a typical element.
    worst: float

    def is_within(self, limits: "Distance") -> bool:
        return self.norm <= limits.norm and self.worst <= limits.worst

    def at_least(self, other: "Distance") -> "Distance":
        return Distance(max(self.norm, other.norm), max(self.worst, other.worst))

    def times(self, factor: float) -> "Distance":
        return Distance(self.norm * factor, self.worst * factor)


ZERO = Distance(0.0, 0.0)


class Yardstick:
    """The true values of one result. Where they are inf or NaN, a result must be the same."""

    def __init__(self, truth: torch.Tensor) -> None:
        self.truth, self._has_gaps = truth.detach(), False
        self.norm = self._norm()
        if not math.isfinite(self.norm):
            self._has_gaps = True
            self.norm = self._norm()

    def _norm(self) -> float:
        pieces = (self._finite(piece.double()) for piece in _pieces(self.truth))
        return _norm_of([torch.linalg.vector_norm(piece) for piece in pieces])

    def _finite(self, piece: torch.Tensor) -> torch.Tensor:
        return piece.nan_to_num(0, 0, 0) if self._has_gaps else piece

    def distance(self, result: torch.Tensor) -> Distance:
        norms, worst = [], []
        for errors, scales in self._errors_and_scales(result):
            norms.append(torch.linalg.vector_norm(errors))
            worst.append(errors.div_(scales).max())
        if not norms:
            return ZERO
        found = _norm_of(norms) / (self.norm or _TINY), float(torch.stack(worst).max())
        return Distance(*(math.inf if math.isnan(value) else value for value in found))

    def element_errors(self, result: torch.Tensor) -> torch.Tensor:
        """Each as `Distance.worst` measures it, in the result's shape."""
        errors = torch.empty(_real(result).shape, dtype=torch.float32, device=result.device)
        pairs = zip(_pieces(errors), self._errors_and_scales(result), strict=True)
        for piece, (error, scales) in pairs:
            piece.copy_(error.div_(scales))
        errors = errors.nan_to_num_(math.inf, math.inf)
        return errors.amax(-1) if result.is_complex() else errors

    def _errors_and_scales(self, result: torch.Tensor) -> Iterator[tuple[torch.Tensor, ...]]:
        """A typical element is one of the whole result, or of its own row if that is larger."""
        typical = max(self.norm / math.sqrt(self.truth.numel() or 1), _TINY)
        for piece, truth in zip(_pieces(result), _pieces(self.truth), strict=True):
            truth, piece = truth.double(), piece if piece.element_size() > 1 else piece.double()
            errors = torch.sub(piece, truth).abs_()
            if self._has_gaps:
                errors.masked_fill_((piece == truth) | (piece.isnan() & truth.isnan()), 0)
            truth = self._finite(truth)
            of_rows = torch.linalg.vector_norm(truth, dim=1, keepdim=True) / truth.shape[1] ** 0.5
            yield errors, truth.abs().add_(of_rows.clamp_(min=typical))


def _real(tensor: torch.Tensor) -> torch.Tensor:
    tensor = tensor.detach()
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def _pieces(tensor: torch.Tensor) -> list[torch.Tensor]:
    """Matrices of whole rows, small enough that float64 copies of them cost little memory."""
    if not tensor.numel():
        return []
    tensor = _real(tensor)
    width = tensor.shape[-1] if tensor.dim() else 1
    if width > _PIECE_ELEMENTS:
        return [piece[None] for piece in tensor.reshape(-1).split(_PIECE_ELEMENTS)]
    return list(tensor.reshape(-1, width).split(_PIECE_ELEMENTS // width))


def _norm_of(norms: list[torch.Tensor]) -> float:
    return float(torch.linalg.vector_norm(torch.stack(norms))) if norms else 0.0


def count_not_finite(tensor: torch.Tensor) -> int:
    if not tensor.is_floating_point() or not tensor.numel():
        return 0
    tensor = tensor.detach() if tensor.element_size() > 1 else tensor.detach().float()
    if all(math.isfinite(float(end)) for end in torch.aminmax(tensor)):
        return 0
    return sum(int((~piece.isfinite()).sum()) for piece in _pieces(tensor))
