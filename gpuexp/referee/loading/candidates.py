"""Loads the candidate that workload.candidate names."""

import inspect
import pkgutil
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import UserCodeError
from gpuexp.referee.loading.problems import (
    Entrant,
    Function,
    Problem,
    keywords_of,
    takes_any_keyword,
)
from gpuexp.referee.loading.source import Source, blamed_on
from gpuexp.support.suggest import did_you_mean


def built_in_candidate(name: str, problem: Problem, args: Mapping[str, Any]) -> Entrant:
    reference = problem.reference
    if name == "reference":
        return reference
    with blamed_on("torch.compile", "to start"):
        return Entrant("torch.compile", torch.compile(reference.function, **args))


def named_candidate(name: str, problem: Problem, args: Mapping[str, Any]) -> Entrant:
    """Loads a candidate that is named as module.function."""
    with blamed_on(name, "while it was imported"):
        found = pkgutil.resolve_name(name)
    return as_candidate(name, found, problem, args)


def candidate_in_file(
    source: Source, function_name: str | None, problem: Problem, args: Mapping[str, Any]
) -> Entrant:
    """Loads a candidate from a file. An argument named like one of its constants replaces that."""
    constants = source.constants()
    module = source.run("candidate", {k: value for k, value in args.items() if k in constants})
    name = function_name or "ModelNew"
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
) -> Entrant:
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
        return Entrant(label, found, path)
    called = found.forward if isinstance(found, torch.nn.Module) else found
    known += keywords_of(called)
    for name in args:
        if name not in known and not takes_any_keyword(called):
            hint = did_you_mean(name, known) or f" It takes {', '.join(known) or 'none'}."
            raise UserCodeError(f"workload.args.{name}: {label} has no keyword '{name}'.{hint}")
    return Entrant(label, partial(found, **args), path)
