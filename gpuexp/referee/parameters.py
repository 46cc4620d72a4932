"""Matches a candidate's parameters and buffers to the reference's."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.referee.inputs import is_plain_float
from gpuexp.referee.loading.problems import Function, Implementation

# Parameters and buffers, by the names that the reference gives them.
State = dict[str, torch.Tensor]


def module_of(function: Function) -> torch.nn.Module | None:
    function = function.func if isinstance(function, partial) else function
    function = getattr(function, "_orig_mod", function)  # what torch.compile wraps
    return function if isinstance(function, torch.nn.Module) else None


def state_of(function: Function) -> State:
    module = module_of(function)
    if module is None:
        return {}
    return dict(module.named_parameters()) | dict(module.named_buffers())


def matched_state(reference: State, candidate: Function) -> State:
    """The candidate's tensors, matched by name, then by value, then by shape in order."""
    unmatched, matched = state_of(candidate), State()
    for rule in ("name", "values", "shape"):
        for name, tensor in ((n, t) for n, t in reference.items() if n not in matched):
            alike = (k for k, own in unmatched.items() if _matches(rule, tensor, own, k == name))
            if (key := next(alike, None)) is None:
                continue
            if not _is_rearranged(tensor, own := unmatched.pop(key)):
                matched[name] = own
    return matched


def differing_state(reference: Implementation, candidate: Implementation) -> list[str]:
    """The names of the tensors in which the two start from different values."""
    ours, theirs = (one.state | one.initial_state for one in (reference, candidate))
    return [name for name, own in theirs.items() if not torch.equal(own, ours[name].to(own))]


@torch.no_grad()
def assign_state(values: State, *implementations: Implementation) -> None:
    for impl in implementations:
        for state in (impl.state, impl.initial_state):
            for name in values.keys() & state.keys():
                state[name].copy_(values[name])


def _matches(rule: str, tensor: torch.Tensor, own: torch.Tensor, has_same_name: bool) -> bool:
    if own.shape != tensor.shape:
        return False
    if rule == "name":
        return has_same_name
    is_same_kind = isinstance(own, torch.nn.Parameter) == isinstance(tensor, torch.nn.Parameter)
    return is_same_kind and (rule == "shape" or torch.equal(own.to(tensor), tensor))


def _is_rearranged(tensor: torch.Tensor, own: torch.Tensor) -> bool:
    """Whether the candidate already holds these values in another order, such as transposed."""
    if own is tensor or torch.equal(own.to(tensor), tensor):
        return False
    sums = (float(one.detach().double().abs().sum()) for one in (tensor, own))
    return math.isclose(*sums, rel_tol=1e-12)


def constant_state(reference: Implementation, candidate: Implementation) -> list[str]:
    """The tensors that hold a single value, as a new norm's do, which a kernel could ignore.

    Empty if the candidate holds other tensors or values, since it may have derived those from them.
    """
    module, known = module_of(candidate.function), set(map(id, candidate.state.values()))
    held = tensors_in([list(vars(inner).values()) for inner in module.modules()] if module else [])
    is_derived = {*map(id, held), *map(id, state_of(candidate.function).values())} - known
    if is_derived or differing_state(reference, candidate):
        return []
    return [
        name
        for name, tensor in (reference.state | reference.initial_state).items()
        if name in candidate.state and is_plain_float(tensor) and tensor.numel()
        # A buffer that is a mask or a single number is a constant of the formula.
        if isinstance(reference.state[name], torch.nn.Parameter) or _is_statistic(tensor)
        if tensor.min() == tensor.max()
    ]


def _is_statistic(buffer: torch.Tensor) -> bool:
    return buffer.dim() == 1 and len(buffer) > 1 and float(buffer[0]) in (0, 1)


@contextmanager
def randomized(names: list[str], *implementations: Implementation) -> Iterator[None]:
    """Adds the same noise to these tensors in every implementation, and restores them later."""
    first = implementations[0].state | implementations[0].initial_state
    before = {name: first[name].detach().clone() for name in names}
    assign_state({k: v + torch.rand_like(v) - 0.5 for k, v in before.items()}, *implementations)
    try:
        yield
    finally:
        assign_state(before, *implementations)
