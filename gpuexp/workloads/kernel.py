"""Loads a problem and its candidate, for the paired driver."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.host.allocator import keep_freed_memory
from gpuexp.referee.loading.candidates import built_in_candidate, candidate_in_file, named_candidate
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES, file_and_function, find_path
from gpuexp.referee.loading.problems import Entrant, Function, Problem, keywords_of, load_problem
from gpuexp.referee.loading.source import Source
from gpuexp.referee.match import Rules
from gpuexp.results.stored import Settings
from gpuexp.workloads.base import Context
from gpuexp.workloads.custom import sizes_for


@dataclass(frozen=True)
class Pair:
    """A reference and a candidate, neither of which has run yet."""

    problem: Problem
    load_candidate: Callable[[], Entrant]
    rules: Rules
    context: Context
    # The work in one call, if it was declared.
    flops: float | None
    bytes: float | None
    resolved: Settings
    # The hash of each of their files, by its name.
    code: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Kernel:
    problem: str
    candidate: str
    sizes: dict[str, Any]
    args: dict[str, Any]
    backward: bool
    tolerance: float | None
    domain: str
    seeds: int
    flops: float | None
    bytes: float | None

    def __post_init__(self) -> None:
        self.sizes = {name: _as_count(size) for name, size in self.sizes.items()}

    def build(self, context: Context) -> Pair:
        in_file, resolved = file_and_function(self.candidate), Settings()
        if in_file and not _find(in_file[0]):  # in a folder that solves other problems
            raise UnsupportedError(
                f"{Path(in_file[0]).parent} has no candidate for this problem. A candidate's name "
                "starts with its problem's name or number."
            )
        if context.device.type == "cpu":
            keep_freed_memory()
        sources = [_read(self.problem), *([_read(in_file[0])] if in_file else [])]
        with_shape = partial(with_sizes_of_shape, context=context, resolved=resolved)
        problem = load_problem(
            sources[0], self.sizes, context.device, context.dtype, context.seed, with_shape
        )

        def load_candidate() -> Entrant:
            if in_file:
                return candidate_in_file(sources[1], in_file[1], problem, self.args)
            if self.candidate in BUILT_IN_CANDIDATES:
                return built_in_candidate(self.candidate, problem, self.args)
            return named_candidate(self.candidate, problem, self.args)

        pair = self.pair(problem, load_candidate, context, resolved)
        return replace(pair, code={source.label: source.digest for source in sources})

    def pair(
        self,
        problem: Problem,
        load_candidate: Callable[[], Entrant],
        context: Context,
        resolved: Settings,
    ) -> Pair:
        rules = Rules(context.seed, self.seeds, self.domain, self.tolerance, self.backward)
        return Pair(problem, load_candidate, rules, context, self.flops, self.bytes, resolved)


def with_sizes_of_shape(make_inputs: Function, context: Context, resolved: Settings) -> Function:
    """As a custom factory gets them. `resolved` is given the keys of `shape` that it takes."""
    parameters = set(keywords_of(make_inputs, skip=2)) - set(getattr(make_inputs, "keywords", ()))
    sizes, taken = sizes_for(parameters, context)
    resolved |= taken
    return partial(
        make_inputs, **sizes, **({"shape": context.shape()} if "shape" in parameters else {})
    )


def _as_count(size: Any) -> Any:
    """1e6 is read as a float, which torch takes for no size."""
    return int(size) if isinstance(size, float) and size >= 100 and size.is_integer() else size


def _find(typed: str) -> Path | None:
    """A point's import folders lead its path."""
    return find_path(typed, sys.path)


def _read(typed: str) -> Source:
    if (path := _find(typed)) is None:
        raise UserCodeError(f"{typed} is no longer there.")
    return Source.read(typed, path)
