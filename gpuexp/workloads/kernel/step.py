"""Loads a problem and its candidate, for the paired driver."""

import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.host.system import keep_freed_memory
from gpuexp.referee.loading.builds import own_build_folder
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES, file_and_function, find_path
from gpuexp.referee.loading.problems import (
    Function,
    Implementation,
    Problem,
    built_in_candidate,
    candidate_in_file,
    keywords_of,
    load_problem,
    named_candidate,
)
from gpuexp.referee.loading.source import Source
from gpuexp.referee.referee import CheckOptions
from gpuexp.results.faults import faults_of
from gpuexp.results.stored import Settings
from gpuexp.workloads.base import Context
from gpuexp.workloads.custom.step import sizes_for
from gpuexp.workloads.kernel import Kernel


@dataclass(frozen=True)
class Pair:
    """A reference and a candidate, neither of which has run yet."""

    problem: Problem
    load_candidate: Callable[[], Implementation]
    options: CheckOptions
    context: Context
    # The work in one call, if it was declared.
    flops: float | None
    bytes: float | None
    resolved: Settings
    # The hash of each of their files, by its name.
    code: Mapping[str, str] = field(default_factory=dict)
    # Entered around the candidate's loading and trials, in which it may build extensions.
    builds: AbstractContextManager[None] = field(default_factory=nullcontext)


def build(keys: Kernel, context: Context) -> Pair:
    candidate = str(keys.candidate)
    in_file, resolved = file_and_function(candidate), Settings()
    if in_file and not _find(in_file[0]):  # in a folder that solves other problems
        raise UnsupportedError(
            f"{Path(in_file[0]).parent} has no candidate for this problem. A candidate's name "
            "starts with its problem's name or number."
        )
    if context.device.type == "cpu":
        keep_freed_memory()
    sources = [_read(str(keys.problem)), *([_read(in_file[0])] if in_file else [])]
    with_shape = partial(with_sizes_of_shape, context=context, resolved=resolved)
    builds = own_build_folder("problem", sources[0].path, sources[0].digest, keys.sizes)
    with builds, faults_of(sources[0].label):
        problem = load_problem(
            sources[0], sizes_of(keys), context.device, context.dtype, context.seed, with_shape
        )

    @faults_of(in_file[0] if in_file else candidate)
    def load_candidate() -> Implementation:
        if in_file:
            return candidate_in_file(sources[1], in_file[1], problem, keys.args)
        if candidate in BUILT_IN_CANDIDATES:
            return built_in_candidate(candidate, problem, keys.args)
        return named_candidate(candidate, problem, keys.args)

    pair = make_pair(keys, problem, load_candidate, context, resolved)
    identity = (sources[1].path, sources[1].digest) if in_file else candidate
    code = {source.label: source.digest for source in sources}
    return replace(pair, code=code, builds=own_build_folder(identity, keys.args))


def make_pair(
    keys: Kernel,
    problem: Problem,
    load_candidate: Callable[[], Implementation],
    context: Context,
    resolved: Settings,
) -> Pair:
    options = CheckOptions(context.seed, keys.seeds, keys.domain, keys.tolerance, keys.backward)
    return Pair(problem, load_candidate, options, context, keys.flops, keys.bytes, resolved)


def with_sizes_of_shape(make_inputs: Function, context: Context, resolved: Settings) -> Function:
    """As a custom factory gets them. `resolved` is given the keys of `shape` that it takes."""
    parameters = set(keywords_of(make_inputs, skip=2)) - set(getattr(make_inputs, "keywords", ()))
    sizes, taken = sizes_for(parameters, context)
    resolved |= taken
    return partial(
        make_inputs, **sizes, **({"shape": context.shape()} if "shape" in parameters else {})
    )


def sizes_of(keys: Kernel) -> dict[str, Any]:
    """1e6 is read as a float, which torch does not take as a size."""
    return {
        name: int(size) if isinstance(size, float) and size >= 100 and size.is_integer() else size
        for name, size in keys.sizes.items()
    }


def _find(typed: str) -> Path | None:
    """A point's import folders lead its path."""
    return find_path(typed, sys.path)


def _read(typed: str) -> Source:
    if (path := _find(typed)) is None:
        raise UserCodeError(f"{typed} is no longer there.")
    return Source.read(typed, path)
