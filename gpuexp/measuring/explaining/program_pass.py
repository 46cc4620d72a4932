"""explain=operators for a program: the operators of its steps, or else its kernels and copies."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.measuring.drivers.program_runs import Runs
from gpuexp.measuring.drivers.program_steps import Schedule, Window
from gpuexp.measuring.explaining.operator_pass import OperatorPass, keep_trace
from gpuexp.monitors.trace import trace_totals
from gpuexp.results.record import Record
from gpuexp.results.tables import PERCENTILES, add_table
from gpuexp.support.words import gist
from gpuexp.traces import cupti
from gpuexp.traces.capture import collect
from gpuexp.traces.events import Intervals
from gpuexp.traces.files import TraceSet, read_paths, read_trace
from gpuexp.traces.lanes import split_into_lanes
from gpuexp.traces.names import HOST
from gpuexp.traces.operators.call_times import calls_on_gpu, with_overlaps_shared
from gpuexp.traces.operators.calls import Attribution
from gpuexp.traces.operators.steps import TracedSteps, traced_steps
from gpuexp.traces.schema import Summary
from gpuexp.traces.summary import summarize
from gpuexp.workloads.program import RUN
from gpuexp.workloads.program.running import ProgramError

_WARMUP_STEPS, _MAX_STEPS = 2, 1000


def explain(runs: Runs, window: Window, why_no_trace: str, folder: Path | None) -> OperatorPass:
    """Of several ranks, it explains the first. A failure here does not fail the point."""
    try:
        if not runs.processes:
            return _trace_kernels(runs, window, folder)
        if not (paths := runs.reports.all_of("trace")):
            raise UnsupportedError(f"Tracing the steps failed: {why_no_trace}.")
        trace = read_trace(Path(paths[0]))
        steps = traced_steps(trace, {}, bool((trace.events["kind"] != HOST).any()), True)
        return OperatorPass(steps, keep_trace(trace.path, folder))
    except (UnsupportedError, ConfigError, ProgramError) as error:
        return OperatorPass(None, why_not=gist(str(error)))


def _add_kernels(summary: Summary, steps: int, record: Record) -> None:
    record.method["explain"]["losses"] = []  # most of a run's idle time is its start-up
    add_table(record, PERCENTILES, summary["percentiles"])
    for name, total in trace_totals(summary).items():
        if total is not None and (total or "collective" not in name):
            record.metrics[name] = total / steps
            record.unavailable.pop(name, None)


def _trace_kernels(timed: Runs, window: Window, folder: Path | None) -> OperatorPass:
    """Runs the program once more, with CUPTI's library in each of its processes."""
    (scratch := timed.scratch / "kernels").mkdir()
    is_run = window.kind == RUN
    counts = (0, 1) if is_run else (_WARMUP_STEPS, min(len(window.steps), _MAX_STEPS))
    policy = {"warmup": counts[0], "iterations": counts[1], "warmup_s": 0, "use_mean": True}
    injection = cupti.variables(scratch, 0, timed.deadline_s - time.monotonic())
    traced = replace(
        timed,
        keys=replace(timed.keys, step=RUN) if is_run else timed.keys,
        schedule=Schedule(policy, True),
        variables={**timed.variables, **injection},
        log=timed.scratch / timed.log.name,
    ).measure()
    paths, problems = collect(scratch)
    if problems or not paths:
        raise UnsupportedError(" ".join(problems) or "The program ran nothing on a GPU.")
    offset_s, steps = time.time() - time.monotonic(), len(traced.steps)
    start_ns = int(1e9 * (offset_s + traced.steps[0].start_s))
    end_ns = int(1e9 * (offset_s + traced.steps[-1].end_s))
    traces = [
        replace(trace, events=trace.events[trace.events["start_ns"].between(start_ns, end_ns)])
        for trace in read_paths(paths).traces
    ]
    if not (traces := [trace for trace in traces if len(trace.events)]):
        raise UnsupportedError("The program ran nothing on a GPU in its steps.")
    summary = summarize(TraceSet(traces, split_into_lanes(traces), []))
    busiest = max(traces, key=lambda trace: Intervals.of(trace.events).total_ns)
    work = busiest.events[busiest.events["device"] == busiest.events["device"].mode()[0]]
    calls = calls_on_gpu(Attribution(busiest.host), with_overlaps_shared(work))
    busy_s = Intervals.of(work).total_ns / steps / 1e9
    # Without `are_in_a_row`, NVML's utilization does not bound the idle time.
    found = TracedSteps(calls, steps, [], busy_s, window.time_s - busy_s, are_in_a_row=False)
    return OperatorPass(
        found, keep_trace(busiest.path, folder), add_more=partial(_add_kernels, summary, steps)
    )
