"""explain=operators: traces a few further calls, and says where their time goes."""

import gzip
import math
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from torch.profiler import record_function

from gpuexp.counting.observer import observe
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.cuda.private_torch import is_profiler_running
from gpuexp.hardware.peaks import compute_peak, peak_bandwidth_gb_s
from gpuexp.measuring.explaining.ledger import Ledger
from gpuexp.measuring.explaining.module_labels import modules_labelled
from gpuexp.monitors.trace import TRACE_DIR
from gpuexp.results.explained import COUNTERS, GROUPS, OPERATORS, SHAPES
from gpuexp.results.record import Record
from gpuexp.results.tables import add_table
from gpuexp.support.words import gist
from gpuexp.timers.base import Task
from gpuexp.timers.cupti import SESSION_MARGIN_S
from gpuexp.traces.files import read_trace
from gpuexp.traces.injected.gpuexp_capture.recorder import Recorder
from gpuexp.traces.operators.accounts import MAX_SHAPE_ROWS, Roofs, group_rows, operator_rows
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.steps import STEP_LABEL, UNCAPTURED_LABEL, TracedSteps, traced_steps
from gpuexp.workloads.base import Step

_TRACE_FILE = f"{TRACE_DIR}/operators.json.gz"
_NOT_ALONE = (
    "Nsight Compute must start a point's process itself, and replays each kernel alone. So it "
    "serves the points of a sweep, and neither ranks nor a function in your own process."
)
_TRACED_S, _MAX_CALLS = 0.1, 10
_DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8")
# A card at its power limit takes about this long to come down to its lasting clock.
_MAX_LOAD_S = 1.0


@dataclass(frozen=True)
class OperatorPass:
    steps: TracedSteps | None
    has_file: bool = False
    # If there are no steps.
    why_not: str = ""

    def add_to(self, record: Record) -> None:
        """The record must have its time."""
        if self.steps is None:
            record.unavailable[f"{OPERATORS}.csv"] = self.why_not
        else:
            _add_tables(record, self.steps)
        if self.has_file:
            record.method["explain"]["trace"] = _TRACE_FILE
        if record.config["explain"] == "counters":  # until a point that runs alone has tried
            record.unavailable[f"{COUNTERS}.csv"] = _NOT_ALONE


def trace_operators(
    step: Step, task: Task, call_time_s: float, timed_s: float, folder: Path | None
) -> OperatorPass:
    """Whatever goes wrong here costs no timed figure. Without a folder, no trace is kept."""
    calls = int(task.agree(min(_MAX_CALLS, math.ceil(_TRACED_S / call_time_s))))
    is_on_gpu = task.device.type == "cuda"
    load_calls = int(task.agree(min(timed_s, _MAX_LOAD_S) / call_time_s)) if is_on_gpu else 0
    try:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "operators.json")
            _record(step, task, calls, load_calls, path)
            if folder:
                _pack(path, folder / _TRACE_FILE)
            trace = read_trace(path)
        if task.prepare:
            task.prepare()
        ledger = Ledger()
        observe(step.uncaptured or step.run, task.device, ledger.add)
        counted = ledger.work_by_signature()
        return OperatorPass(traced_steps(trace, counted, is_on_gpu, not task.prepare), bool(folder))
    except (UnsupportedError, ConfigError) as error:
        return OperatorPass(None, why_not=str(error))
    except Exception as error:
        cause = f"{type(error).__name__}: {gist(str(error))}"
        return OperatorPass(None, why_not=f"Tracing the step failed ({cause}).")


def _record(step: Step, task: Task, calls: int, load_calls: int, path: Path) -> None:
    if is_profiler_running():
        raise UnsupportedError("torch's profiler is running already.")
    recorder = Recorder(torch)
    with modules_labelled():
        try:
            recorder.start(once_prepared=lambda: task.run_untimed(load_calls))
            time.sleep(SESSION_MARGIN_S)
            # It fills the GPU's queue, and bears what a profiler does at a first call.
            _call(task, task.run, "gpuexp: leading in")
            for _ in range(calls):
                _call(task, task.run, STEP_LABEL)
            task.synchronize()
            if step.uncaptured:
                with suppress(torch.OutOfMemoryError):  # the graph's memory is not free for it
                    _call(task, step.uncaptured, UNCAPTURED_LABEL)
                task.synchronize()
            time.sleep(SESSION_MARGIN_S)
        finally:
            recorder.save(path, {})


def _call(task: Task, run: Callable[[], object], label: str) -> None:
    if task.prepare:
        task.prepare()
    with record_function(label):
        run()


def _pack(source: Path, target: Path) -> None:
    target.parent.mkdir(exist_ok=True)
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(plain, packed)


def _add_tables(record: Record, steps: TracedSteps) -> None:
    time_s = record.metrics["time_s"]
    # What is done between two steps, such as flushing the cache, keeps the GPU busy too.
    gpu_busy = record.metrics.get("gpu_busy", 0) if steps.are_in_a_row else 0
    profile = steps.profile(time_s, _roofs(record), gpu_busy)
    add_table(record, OPERATORS, operator_rows(profile))
    add_table(record, SHAPES, operator_rows(profile, by_shapes=True)[:MAX_SHAPE_ROWS])
    add_table(record, GROUPS, group_rows(profile))
    record.method["explain"] = {
        "steps": steps.steps,
        "traced_step_s": steps.busy_s + steps.gaps_s,
        "scale": steps.scale_to(time_s),
        "losses": losses_of(profile, steps.waits),
        "kernels": round(profile.kernels),
    }


def _roofs(record: Record) -> Roofs:
    device, peaks = record.environment["device"], record.config["peaks"]
    in_fp16 = record.method["precision"]["allow_fp16_accumulation"]
    by_dtype = {dtype: compute_peak(device, dtype, peaks, in_fp16) for dtype in _DTYPES}
    tflops = {dtype: peak.tflops for dtype, peak in by_dtype.items() if peak}
    return Roofs(tflops, peak_bandwidth_gb_s(device, peaks))
