"""Gives a candidate the reference's parameters, and says which of its own stands for which."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch

from gpuexp.counting.call import tensors_in
from gpuexp.referee.loading.problems import Function

# By the reference's name for each.
State = dict[str, torch.Tensor]


def module_of(function: Function) -> torch.nn.Module | None:
    function = function.func if isinstance(function, partial) else function
    function = getattr(function, "_orig_mod", function)  # what torch.compile wraps
    return function if isinstance(function, torch.nn.Module) else None


def state_of(function: Function) -> State:
    """Its parameters and its buffers."""
    module = module_of(function)
    if module is None:
        return {}
    return dict(module.named_parameters()) | dict(module.named_buffers())


@torch.no_grad()
def share_state(reference: State, candidate: Function) -> State:
    """Matches by name, then by value, then by shape in order. Returns those of the candidate."""
    unmatched, matched = state_of(candidate), State()
    rules = (_has_name, _has_values, _has_shape)
    for rule in rules:
        for name, tensor in ((n, t) for n, t in reference.items() if n not in matched):
            alike = (k for k, own in unmatched.items() if rule(name, tensor, k, own))
            if (key := next(alike, None)) is None:
                continue
            own = unmatched.pop(key)
            if not _is_rearranged(tensor, own):
                matched[name] = own if own is tensor else own.copy_(tensor)
    return matched


def _has_name(name: str, tensor: torch.Tensor, own_name: str, own: torch.Tensor) -> bool:
    return own_name == name and own.shape == tensor.shape


def _has_values(name: str, tensor: torch.Tensor, own_name: str, own: torch.Tensor) -> bool:
    return _has_shape(name, tensor, own_name, own) and torch.equal(own.to(tensor), tensor)


def _has_shape(name: str, tensor: torch.Tensor, own_name: str, own: torch.Tensor) -> bool:
    is_same_kind = isinstance(own, torch.nn.Parameter) == isinstance(tensor, torch.nn.Parameter)
    return own.shape == tensor.shape and is_same_kind


def _is_rearranged(tensor: torch.Tensor, own: torch.Tensor) -> bool:
    """The candidate has these values already, and keeps them transposed or the like."""
    if own is tensor or torch.equal(own.to(tensor), tensor):
        return False
    sums = (float(one.double().abs().sum()) for one in (tensor, own))
    return math.isclose(*sums, rel_tol=1e-12)


def constant_parameters(reference: State, matched: State, candidate: Function) -> list[str]:
    """Those that hold one value, as a norm's do at first, so that leaving them out would not show.

    None if the candidate holds other tensors, since it may have made those from its parameters.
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
def scattered(names: list[str], *states: State) -> Iterator[None]:
    """Meanwhile, these parameters have other values, which are the same in each state."""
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
