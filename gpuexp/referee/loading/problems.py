"""Loads a problem and its candidate.

A problem is a reference and its inputs, in KernelBench's form or as two functions.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.hardware.cuda.global_state import seed_generators
from gpuexp.hardware.cuda.private_torch import map_tensors
from gpuexp.referee.loading.source import Source, blamed_on, require_known_sizes
from gpuexp.support.words import did_you_mean

Function = Callable[..., Any]
_FORMS = (
    "A problem has reference(*inputs) and make_inputs(device, dtype), or else KernelBench's "
    "Model, get_inputs and get_init_inputs."
)


@dataclass(frozen=True, eq=False)
class Implementation:
    """A reference or a candidate."""

    label: str
    function: Function
    path: Path | None = None
    # Its parameters and buffers, by the reference's names for them. The referee fills this in.
    state: dict[str, torch.Tensor] = field(default_factory=dict)
    # The values to which its buffers, and any parameter that it updates, are reset before a call.
    initial_state: dict[str, torch.Tensor] = field(default_factory=dict)
    # Runs before each call, and is not timed.
    before_call: Callable[[], None] = lambda: None


@dataclass(frozen=True)
class Problem:
    reference: Implementation
    make_inputs: Callable[[], object]
    # Instantiates a candidate's class in the same way as the reference's, with extra keywords.
    construct: Callable[..., Function] = lambda model_class, **keywords: model_class(**keywords)
    # The names that a candidate's file starts with. KernelBench runs it in its problem's namespace.
    namespace: Mapping[str, Any] = field(default_factory=dict)
    # The numbers that a CUDA function may ask for by name.
    sizes: Mapping[str, Any] = field(default_factory=dict)
    # What a candidate's Python file defines.
    entry: str = "ModelNew"
    # Makes a candidate that follows its suite's conventions a function of the inputs.
    adapt: Callable[..., Implementation] = lambda candidate, **_: candidate
    # The suite's own check of a candidate. It returns its objection, or None.
    suite_check: Callable[[Implementation], str | None] | None = None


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
    if not (is_functions and takes_any_keyword(module.make_inputs)):
        kind = "keyword of make_inputs, or constant," if is_functions else "constant"
        require_known_sizes(source.label, sizes, [*keywords, *constants], kind, UserCodeError)

    def construct(model_class: Function, /, **keywords: Any) -> Function:
        """Builds as KernelBench does: on the host and from one seed, for equal parameters."""
        seed_generators(seed, device)
        arguments = _moved(getattr(module, "get_init_inputs", list)(), device, dtype)
        seed_generators(seed, device)
        model: Function = model_class(*arguments, **keywords)
        return model.to(device, dtype) if isinstance(model, torch.nn.Module) else model

    numbers = _numbers({name: getattr(module, name, None) for name in constants})
    if is_functions:
        given = {k: size for k, size in sizes.items() if k in keywords or k not in constants}
        sized = with_shape(partial(module.make_inputs, **given))
        defaults = {k: one.default for k, one in inspect.signature(sized).parameters.items()}
        reference = Implementation(source.label, module.reference, source.path)
        numbers |= _numbers(defaults | given)
        return Problem(reference, inputs_maker(sized, device, dtype), construct, sizes=numbers)
    with blamed_on(source.label, "while its Model was built", source.path):
        model = construct(module.Model)
    make = partial(_on_device, module.get_inputs, device, dtype)
    names = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    reference = Implementation(source.label, model, source.path)
    return Problem(reference, make, construct, names, numbers)


def _numbers(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if isinstance(value, int | float)}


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


def _on_device(make: Function, device: torch.device, dtype: torch.dtype | None) -> object:
    """Creates the inputs on the device if possible, since gigabytes take seconds on the host."""
    inputs = None
    if device.type != "cpu":
        # This fails if the code calls .numpy(), or passes a CPU generator.
        with suppress(TypeError, RuntimeError), device:
            inputs = make()
    return _moved(make() if inputs is None else inputs, device, dtype)


def _moved(tree: object, device: torch.device, dtype: torch.dtype | None) -> Any:
    return map_tensors(lambda one: one.to(device, dtype if one.is_floating_point() else None), tree)


def built_in_candidate(name: str, problem: Problem, args: Mapping[str, Any]) -> Implementation:
    reference = problem.reference
    if name == "reference":
        return reference
    with blamed_on("torch.compile", "to start"):
        return Implementation("torch.compile", torch.compile(reference.function, **args))


def candidate_in_file(
    source: Source, function_name: str | None, problem: Problem, args: Mapping[str, Any]
) -> Implementation:
    """Loads a candidate from a file. An argument named like one of its constants replaces that."""
    constants = source.constants()
    settings = {k: value for k, value in args.items() if k in constants}
    name = function_name or problem.entry
    given = {k: value for k, value in problem.namespace.items() if k != name}
    module = source.run("candidate", settings, given)
    if not callable(found := getattr(module, name, None)):
        values = vars(module).items()
        own = [k for k, v in values if getattr(v, "__module__", None) == module.__name__]
        functions = [k for k in own if inspect.isfunction(getattr(module, k))]
        hint = did_you_mean(name, own)
        if functions and not function_name:
            hint += f" To judge a function, write {source.label}:{functions[-1]}."
        raise UserCodeError(f"{source.label} has no {name}.{hint}")
    taken = {*keywords_of(found), *keywords_of(getattr(found, "forward", found))}
    keywords = {k: value for k, value in args.items() if k in taken or k not in constants}
    return as_candidate(source.label, found, problem, keywords, source.path)


def as_candidate(
    label: str, found: Function, problem: Problem, args: Mapping[str, Any], path: Path | None = None
) -> Implementation:
    """A class gets the arguments that its constructor names. The rest go to each call."""
    if not callable(found):
        raise UserCodeError(f"{label} is {type(found).__name__}. A candidate must be callable.")
    if path is None and inspect.isfunction(found):
        path = Path(found.__code__.co_filename)
    known, args = [], dict(args)
    if inspect.isclass(found):
        known = keywords_of(found)
        of_call = keywords_of(getattr(found, "forward", found))
        takes_rest = "__init__" in vars(found) and takes_any_keyword(found)
        names = [name for name in args if name in known or (takes_rest and name not in of_call)]
        with blamed_on(label, f"while its {found.__name__} was built", path):
            found = problem.construct(found, **{name: args.pop(name) for name in names})
    if not args:
        return Implementation(label, found, path)
    called = found.forward if isinstance(found, torch.nn.Module) else found
    known += keywords_of(called)
    for name in args:
        if name not in known and not takes_any_keyword(called):
            hint = did_you_mean(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise UserCodeError(f"workload.args.{name}: {label} has no keyword '{name}'.{hint}")
    return Implementation(label, partial(found, **args), path)
