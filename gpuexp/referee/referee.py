"""Loads a candidate, and runs all of its correctness trials against the reference."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.cuda.global_state import seed_generators
from gpuexp.hardware.cuda.private_torch import compiled_frame_count, eagerly, version_of
from gpuexp.referee import parameters
from gpuexp.referee.calls import Call, Caller
from gpuexp.referee.guards import FunctionGuard, ThreadClock
from gpuexp.referee.inputs import Draw, is_plain_float, variations_for
from gpuexp.referee.judging.accuracy import are_identical, count_not_finite
from gpuexp.referee.judging.expected import Oracle
from gpuexp.referee.judging.structure import require_comparable
from gpuexp.referee.judging.tolerance import product_precisions
from gpuexp.referee.judging.verdict import Judge
from gpuexp.referee.loading.problems import Implementation, Problem
from gpuexp.referee.loading.source import blamed_on
from gpuexp.referee.operator_recorder import OperatorRecorder
from gpuexp.referee.trials import Trials
from gpuexp.timers.base import Task

# On a GPU these operators assert their inputs' range, and a failed assertion ends the process.
_ASSERTING = {"binary_cross_entropy", "multinomial", "bernoulli", "poisson", "_assert_async"}


class Referee:
    """A reference and a candidate that passed its trials. Raises WrongResultError if one fails."""

    def __init__(
        self,
        problem: Problem,
        load_candidate: Callable[[], Implementation],
        device: torch.device,
        seed: int,
        given_trials: int,
        domain: str,
        tolerance: float | None,
        backward: bool,
    ) -> None:
        """`given_trials` is the number of trials on the problem's own inputs."""
        seeds = iter(partial(random.Random(seed).randrange, 2**31), -1)  # never ends
        state = parameters.state_of(problem.reference.function)
        buffers = {k: t.clone() for k, t in state.items() if not isinstance(t, torch.nn.Parameter)}
        self.reference = replace(problem.reference, state=state, initial_state=buffers)
        self.caller = Caller(problem, device)
        self.oracle = Oracle(self.caller, self.reference)
        self.is_in_eval_mode, earlier_threads = False, set(threading.enumerate())
        not_finite, is_random = self._inspect_reference(seeds, backward)
        self.threads = ThreadClock(ignored=set(threading.enumerate()) - earlier_threads)

        module = parameters.module_of(problem.reference.function)
        functions = FunctionGuard({type(inner) for inner in module.modules()} if module else ())
        frames, start_s = compiled_frame_count(), time.monotonic()
        loaded = load_candidate()
        self.candidate_is_reference = loaded is problem.reference
        self.candidate = self._set_up_candidate(loaded, functions)
        self.load_s = time.monotonic() - start_s

        dtypes = self.reference_operators.product_dtypes
        judge = Judge(product_precisions(dtypes, self.input_dtypes, device), tolerance)
        self.trials = Trials(
            self.caller, self.oracle, self.candidate, judge, functions, seeds, not_finite, is_random
        )
        self._first_trial()
        for _ in range(given_trials - 1):
            self.trials.on_given_inputs("on the problem's inputs")
        # Recording a compiled function's operators would make it run eagerly.
        is_compiled = compiled_frame_count() > frames
        with eagerly():  # for a candidate that was compiled before it was loaded
            self.candidate_operators = None if is_compiled else self._try_unwritten_memory()
        self._try_other_parameters(domain)
        self._try_other_inputs(domain)

    def _inspect_reference(self, seeds: Iterator[int], backward: bool) -> tuple[int, bool]:
        """Returns the reference's count of inf and NaN, and whether it uses random numbers."""
        caller, label = self.caller, self.reference.label
        draw = caller.inputs.draw(next(seeds))
        caller.inputs.detect_fixed_values(draw)
        self.input_dtypes = {one.dtype for one in draw.storages if one.is_floating_point()}
        call, is_random = self._first_call(draw)
        if is_random and (module := parameters.module_of(self.reference.function)):
            module.eval()
            self.is_in_eval_mode = True
            call, is_random = self._first_call(draw)
        require_comparable(call.results, label)
        if backward:
            seed_generators(next(seeds), caller.device)
            caller.output_gradients = {
                name: torch.randn(output.numel(), dtype=output.dtype, device=output.device)
                for name, output in call.results.items()
                if isinstance(output, torch.Tensor) and is_plain_float(output)
            }
            del call
            call, _ = self._first_call(draw)
            if not any("gradient" in name for name in call.results):
                raise UnsupportedError(
                    f"workload.backward: no output of {label} has a gradient for an input or a "
                    "parameter. Remove that key."
                )
        tensors = self.oracle.tensors_of(call).values()
        not_finite, total = sum(map(count_not_finite, tensors)), sum(t.numel() for t in tensors)
        outputs = (one for name, one in call.results.items() if "gradient" not in name)
        self._result_elements = sum(torch.as_tensor(one).numel() for one in outputs)
        if not_finite == total:
            cause = "only inf and NaN" if total else "nothing, and changes no input"
            raise UnsupportedError(f"{label} returns {cause}, so no candidate can be judged.")
        return not_finite, is_random

    def _first_call(self, draw: Draw) -> tuple[Call, bool]:
        """Records the reference's operators, and which inputs it writes to."""
        caller, before = self.caller, draw.tensors()
        # The call copies its inputs into place again, which counts as one write.
        placed = {i: version_of(t) + 1 for i, t in caller.inputs.place(draw).tensors().items()}
        self.reference_operators, initial = OperatorRecorder(), self.reference.initial_state
        versions = {name: version_of(tensor) for name, tensor in self.reference.state.items()}
        with eagerly():
            call = caller.call(self.reference, draw, "on its own inputs", self.reference_operators)
        for index, tensor in call.inputs.tensors().items():
            # The version shows writes of equal values, and the bits show a custom kernel's writes.
            if version_of(tensor) > placed[index] or not are_identical(tensor, before[index]):
                self.oracle.written.add(index)
        state = self.reference.state
        if written := [k for k in state if k not in initial and version_of(state[k]) > versions[k]]:
            initial |= {name: state[name].detach().clone() for name in written}  # as buffers are
            return self._first_call(draw)
        self.oracle.updated = [
            name
            for name, values in initial.items()
            # A count of the calls, such as num_batches_tracked, is bookkeeping and no result.
            if values.is_floating_point() or values.numel() > 1
            if not are_identical(state[name], values)
        ]
        return call, caller.used_random_numbers(draw)

    def untimed_calls(self, impl: Implementation) -> Task:
        """For calls that are not sampled. Its `prepare` gives each fresh inputs."""
        caller, bound = self.caller, list[Callable[[], object]]()

        def prepare() -> None:
            caller.restore_settings(self.candidate.label)
            bound[:] = caller.prepare(impl, caller.inputs.draw(next(self.trials.seeds)))[:1]

        def run() -> object:
            with caller.grad_mode(), blamed_on(impl.label, "after its checks", impl.path):
                return bound[0]()

        return Task(run, caller.device, caller.synchronize, prepare)

    def _set_up_candidate(self, loaded: Implementation, functions: FunctionGuard) -> Implementation:
        self.caller.restore_settings(loaded.label)
        functions.require_unchanged(loaded.label)
        if self.is_in_eval_mode and (module := parameters.module_of(loaded.function)):
            module.eval()
        # The candidate may share the reference's tensors.
        parameters.assign_state(self.reference.initial_state, self.reference)
        state = parameters.matched_state(self.reference.state, loaded.function)
        initial = {k: state[k].detach().clone() for k in self.reference.initial_state if k in state}
        return replace(loaded, state=state, initial_state=initial)

    def _first_trial(self) -> None:
        """A candidate may have folded constants into its weights, or have initialized them anew.

        So it runs with its own values first, and if that fails, with the reference's.
        """
        if names := parameters.differing_state(self.reference, self.candidate):
            with suppress(WrongResultError, UnsupportedError):
                self.trials.on_given_inputs("on the problem's inputs")
                return
            values = self.reference.state | self.reference.initial_state
            parameters.assign_state({name: values[name] for name in names}, self.candidate)
        self.trials.on_given_inputs("on the problem's inputs")

    def _try_unwritten_memory(self) -> OperatorRecorder | None:
        """Fills new memory with NaN, since reused memory may hold the right values by luck."""
        operators = OperatorRecorder(poisons_empty=True)
        try:
            when = "with NaN in the memory that torch.empty gives"
            self.trials.on_given_inputs(when, "unwritten", operators)
        except UserCodeError:
            self.caller.synchronize()
            self.trials.skip("unwritten", "the candidate cannot run under a torch dispatch mode")
            return None
        return operators

    def _try_other_parameters(self, domain: str) -> None:
        names = parameters.constant_state(self.reference, self.candidate)
        if names and domain != "given":
            with parameters.randomized(names, self.reference, self.candidate):
                when = f"with other values in {', '.join(names)}"
                self.trials.on_given_inputs(when, "parameters")

    def _try_other_inputs(self, domain: str) -> None:
        asserting = _ASSERTING.intersection(self.reference_operators.names)
        for kind, variations in variations_for(domain, self._result_elements).items():
            if asserting and self.caller.device.type == "cuda":
                self.trials.skip(kind, f"{min(asserting)} asserts its inputs' range")
            else:
                self.trials.on_varied_inputs(kind, variations)
