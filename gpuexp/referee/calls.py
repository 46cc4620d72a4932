"""Calls the reference or the candidate, and names the results.

Checked and timed calls take the same path, so that a candidate cannot tell them apart.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

import torch

from gpuexp.hardware.cuda.driver import reset_persisting_l2
from gpuexp.hardware.cuda.global_state import torch_generators
from gpuexp.hardware.cuda.private_torch import storage_id, synchronize_current_gpu
from gpuexp.referee.guards import TorchSettings
from gpuexp.referee.inputs import Draw, Inputs
from gpuexp.referee.judging.accuracy import are_identical
from gpuexp.referee.loading.problems import Implementation, Problem
from gpuexp.referee.loading.source import blamed_on
from gpuexp.referee.parameters import State

# A call's results by name, such as "output 1" or "the gradient of input 0".
Results = dict[str, Any]

# A context manager that is entered around a call, to record its operators.
Watch = AbstractContextManager[object] | None


def bind(
    impl: Implementation, draw: Draw, output_gradients: Results | None
) -> Callable[[], Results]:
    """Builds the call's arguments in advance, so that this work is not timed."""
    arguments, inputs = draw.arguments(with_gradients=output_gradients is not None)
    if output_gradients is None:
        return partial(_forward, impl.function, arguments)
    wanted = {f"the gradient of input {index}": tensor for index, tensor in inputs.items()}
    wanted |= {f"the gradient of {k}": t for k, t in impl.state.items() if t.requires_grad}
    return partial(_forward_backward, impl.function, arguments, wanted, output_gradients)


def _forward(function: Callable[..., Any], arguments: Sequence[Any]) -> Results:
    result = function(*arguments)
    return {"the output": result} if isinstance(result, torch.Tensor) else _named(result, "")


def _named(value: object, path: str) -> Results:
    """Flattens nested results. It is timed, so that a lazy container cannot defer its work."""
    if isinstance(value, tuple | list):
        if len(value) == 1:
            return _named(value[0], path)
        value = dict(enumerate(value))
    if not isinstance(value, Mapping):
        return {} if value is None else {f"output {path}" if path else "the output": value}
    parts = (_named(item, f"{path}[{key!r}]" if path else repr(key)) for key, item in value.items())
    return {name: leaf for part in parts for name, leaf in part.items()}


def _forward_backward(
    function: Callable[..., Any], arguments: Sequence[Any], wanted: State, given: Results
) -> Results:
    results = _forward(function, arguments)
    names = [name for name in given if getattr(results.get(name), "requires_grad", False)]
    if not (names and wanted):
        return results
    outputs = [results[name] for name in names]
    weights = [_in_shape(given[name], results[name].shape) for name in names]
    gradients = torch.autograd.grad(outputs, list(wanted.values()), weights, allow_unused=True)
    return results | {k: g for k, g in zip(wanted, gradients, strict=True) if g is not None}


def _in_shape(flat: torch.Tensor, shape: torch.Size) -> torch.Tensor:
    """An output's shape may differ between draws, so its gradient is the start of a flat tensor."""
    while len(flat) < shape.numel():
        flat = torch.cat([flat, -flat.flip(0), flat.new_ones(1)])
    return flat[: shape.numel()].view(shape)


def _bytes_of(results: Results) -> int:
    plain = (one for one in results.values() if type(one) is torch.Tensor)
    return sum(one.numel() * one.element_size() for one in plain)


@dataclass(frozen=True)
class Call:
    results: Results
    # The inputs after the call. The next call overwrites them.
    inputs: Draw
    # The parameters and buffers after the call, which the next call resets.
    state: State
    time_s: float
    end_s: float
    # The outputs' gradients, which the next call uses too.
    given: Results = field(default_factory=dict)

    def reused_storages(self) -> set[int]:
        reused = *self.inputs.storages, *self.state.values(), *self.given.values()
        return set(map(storage_id, reused))


class Caller:
    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.device, self.inputs = device, Inputs(problem, device)
        self._settings = TorchSettings(device)
        # The outputs' gradients, flat. None if there is no backward pass.
        self.output_gradients: Results | None = None
        self.flush_cache: Callable[[], object] | None = None
        # The names of the torch settings that each implementation changed, by its label.
        self.changed_settings: dict[str, set[str]] = {}
        # Keep these now, before a candidate can replace them.
        self.clock = perf_counter
        self.synchronize = synchronize_current_gpu if self.device.type == "cuda" else lambda: None
        # The calls' copy of `output_gradients`, who had it last, and who is known to overwrite it.
        self._given: Results = {}
        self._last_label, self._overwriting = "", set[str]()
        self._result_bytes = 0

    def prepare(
        self, impl: Implementation, draw: Draw, is_warm: bool = False
    ) -> tuple[Callable[[], Results], Draw]:
        """Resets inputs, buffers, seeds and L2. Returns the call to make, and its inputs.

        `is_warm` says that its warm-up call has just run, whose state of L2 should stay.
        """
        if not is_warm or impl.label in self._overwriting:
            self._restore_gradients()
        self._last_label = impl.label
        impl.before_call()
        placed = self.inputs.place(draw, self._result_bytes + _bytes_of(self._given))
        if self.device.type == "cuda":
            self.synchronize()
            reset_persisting_l2()
        with torch.no_grad():
            for name, values in impl.initial_state.items():
                impl.state[name].copy_(values)
        for generator in torch_generators(self.device):
            generator.manual_seed(draw.seed + 1)
        return bind(impl, placed, self.output_gradients and self._given), placed

    def _restore_gradients(self) -> None:
        """A backward pass may overwrite them."""
        for name, original in (self.output_gradients or {}).items():
            if name in self._given and not are_identical(self._given[name], original):
                self._overwriting.add(self._last_label)
                del self._given[name]
            if name not in self._given:
                self._given[name] = original.clone()

    def used_random_numbers(self, draw: Draw) -> bool:
        """Whether the last call, which ran on `draw`, used torch's generators."""
        used = torch_generators(self.device)
        fresh = (torch.Generator(one.device).manual_seed(draw.seed + 1) for one in used)
        return any(not a.get_state().equal(b.get_state()) for a, b in zip(used, fresh, strict=True))

    def call(
        self,
        impl: Implementation,
        draw: Draw,
        when: str,
        watch: Watch = None,
        is_warm: bool = False,
    ) -> Call:
        """The time runs from an idle device to an idle device, so it covers every stream."""
        run, placed = self.prepare(impl, draw, is_warm)
        clock, synchronize = self.clock, self.synchronize
        if self.flush_cache:
            self.flush_cache()
        try:
            with self.grad_mode(), blamed_on(impl.label, when, impl.path), watch or nullcontext():
                synchronize()
                start_s = clock()
                results = run()
                synchronize()
                end_s = clock()
        finally:
            self.restore_settings(impl.label)
        self._result_bytes = _bytes_of(results)
        return Call(results, placed, impl.state, end_s - start_s, end_s, dict(self._given))

    def grad_mode(self) -> torch.set_grad_enabled:
        return torch.set_grad_enabled(self.output_gradients is not None)

    def restore_settings(self, label: str) -> None:
        if changed := self._settings.restore():
            self.changed_settings.setdefault(label, set()).update(changed)
