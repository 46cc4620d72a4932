"""Calls a reference or a candidate, forwards and perhaps backwards, and names what comes back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from gpuexp.referee.inputs import Draw, is_real
from gpuexp.referee.loading.problems import Entrant
from gpuexp.referee.parameters import State

# By the name that a message gives each, such as "output 1" or "the gradient of input 0".
Results = dict[str, Any]


@dataclass(frozen=True)
class Side:
    entrant: Entrant
    state: State

    def bind(self, draw: Draw, output_gradients: Results | None) -> Callable[[], Results]:
        """All that a call can do ahead is done here, so that it is not timed."""
        arguments, inputs = draw.arguments(with_gradients=output_gradients is not None)
        if output_gradients is None:
            return partial(_forward, self.entrant.function, arguments)
        wanted = {f"the gradient of input {place}": tensor for place, tensor in inputs.items()}
        wanted |= {f"the gradient of {k}": t for k, t in self.state.items() if t.requires_grad}
        return partial(_both_ways, self.entrant.function, arguments, wanted, output_gradients)


def _forward(function: Callable[..., Any], arguments: Sequence[Any]) -> Results:
    result = function(*arguments)
    return {"the output": result} if isinstance(result, torch.Tensor) else _named(result, "")


def _named(value: object, path: str) -> Results:
    """This runs within the timed call, so that a lazy container cannot put off its work."""
    if isinstance(value, tuple | list):
        if len(value) == 1:
            return _named(value[0], path)
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return {} if value is None else {f"output {path}" if path else "the output": value}
    parts = (_named(item, f"{path}[{key!r}]" if path else repr(key)) for key, item in value.items())
    return {name: leaf for part in parts for name, leaf in part.items()}


def _both_ways(
    function: Callable[..., Any], arguments: Sequence[Any], wanted: State, given: Results
) -> Results:
    results = _forward(function, arguments)
    names = [name for name in given if getattr(results.get(name), "requires_grad", False)]
    if not (names and wanted):
        return results
    outputs, weights = ([each[name] for name in names] for each in (results, given))
    gradients = torch.autograd.grad(outputs, list(wanted.values()), weights, allow_unused=True)
    return results | {k: g for k, g in zip(wanted, gradients, strict=True) if g is not None}


def random_gradients(outputs: Results) -> Results:
    """For the backward pass to start from."""
    real = {k: v for k, v in outputs.items() if isinstance(v, torch.Tensor) and is_real(v)}
    return {name: torch.randn_like(output) for name, output in real.items()}
