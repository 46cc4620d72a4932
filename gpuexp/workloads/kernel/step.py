"""Loads a problem and its candidate, for the paired driver."""

import ctypes
import pkgutil
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from textwrap import shorten
from typing import Any

import torch

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.device import capability_of
from gpuexp.hardware.host.system import keep_freed_memory
from gpuexp.referee.calls import Caller
from gpuexp.referee.judging.structure import as_tensors
from gpuexp.referee.loading import problems
from gpuexp.referee.loading.builds import own_build_folder
from gpuexp.referee.loading.cuda_function import CudaFunction
from gpuexp.referee.loading.definitions import Definition, load_solution
from gpuexp.referee.loading.folders import BUILT_IN_CANDIDATES, file_and_function, find_path
from gpuexp.referee.loading.gpu_mode import load_task
from gpuexp.referee.loading.listed import listed_file
from gpuexp.referee.loading.problems import Function, Implementation, Problem
from gpuexp.referee.loading.source import Source, blamed_on
from gpuexp.referee.parameters import state_of
from gpuexp.referee.referee import Referee
from gpuexp.results.record import Record
from gpuexp.results.stored import Settings
from gpuexp.workloads.base import Context
from gpuexp.workloads.custom.step import sizes_for
from gpuexp.workloads.kernel import Kernel
from gpuexp.workloads.kernel.metrics import add_resources

_MAX_OBJECTION = 160


@dataclass(frozen=True)
class Pair:
    """A reference and a candidate, neither of which has run yet."""

    problem: Problem
    load_candidate: Callable[[], Implementation]
    keys: Kernel
    context: Context
    resolved: Settings
    # The hash of each of their files, by its name.
    code: Mapping[str, str] = field(default_factory=dict)
    # Entered around the candidate's loading and first calls, in which it may build extensions.
    builds: AbstractContextManager[None] = field(default_factory=nullcontext)
    # Adds what is known of the problem's form and the candidate's build to the record.
    report: Callable[[Record], None] | None = None

    def judged(self) -> Referee:
        """Raises WrongResultError if the candidate fails a trial, or its suite's own check."""
        load, device, keys = cache(self.load_candidate), self.context.device, self.keys
        options = self.context.seed, keys.seeds, keys.domain, keys.tolerance, keys.backward
        with self.builds:
            try:
                referee = Referee(self.problem, load, device, *options)
            except WrongResultError as error:
                if self.problem.suite_check and "trial" in error.fields:
                    with suppress(UserCodeError):
                        _add_suites_verdict(error, self._suites_objection(load()))
                raise
            if keys.tolerance is None and (why := self._suites_objection(load())):
                raise WrongResultError(
                    f"{load().label} passes gpuexp's trials, but its suite's own check rejects it: "
                    f"{why}. A workload.tolerance would take that check's place.",
                    kind="suite_check",
                    suite_accepts=False,
                )
        return referee

    def _suites_objection(self, candidate: Implementation) -> str | None:
        with torch.no_grad(), blamed_on(candidate.label, "in its suite's check", candidate.path):
            why = self.problem.suite_check and self.problem.suite_check(candidate)
        return why and shorten(why, _MAX_OBJECTION, placeholder=" …").rstrip(".")

    def call_unjudged(self) -> None:
        """Calls the candidate alone, for a tool under which every kernel is slow."""
        caller, when = Caller(self.problem, self.context.device), "on the problem's inputs"
        with self.builds:
            candidate, draw = self.load_candidate(), caller.inputs.draw(self.context.seed)
            outputs = as_tensors(caller.call(candidate, draw, when))
            if self.keys.backward:
                caller.output_gradients = {k: t.new_ones(t.numel()) for k, t in outputs.items()}
                caller.call(replace(candidate, state=state_of(candidate.function)), draw, when)


def _add_suites_verdict(error: WrongResultError, objection: str | None) -> None:
    verdict = f"rejects it too: {objection}" if objection else "is looser, and accepts it"
    error.args = (f"{error} Its suite's own check {verdict}.",)
    error.fields["suite_accepts"] = not objection


def build(keys: Kernel, context: Context) -> Pair:
    candidate = str(keys.candidate)
    in_file, resolved = file_and_function(candidate), Settings()
    if in_file and not find_path(in_file[0], sys.path):  # in a folder that solves other problems
        raise UnsupportedError(
            f"{Path(in_file[0]).parent} has no candidate for this problem. A candidate's name "
            "starts with its problem's name or number."
        )
    if context.device.type == "cpu":
        keep_freed_memory()
    sources = [_read(str(keys.problem)), *([_read(in_file[0])] if in_file else [])]
    label, kernels = in_file[0] if in_file else candidate, list[dict[str, Any]]()
    if cuda_file := keys.cuda_file(sys.path):
        if context.device.type != "cuda":
            raise UnsupportedError(f"{label} needs a GPU, and this point runs on a CPU.")
        major = str(torch.version.cuda).partition(".")[0]
        for name in ("libcuda.so.1", f"libcublas.so.{major}", f"libcublasLt.so.{major}"):
            with suppress(OSError):  # torch has loaded them, and this lets the file call them
                ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
        with blamed_on(label, "to build"):
            library, kernels = cuda_file.build(capability_of(context.device))
            sources[1:] = cuda_file.files()
    builds = own_build_folder("problem", sources[0].path, sources[0].digest, keys.sizes)
    with builds, blamed_on(sources[0].label, "while it was read"):
        problem = _load_problem(sources[0], keys, context, resolved)

    @blamed_on(label, "to load")
    def load_candidate() -> Implementation:
        if cuda_file:
            return Implementation(label, CudaFunction(cuda_file, library, problem))
        if candidate in BUILT_IN_CANDIDATES:
            return problems.built_in_candidate(candidate, problem, keys.args)
        if not in_file:
            with blamed_on(label, "while it was imported"):
                found = pkgutil.resolve_name(candidate)
            return problem.adapt(problems.as_candidate(label, found, problem, keys.args))
        if label.endswith(".json"):
            return load_solution(sources[1], problem, keys.args)
        return problem.adapt(problems.candidate_in_file(sources[1], in_file[1], problem, keys.args))

    def report(record: Record) -> None:
        add_resources(kernels, record)
        record.method["has_own_dtypes"] = problem.suite_check is not None

    identity = (sources[1].path, sources[1].digest) if in_file else candidate
    code = {source.label: source.digest for source in sources}
    builds = own_build_folder(identity, keys.args)
    return Pair(problem, load_candidate, keys, context, resolved, code, builds, report)


def _load_problem(source: Source, keys: Kernel, context: Context, resolved: Settings) -> Problem:
    sizes, device = sizes_of(keys), context.device
    if source.path.suffix == ".yml":
        return load_task(source, sizes, device)
    if source.path.suffix == ".json":
        return Definition(source, sizes, device).problem
    with_shape = partial(with_sizes_of_shape, context=context, resolved=resolved)
    return problems.load_problem(source, sizes, device, context.dtype, context.seed, with_shape)


def with_sizes_of_shape(make_inputs: Function, context: Context, resolved: Settings) -> Function:
    """As a custom factory gets them. `resolved` is given the keys of `shape` that it takes."""
    bound = getattr(make_inputs, "keywords", ())
    parameters = set(problems.keywords_of(make_inputs, skip=2)) - set(bound)
    sizes, taken = sizes_for(parameters, context)
    resolved |= taken
    sizes |= {"shape": context.shape()} if "shape" in parameters else {}
    return partial(make_inputs, **sizes)


def sizes_of(keys: Kernel) -> dict[str, Any]:
    """1e6 is read as a float, which torch does not take as a size."""
    return {
        name: int(size) if isinstance(size, float) and size >= 100 and size.is_integer() else size
        for name, size in keys.sizes.items()
    }


def _read(typed: str) -> Source:
    if (path := find_path(typed, sys.path)) is None:  # a point's import folders lead its path
        raise UserCodeError(f"{typed} is no longer there.")
    return Source.read(typed, listed_file(path) or path)
