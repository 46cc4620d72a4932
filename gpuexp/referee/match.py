"""One candidate against one reference: the trials, and then what the timed turns need."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.precision import read_flags
from gpuexp.hardware.cuda.private_torch import compiled_frame_count, is_compiler_loaded, version_of
from gpuexp.hardware.cuda.seeds import seed_generators
from gpuexp.referee.arena import Arena, Call
from gpuexp.referee.bits import are_identical
from gpuexp.referee.guards import Functions, Settings, Threads
from gpuexp.referee.inputs import Draw, Inputs
from gpuexp.referee.judging.distance import count_not_finite
from gpuexp.referee.judging.form import require_comparable
from gpuexp.referee.judging.truth import Oracle
from gpuexp.referee.judging.verdict import Judge
from gpuexp.referee.loading.problems import Entrant, Problem
from gpuexp.referee.loading.source import blamed_on
from gpuexp.referee.operators import Operators
from gpuexp.referee.parameters import (
    constant_parameters,
    module_of,
    scattered,
    share_state,
    state_of,
)
from gpuexp.referee.sides import Side, random_gradients
from gpuexp.referee.trials import Trials, allows_tf32, seeds_from
from gpuexp.referee.variations import variations_for

# On a GPU these check their inputs with an assertion, which would end the process.
_ASSERTING = {"binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async"}


@dataclass(frozen=True)
class Rules:
    seed: int
    # How many draws of the problem's own inputs are tried.
    seeds: int
    domain: str
    tolerance: float | None
    backward: bool


class Match:
    """Building one raises WrongResultError if the candidate fails a trial."""

    def __init__(
        self,
        problem: Problem,
        load_candidate: Callable[[], Entrant],
        device: torch.device,
        rules: Rules,
    ) -> None:
        self.rules, seeds = rules, seeds_from(rules.seed)
        self.reference = Side(problem.reference, state_of(problem.reference.function))
        state = self.reference.state.items()
        buffers = {k: t.clone() for k, t in state if not isinstance(t, torch.nn.Parameter)}
        self.arena = Arena(device, Inputs(problem, device), Settings(device), buffers)
        self.oracle = Oracle(self.arena, self.reference)
        self.is_in_eval_mode, self.threads = False, Threads()
        with self.threads.leaving_out_new_ones():
            not_finite, is_random = self._study_reference(seeds)

        module = module_of(problem.reference.function)
        functions = Functions({type(inner) for inner in module.modules()} if module else ())
        frames, start_s = compiled_frame_count(), time.monotonic()
        self.candidate = self._enter(load_candidate, functions)
        self.load_s = time.monotonic() - start_s

        uses_tf32 = allows_tf32(device, read_flags())
        judge = Judge(self.reference_operators.product_dtypes, uses_tf32, rules.tolerance)
        self.trials = Trials(
            self.arena, self.oracle, self.candidate, judge, functions, seeds, not_finite, is_random
        )
        for _ in range(rules.seeds):
            self.trials.on_given_inputs("on the problem's inputs")
        # Watching a compiled function's operators would make it run eagerly.
        is_compiled = compiled_frame_count() > frames
        with _eagerly():  # one that was compiled earlier
            self.candidate_operators = None if is_compiled else self._try_unwritten_memory()
        self._try_other_parameters()
        self._try_other_inputs()

    def _study_reference(self, seeds: Iterator[int]) -> tuple[int, bool]:
        """Returns how many of its values are not finite, and whether it draws random numbers."""
        arena, label = self.arena, self.reference.entrant.label
        draw = arena.inputs.draw(next(seeds))
        arena.inputs.notice_fixed_values(draw)
        self.input_dtypes = {block.dtype for block in draw.blocks if block.is_floating_point()}
        call, is_random = self._first_call(draw)
        if is_random and (module := module_of(self.reference.entrant.function)):
            module.eval()
            self.is_in_eval_mode = True
            call, is_random = self._first_call(draw)
        require_comparable(call.results, label)
        if self.rules.backward:
            seed_generators(next(seeds), arena.device)
            arena.output_gradients = random_gradients(call.results)
            del call
            call, _ = self._first_call(draw)
            if not any("gradient" in name for name in call.results):
                raise UnsupportedError(
                    f"workload.backward: no output of {label} has a gradient for an input or a "
                    "parameter. Drop that key."
                )
        tensors = self.oracle.tensors_of(call).values()
        not_finite, total = sum(map(count_not_finite, tensors)), sum(t.numel() for t in tensors)
        if not_finite == total:
            cause = "only inf and NaN" if total else "nothing, and changes no input"
            raise UnsupportedError(f"{label} returns {cause}, so no candidate can be judged.")
        return not_finite, is_random

    def _first_call(self, draw: Draw) -> tuple[Call, bool]:
        """Notes which operators the reference runs, and which inputs it writes to."""
        arena, before = self.arena, draw.tensors()
        # The call places its inputs once more, which is one write.
        placed = {i: version_of(t) + 1 for i, t in arena.inputs.place(draw).tensors().items()}
        self.reference_operators = Operators()
        with _eagerly():
            call = arena.call(self.reference, draw, "on its own inputs", self.reference_operators)
        for place, tensor in call.inputs.tensors().items():
            # torch counts a write that changes no value, but not one by a kernel of the user's.
            if version_of(tensor) > placed[place] or not are_identical(tensor, before[place]):
                self.oracle.written.add(place)
        return call, arena.has_drawn_numbers(draw)

    def plain_calls(self, side: Side) -> tuple[Callable[[], None], Callable[[], object]]:
        """A step's prepare and run, for calls that give no sample. Their inputs are fresh too."""
        arena, entrant, bound = self.arena, side.entrant, list[Callable[[], object]]()

        def prepare() -> None:
            arena.restore_settings(self.candidate.entrant.label)
            bound[:] = arena.prepare(side, arena.inputs.draw(next(self.trials.seeds)))[:1]

        def run() -> object:
            with arena.grad_mode(), blamed_on(entrant.label, "after its trials", entrant.path):
                return bound[0]()

        return prepare, run

    def _enter(self, load_candidate: Callable[[], Entrant], functions: Functions) -> Side:
        entrant = load_candidate()
        self.arena.restore_settings(entrant.label)
        functions.require_unchanged(entrant.label)
        if self.is_in_eval_mode and (module := module_of(entrant.function)):
            module.eval()
        return Side(entrant, share_state(self.reference.state, entrant.function))

    def _try_unwritten_memory(self) -> Operators | None:
        """Memory that is used again may hold the right values by luck. Here it holds NaN."""
        operators = Operators(poisons=True)
        try:
            when = "with NaN in the memory that torch.empty gives"
            self.trials.on_given_inputs(when, "unwritten", operators)
        except UserCodeError:
            self.arena.synchronize()
            self.trials.skip("unwritten", "the candidate cannot run while torch is watched")
            return None
        return operators

    def _try_other_parameters(self) -> None:
        states = self.reference.state, self.candidate.state
        names = constant_parameters(*states, self.candidate.entrant.function)
        if names and self.rules.domain != "given":
            with scattered(names, *states):
                self.trials.on_given_inputs(
                    f"with other values in {', '.join(names)}", "parameters"
                )

    def _try_other_inputs(self) -> None:
        asserting = _ASSERTING.intersection(self.reference_operators.names)
        for kind, variations in variations_for(self.rules.domain).items():
            if asserting and self.arena.device.type == "cuda":
                self.trials.skip(kind, f"{min(asserting)} asserts its inputs' range")
            else:
                self.trials.on_varied_inputs(kind, variations)


def _eagerly() -> AbstractContextManager[object]:
    """torch.compile would give up for good on a function whose operators are watched."""
    return torch.compiler.set_stance("force_eager") if is_compiler_loaded() else nullcontext()
