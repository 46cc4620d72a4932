"""Loads a problem: a reference and its inputs, in KernelBench's form or as two functions."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.hardware.cuda.private_torch import map_tensors
from gpuexp.hardware.cuda.seeds import seed_generators
from gpuexp.referee.loading.source import Source, blamed_on, unknown_size

Function = Callable[..., Any]
_FORMS = (
    "A problem has reference(*inputs) and make_inputs(device, dtype), or else KernelBench's "
    "Model, get_inputs and get_init_inputs."
)


@dataclass(frozen=True)
class Entrant:
    """A reference or a candidate."""

    label: str
    function: Function
    path: Path | None = None


@dataclass(frozen=True)
class Problem:
    reference: Entrant
    make_inputs: Callable[[], object]
    # Instantiates a candidate's class in the same way as the reference's, with extra keywords.
    construct: Callable[..., Function]


def load_problem(
    source: Source,
    sizes: Mapping[str, Any],
    device: torch.device,
    dtype: torch.dtype,
    seed: int,
    with_shape: Callable[[Function], Function],
) -> Problem:
    """`with_shape` binds the point's `shape` keys to the parameters of make_inputs so named."""
    constants = source.constants()
    module = source.run("problem", {k: size for k, size in sizes.items() if k in constants})
    is_functions = hasattr(module, "reference") or hasattr(module, "make_inputs")
    needed = ("reference", "make_inputs") if is_functions else ("Model", "get_inputs")
    if missing := [name for name in needed if not callable(getattr(module, name, None))]:
        raise UserCodeError(f"{source.label} has no {' and no '.join(missing)}. {_FORMS}")
    keywords = keywords_of(module.make_inputs, skip=2) if is_functions else []
    takes_any = is_functions and takes_any_keyword(module.make_inputs)
    for name in sizes.keys() - {*constants, *keywords}:
        if not takes_any:
            kind = "keyword of make_inputs, or constant," if is_functions else "constant"
            raise UserCodeError(unknown_size(source.label, name, [*keywords, *constants], kind))
    construct = partial(_construct, module, device, dtype, seed)
    if is_functions:
        given = {k: size for k, size in sizes.items() if k in keywords or k not in constants}
        make = inputs_maker(with_shape(partial(module.make_inputs, **given)), device, dtype)
        return Problem(Entrant(source.label, module.reference, source.path), make, construct)
    with blamed_on(source.label, "while its Model was built", source.path):
        model = construct(module.Model)
    make = partial(_on_device, module.get_inputs, device, dtype)
    return Problem(Entrant(source.label, model, source.path), make, construct)


def inputs_maker(make: Function, device: torch.device, dtype: torch.dtype) -> Callable[[], object]:
    """Binds the device and the dtype to `make`, unless it has no parameters for them."""
    try:
        inspect.signature(make).bind_partial(device, dtype)
    except TypeError:
        return partial(_on_device, make, device, None)
    return partial(make, device, dtype)


def keywords_of(function: Function, skip: int = 0) -> list[str]:
    """The names of a function's keyword parameters, after the first `skip` positional ones."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except ValueError:  # a function written in C++
        return []
    named = [p for p in parameters[skip:] if p.kind == p.POSITIONAL_OR_KEYWORD]
    return [p.name for p in (*named, *(p for p in parameters if p.kind == p.KEYWORD_ONLY))]


def takes_any_keyword(function: Function) -> bool:
    try:
        return any(p.kind == p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())
    except ValueError:
        return True


def _construct(
    problem: ModuleType,
    device: torch.device,
    dtype: torch.dtype,
    seed: int,
    model_class: Function,
    /,
    **keywords: Any,
) -> Function:
    """Builds a model as KernelBench does: on the host and from one seed, for equal parameters."""
    seed_generators(seed, device)
    arguments: Sequence[Any] = getattr(problem, "get_init_inputs", list)()
    arguments = map_tensors(partial(_moved, device=device, dtype=dtype), arguments)
    seed_generators(seed, device)
    model: Function = model_class(*arguments, **keywords)
    return model.to(device, dtype) if isinstance(model, torch.nn.Module) else model


def _on_device(make: Function, device: torch.device, dtype: torch.dtype | None) -> object:
    """Creates the inputs on the device if possible, since gigabytes take seconds on the host."""
    inputs = None
    if device.type != "cpu":
        # This fails if the code calls .numpy(), or passes a CPU generator.
        with suppress(TypeError, RuntimeError), device:
            inputs = make()
    inputs = make() if inputs is None else inputs
    return map_tensors(partial(_moved, device=device, dtype=dtype), inputs)


def _moved(tensor: torch.Tensor, device: torch.device, dtype: torch.dtype | None) -> torch.Tensor:
    return tensor.to(device, dtype if tensor.is_floating_point() else None)
