"""What a step launches and moves, from a profiler's trace of a few further calls."""

import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.cuda.private_torch import is_profiler_running
from gpuexp.monitors.base import Monitor, Report
from gpuexp.timers.base import Task
from gpuexp.timers.cupti import SESSION_MARGIN_S
from gpuexp.traces.injected.gpuexp_capture.recorder import Recorder
from gpuexp.traces.schema import Summary, Traffic
from gpuexp.traces.summary import summarize_files

TRACE_DIR = "trace"
_GPU_METRICS = (
    "trace_kernels",
    "trace_nccl_kernels",
    "trace_copy_bytes",
    "trace_device_copy_bytes",
)


@dataclass
class TraceMonitor(Monitor):
    """A profiler slows what it watches, so all the work is done after the timing."""

    calls: int
    needs_window = False
    metrics = (*_GPU_METRICS, "trace_collectives", "trace_collective_bytes")

    def run_pass(self, task: Task, folder: Path, report: Report) -> None:
        calls = 1 if task.prepare else self.calls  # so that the trace holds no prepare
        groups = Recorder(torch).groups()
        path = folder / TRACE_DIR / f"rank{groups['rank'] if groups else 0}.json"
        path.parent.mkdir(exist_ok=True)
        if task.prepare:
            task.prepare()
        task.synchronize()
        with profiled(path, {"distributedInfo": groups}):
            for _ in range(calls):
                task.run()
            task.synchronize()
        try:
            summary = summarize_files(path)
        except ConfigError as error:
            raise UnsupportedError(f"The step's trace could not be read. {error}") from error
        report.method["trace"] = {"calls": calls, "copies": summary["copies"]}
        for name, total in trace_totals(summary).items():
            if name in _GPU_METRICS and summary["busy_s"] is None:
                report.unavailable[name] = "The trace has no GPU work."
            elif total is None:
                report.unavailable[name] = "The trace lacks the sizes of some calls."
            else:
                report.metrics[name] = total / calls


@contextmanager
def profiled(path: Path, metadata: Mapping[str, object], **start_options: Any) -> Iterator[None]:
    """Saves a trace of the block, which must end with the device idle."""
    if is_profiler_running():
        raise UnsupportedError("torch's profiler is running already.")
    recorder = Recorder(torch)
    with ExitStack() as stack:
        stack.callback(recorder.discard)  # a start that fails may leave a session running
        recorder.start(**start_options)
        stack.callback(recorder.save, path, metadata)
        time.sleep(SESSION_MARGIN_S)
        yield
        time.sleep(SESSION_MARGIN_S)


def _total_bytes(accounts: Iterable[Traffic]) -> int | None:
    sizes = [account["bytes"] for account in accounts]
    return None if None in sizes else sum(filter(None, sizes))


def trace_totals(summary: Summary) -> dict[str, float | None]:
    copies, collectives = summary["copies"], summary["collectives"].values()
    device_copies = [copies[direction] for direction in ("DtoD", "PtoP") if direction in copies]
    return {
        "trace_kernels": summary["kernels"]["count"],
        "trace_nccl_kernels": summary["nccl_kernels"]["count"],
        "trace_copy_bytes": _total_bytes(copies.values()),
        "trace_device_copy_bytes": _total_bytes(device_copies),
        "trace_collectives": sum(account["count"] for account in collectives),
        "trace_collective_bytes": _total_bytes(collectives),
    }
