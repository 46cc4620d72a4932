"""The tokens, items and FLOPs in a program's step, and how they were found."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from gpuexp.measuring.drivers.program_runs import Runs
from gpuexp.measuring.drivers.program_steps import Window, usual_calls
from gpuexp.support.units import counted, format_seconds, significant
from gpuexp.support.words import gist
from gpuexp.workloads.base import Arithmetic
from gpuexp.workloads.counting import dominant_dtype, why_no_single_peak
from gpuexp.workloads.program import RUN
from gpuexp.workloads.program.outputs import WORK

# From this step time on, the hooks' share was under 2% on a CPU.
_SHORT_STEP_S = 0.01
_KINDS = {
    "optimizer": "A step ends when the optimizer has stepped",
    "forward": "No optimizer stepped, so a step runs from one call of the model to the next",
    "pattern": "A step ends with each line that matches workload.step",
}
_SOURCES = {
    "tokens": "Tokens ({} a step) are the ids that the model was given, padding included.",
    "loader": "Items ({} a step) are the rows of the DataLoader's batches.",
    "input": "Items ({} a step) are the rows of the model's first input.",
}


class Work:
    """That of all processes together. A number of the user's, in workload.metrics, comes first."""

    def __init__(self, runs: Runs, window: Window) -> None:
        self._runs, self._window, self._counts = runs, window, runs.reports.all_of("counted")
        names = [name for name in WORK if name in runs.numbers[0]]
        self.given = {name: fmean(one[name] for one in runs.numbers) for name in names}
        first, last, self._calls = window.steps[0], window.steps[-1], usual_calls(window.steps)
        self._size, self._source = fmean(step.size for step in window.steps), last.source
        for steps in (steps for steps in runs.processes.values() if last not in steps):
            timed = [s for s in steps if first.start_s < s.end_s <= last.end_s]
            usual = [s for s in timed if s.calls == self._calls]
            self._size += fmean(s.size for s in usual or steps)
        counted_size = sum(count["size"] for count in self._counts)
        # Inside a compiled function, the model's inputs show only in the step that is counted.
        if counted_size and (self._counts[0]["source"] != self._source or not self._size):
            self._size, self._source = counted_size, self._counts[0]["source"]
        self._scale = self._size / counted_size if counted_size else 1.0

    def amount(self, noun: str) -> float | None:
        """Its "tokens" or its "items"."""
        is_found = (noun == "tokens") == (self._source == "tokens")
        return self.given.get(noun) or (self._size if is_found else 0) or None

    def why_no(self, name: str) -> str:
        errors = self._runs.reports.all_of(f"why_no_{name}") or self._runs.reports.all_of("error")
        return gist(errors[0]).rstrip(".") if errors else "the program failed or ended in that step"

    def arithmetic(self) -> Arithmetic:
        by_dtype = sum((Counter(count["flops_by_dtype"]) for count in self._counts), Counter[str]())
        why = next((count["unknown"] for count in self._counts if count["unknown"]), None)
        if not self._runs.processes:
            why = "FLOPs are counted only in the steps of a PyTorch program."
        elif len(self._counts) != len(self._runs.processes):
            why = f"Counting a step failed: {self.why_no('counted')}."
        elif not (by_dtype or why):
            why = "The step has no matrix product, convolution or attention."
        remedy = "If it prints them, use workload.metrics.flops."
        unavailable = {"flops": f"{why} {remedy}"} if why else {}
        if not (dtype := dominant_dtype(by_dtype)):
            unavailable["mfu"] = why_no_single_peak(by_dtype)
        flops = self.given.get("flops") or (None if why else round(by_dtype.total() * self._scale))
        return Arithmetic(dtype, flops, unavailable, bool(flops), self.given.get("bytes"))

    def sentences(self) -> Iterator[str]:
        runs, window = self._runs, self._window
        if window.kind == RUN:
            if errors := runs.reports.all_of("error"):
                yield f"A step is a whole run, since its own cannot be followed: {errors[0]}."
            elif count := len(runs.reports.steps_to_time(takes_forward_calls=True)):
                yield f"A step is a whole run, since that has only {count} of its own."
            if runs.keys.server and len(window.steps) == 1:
                yield "The client ran once, so small differences may be chance. Try repeats=3."
            return
        if window.time_s < _SHORT_STEP_S and (hook_s := fmean(s.hook_time_s for s in window.steps)):
            cost = f"{format_seconds(hook_s)} ({hook_s / window.time_s:.0%})"
            yield f"If the host is the bound, at least {cost} of the time is gpuexp's own hooks."
        calls = f", and calls a model {self._calls[0]} times" if self._calls[0] > 1 else ""
        yield f"{_KINDS[window.kind]}{calls}."
        if self._size and not self.given.keys() & {"tokens", "items"}:
            yield _SOURCES[self._source].format(f"{self._size:,.0f}")
        if len(runs.processes) > 1:
            yield f"Work is summed over {len(runs.processes)} processes."
        if self._scale != 1 and "flops" not in self.given and self.arithmetic().flops:
            yield f"Steps differ in size, so one's FLOPs were scaled by {significant(self._scale)}."
        if window.left_out:
            causes = "an evaluation, a checkpoint, a compilation, a new shape or a skipped update"
            yield f"The time leaves out {counted(window.left_out, 'step')} with {causes}."
        if runs.was_ended:
            yield f"gpuexp ended the program after timing {counted(len(window.steps), 'step')}."
