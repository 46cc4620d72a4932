"""Matches a candidate's parameters and buffers to the reference's, and copies their values."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.referee.loading.problems import Function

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


@torch.no_grad()
def share_state(reference: State, candidate: Function) -> State:
    """Matches by name, then by value, then by shape in order. Returns the candidate's tensors."""
    unmatched, matched = state_of(candidate), State()
    for rule in ("name", "values", "shape"):
        for name, tensor in ((n, t) for n, t in reference.items() if n not in matched):
            alike = (k for k, own in unmatched.items() if _matches(rule, tensor, own, k == name))
            if (key := next(alike, None)) is None:
                continue
            own = unmatched.pop(key)
            if not _is_rearranged(tensor, own):
                matched[name] = own if own is tensor else own.copy_(tensor)
    return matched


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
    sums = (float(one.double().abs().sum()) for one in (tensor, own))
    return math.isclose(*sums, rel_tol=1e-12)


def constant_parameters(reference: State, matched: State, candidate: Function) -> list[str]:
    """The parameters that hold a single value, as a new norm's do, which a kernel could ignore.

    Empty if the candidate holds other tensors, since it may have derived those from its parameters.
    """
    module, known = module_of(candidate), set(map(id, matched.values()))
    held = tensors_in([list(vars(inner).values()) for inner in module.modules()] if module else [])
    if any(id(tensor) not in known for tensor in (*held, *state_of(candidate).values())):
        return []
    return [
        name
        for name, tensor in reference.items()
        if name in matched and isinstance(tensor, torch.nn.Parameter) and tensor.numel()
        if tensor.is_floating_point() and tensor.min() == tensor.max()
    ]


@contextmanager
def randomized(names: list[str], *states: State) -> Iterator[None]:
    """Adds the same noise to these parameters in every state, and restores them afterwards."""
    before = {name: states[0][name].detach().clone() for name in names}

    @torch.no_grad()
    def assign(values: State) -> None:
        for name, value in values.items():
            for state in states:
                state[name].copy_(value)

    assign({name: value + torch.rand_like(value) - 0.5 for name, value in before.items()})
    try:
        yield
    finally:
        assign(before)
