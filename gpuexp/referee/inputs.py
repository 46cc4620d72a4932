"""Makes a problem's inputs, varies their sign and size, and copies them to fixed addresses."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from operator import is_not
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.hardware.cuda.global_state import seed_generators
from gpuexp.hardware.cuda.kernels import copy_streaming, read_into_l2
from gpuexp.hardware.cuda.private_torch import flatten_tree, storage_id
from gpuexp.referee.judging.accuracy import are_identical
from gpuexp.referee.loading.problems import Problem
from gpuexp.referee.loading.source import blamed_on

# Peaks for larger inputs. The first one's square fits fp16, and its exponential overflows fp32.
_LARGE, _FAIRLY_LARGE = 192.0, 12.0
_SMALL_FACTOR, _SMALL_FACTOR_IN_FP16 = 2**-10, 2**-6
# It gives uniform values from 0 to 1 about the spread of normal ones.
_SPREAD_IF_CENTRED = 4.0
_VALUES_FOR_MEAN = 2**16
# Larger inputs get no warm-up call before a timed one, so L2's state is not worth keeping.
MAX_WARMUP_BYTES = 2**29
# A mask's fill value is at least this large, as BERT's -10,000 is.
_LEAST_MASK_FILL = 9000
# Uneven inputs: about this many values of each reduction stay, and the others shrink by the factor.
_KEPT_PER_RESULT, _UNEVEN_FACTOR, _LEAST_REDUCTION = 32, 2**-12, 128
# Sloped inputs: the factors for the first value and for the last.
_SLOPE = 0.25, 2.0


@dataclass(frozen=True)
class _View:
    """A tensor's layout within a storage."""

    storage: int
    size: tuple[int, ...]
    stride: tuple[int, ...]
    offset: int
    requires_grad: bool


@dataclass(frozen=True)
class Draw:
    """The inputs drawn from one seed, as whole storages so that strides and aliasing are kept."""

    seed: int
    storages: list[torch.Tensor]
    # The flattened arguments: a _View for each plain tensor, and anything else unchanged.
    leaves: list[Any]
    unflatten: Callable[[list[Any]], Sequence[Any]]

    def changed(self, change: Callable[[torch.Tensor], torch.Tensor]) -> "Draw":
        """A copy with `change` applied to each floating-point storage."""
        storages = [change(one) if is_plain_float(one) else one for one in self.storages]
        return replace(self, storages=storages)

    def tensors(self) -> dict[int, torch.Tensor]:
        """The input tensors, by their index among the flattened arguments."""
        return {
            index: self.storages[view.storage].as_strided(view.size, view.stride, view.offset)
            for index, view in enumerate(self.leaves)
            if isinstance(view, _View)
        }

    def arguments(self, with_gradients: bool) -> tuple[Sequence[Any], dict[int, torch.Tensor]]:
        """The call's arguments, and the inputs whose gradients are wanted.

        Those are the ones with requires_grad, or all floating-point inputs if none has it.
        """
        tensors, wanted = self.tensors(), dict[int, torch.Tensor]()
        if with_gradients:
            real = [index for index, tensor in tensors.items() if is_plain_float(tensor)]
            marked = [index for index in real if self.leaves[index].requires_grad]
            wanted = {index: tensors[index].detach().requires_grad_() for index in marked or real}
        tensors |= wanted
        return self.unflatten([tensors.get(i, leaf) for i, leaf in enumerate(self.leaves)]), wanted


# Gives the inputs of a trial, or None if it has nothing to change in them.
Variation = Callable[[Draw], Draw | None]


def is_plain_float(tensor: torch.Tensor) -> bool:
    """Excludes 8-bit floats, for which torch has no arithmetic."""
    return tensor.is_floating_point() and tensor.element_size() > 1


class Inputs:
    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._device = problem, device
        self._storages: list[torch.Tensor] = []
        on_gpu = device.type == "cuda"
        self._l2_bytes = torch.cuda.get_device_properties(device).L2_cache_size if on_gpu else 0
        # Whether make_inputs ignores the seed. If so, each draw is scaled by a random factor.
        self.are_fixed = False

    def detect_fixed_values(self, draw: Draw) -> None:
        others = self.draw(draw.seed + 1).storages
        self.are_fixed = len(others) == len(draw.storages) and all(
            are_identical(*pair) for pair in zip(others, draw.storages, strict=True)
        )

    def draw(self, seed: int) -> Draw:
        seed_generators(seed, self._device)
        reference = self._problem.reference
        with blamed_on(reference.label, "to make its inputs", reference.path):
            made = self._problem.make_inputs()
        if not isinstance(made, torch.Tensor | tuple | list):
            raise UserCodeError(
                f"{reference.label}: the inputs were returned as {type(made).__name__}. Return a "
                "tuple or a list, in the order of the reference's parameters."
            )
        draw = _as_draw(seed, [made] if isinstance(made, torch.Tensor) else list(made))
        if not self.are_fixed:
            return draw
        factor = 0.5 + torch.rand((), generator=torch.Generator().manual_seed(seed)).item() / 2
        return draw.changed(lambda storage: storage * factor)

    def place(self, draw: Draw, other_bytes: int = 0) -> Draw:
        """Copies the inputs to the addresses that every call uses. A call may write to the copy.

        It leaves L2 as a loop of calls would. `other_bytes` is what else a call reads and writes.
        """
        if list(map(_allocation, draw.storages)) != list(map(_allocation, self._storages)):
            self._storages = []  # free the old ones first, so that their memory is reused
            self._storages = [torch.empty_like(storage) for storage in draw.storages]
        size_bytes = sum(own.nbytes for own in self._storages)
        fits_in_l2 = size_bytes + other_bytes <= self._l2_bytes / 2  # each half holds it all
        for own, storage in zip(self._storages, draw.storages, strict=True):
            on_gpu = own.is_cuda and own.device == self._device and not storage.is_conj()
            if on_gpu and not fits_in_l2 and size_bytes <= MAX_WARMUP_BYTES:
                copy_streaming(own, storage)
            else:
                own.copy_(storage)
            if on_gpu and fits_in_l2:
                read_into_l2(own)
        return replace(draw, storages=self._storages)


def _allocation(storage: torch.Tensor) -> tuple[object, ...]:
    return storage.shape, storage.dtype, storage.device


def _as_draw(seed: int, inputs: list[Any]) -> Draw:
    leaves, unflatten = flatten_tree(inputs)
    numbers: dict[tuple[int, torch.dtype], int] = {}
    storages: list[torch.Tensor] = []
    for index, leaf in enumerate(leaves):
        if not _is_plain(leaf):
            continue
        number = numbers.setdefault((storage_id(leaf), leaf.dtype), len(storages))
        if number == len(storages):
            length = leaf.untyped_storage().nbytes() // leaf.element_size()
            storages.append(leaf.detach().as_strided((length,), (1,), 0))
        layout = tuple(leaf.shape), leaf.stride(), int(leaf.storage_offset())
        leaves[index] = _View(number, *layout, leaf.requires_grad)
    return Draw(seed, storages, leaves, unflatten)


def _is_plain(leaf: object) -> bool:
    if not isinstance(leaf, torch.Tensor) or type(leaf) not in (torch.Tensor, torch.nn.Parameter):
        return False
    return leaf.layout == torch.strided and not (leaf.is_nested or leaf.is_quantized)


def _varied(sign: str, peak: float | None, shrinks: bool, storage: torch.Tensor) -> torch.Tensor:
    """Changes inputs' sign or size. It keeps zeros and equal values, and so a matrix's form.

    `sign` is "given", "signed" or "negative". The largest value is scaled up to about `peak`.
    """
    if storage.numel() < 2:  # a scalar argument, such as a scale
        return storage
    low, high = map(float, torch.aminmax(storage))
    if _is_mask(storage, low, high):
        return storage
    centre, factor = 0.0, 1.0
    if sign == "signed" and low < high and not low < 0 < high:
        step = max(1, storage.numel() // _VALUES_FOR_MEAN) | 1
        centre, factor = float(storage[::step].float().mean()), _SPREAD_IF_CENTRED
    if peak and (largest := max(high - centre, centre - low)):
        factor = max(2.0, 2.0 ** math.floor(math.log2(peak / largest)))
    if shrinks:
        factor *= _SMALL_FACTOR_IN_FP16 if storage.dtype == torch.float16 else _SMALL_FACTOR
    if sign == "negative":
        return storage.abs().mul_(-factor)
    if not centre:
        return storage * factor
    varied = torch.add(storage.new_tensor(-centre * factor), storage, alpha=factor)
    return varied.masked_fill_(storage == 0, 0) if 0 in (low, high) else varied


def _is_mask(storage: torch.Tensor, low: float, high: float) -> bool:
    """Whether it holds inf, or many of one huge value such as finfo.min."""
    extreme = low if -low > high else high
    is_filled = abs(extreme) >= _LEAST_MASK_FILL and int((storage == extreme).count_nonzero()) > 1
    return is_filled or not math.isfinite(high - low)


def _uneven(storage: torch.Tensor, length: float, generator: torch.Generator) -> torch.Tensor:
    """Lets a few values decide each reduction, so that no part of the data stands for the whole."""
    kept = max(_KEPT_PER_RESULT / length, _UNEVEN_FACTOR)
    factors = torch.empty_like(storage).bernoulli_(kept, generator=generator)
    return factors.clamp_(min=_UNEVEN_FACTOR).mul_(storage)


def _sloped(storage: torch.Tensor, *_: object) -> torch.Tensor:
    """Makes later rows larger. In 16 bits, a mean over some rows is otherwise within rounding."""
    if storage.element_size() > 2:
        return storage
    return torch.linspace(*_SLOPE, len(storage), device=storage.device).to(storage) * storage


def _with_reduced(
    change: Callable[..., torch.Tensor], result_elements: int, draw: Draw
) -> Draw | None:
    """Changes each input that is reduced, given the reduction's length. None if there is none.

    Masks, sorted values and symmetric matrices keep their form.
    """
    views = [tensor for tensor in draw.tensors().values() if is_plain_float(tensor)]
    ordered = {storage_id(tensor) for tensor in views if _is_sorted_or_symmetric(tensor)}
    generator_on = cache(lambda device: torch.Generator(device).manual_seed(draw.seed))

    def changed_if_reduced(storage: torch.Tensor) -> torch.Tensor:
        length = storage.numel() / max(1, result_elements)
        if length < _LEAST_REDUCTION or storage_id(storage) in ordered:
            return storage
        is_mask = _is_mask(storage, *map(float, torch.aminmax(storage)))
        return storage if is_mask else change(storage, length, generator_on(storage.device))

    changed = draw.changed(changed_if_reduced)
    return changed if any(map(is_not, changed.storages, draw.storages)) else None


def _is_sorted_or_symmetric(tensor: torch.Tensor) -> bool:
    if tensor.dim() > 1 and tensor.shape[-1] == tensor.shape[-2] and tensor.equal(tensor.mT):
        return True
    start = torch.atleast_1d(tensor)[..., :64]
    return start.shape[-1] > 8 and bool((start.diff() >= 0).all() or (start.diff() <= 0).all())


def variations_for(domain: str, result_elements: int) -> dict[str, list[Variation]]:
    """The variations of each kind of trial. The first on which the reference is finite is used."""

    def varied(sign: str, peak: float | None = None, shrinks: bool = False) -> Variation:
        return lambda draw: draw.changed(partial(_varied, sign, peak, shrinks))

    signs = ["signed", "given"] if domain in ("any", "same_size") else ["given"]
    found: dict[str, list[Variation]] = {}
    if "signed" in signs:
        found |= {"signed": [varied("signed")], "negative": [varied("negative")]}
    if domain in ("any", "same_sign"):
        found["larger"] = [varied(s, peak) for s in signs for peak in (_LARGE, _FAIRLY_LARGE)]
        found["smaller"] = [varied(sign, shrinks=True) for sign in signs]
        found["uneven"] = [partial(_with_reduced, _uneven, result_elements)]
        found["sloped"] = [partial(_with_reduced, _sloped, result_elements)]
    return found
