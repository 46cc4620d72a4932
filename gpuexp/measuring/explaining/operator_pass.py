"""explain=operators: traces a few more calls of the step, and attributes their time."""

import gzip
import math
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import torch
from torch.profiler import record_function

from gpuexp.counting.call import Call
from gpuexp.counting.observer import observe
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.cuda.private_torch import has_compiled
from gpuexp.hardware.peaks import compute_peak, peak_bandwidth_gb_s
from gpuexp.measuring.timing import Timing
from gpuexp.monitors.trace import TRACE_DIR, profiled
from gpuexp.results.record import Record
from gpuexp.results.tables import COUNTERS, GROUPS, OPERATORS, SHAPES, add_table
from gpuexp.support.words import gist
from gpuexp.timers.base import Task
from gpuexp.traces.files import read_trace
from gpuexp.traces.operators.formulas import Work
from gpuexp.traces.operators.losses import losses_of
from gpuexp.traces.operators.operands import Signature, signatures
from gpuexp.traces.operators.profile import MAX_SHAPE_ROWS, Peaks, group_rows, operator_rows
from gpuexp.traces.operators.steps import STEP_LABEL, UNCAPTURED_LABEL, TracedSteps, traced_steps
from gpuexp.workloads.base import Step

_TRACE_FILE = f"{TRACE_DIR}/operators.json.gz"
_NEEDS_OWN_PROCESS = (
    "Nsight Compute must start the process itself, and replays each kernel alone. So it works for "
    "the points of a sweep, but not for several ranks or for a function in your own process."
)
_TRACED_S, _MAX_CALLS = 0.1, 10
_DTYPES = ("fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8")
# A card at its power limit takes about this long to settle at its sustained clock.
_MAX_LOAD_S = 1.0


@dataclass(frozen=True)
class OperatorPass:
    steps: TracedSteps | None
    has_file: bool = False
    # Why `steps` is None.
    why_not: str = ""
    add_more: Callable[[Record], None] = lambda _: None

    def add_to(self, record: Record) -> None:
        """The record must already have its time_s."""
        if self.steps is None:
            record.unavailable[f"{OPERATORS}.csv"] = self.why_not
        else:
            _add_tables(record, self.steps)
            self.add_more(record)
        if self.has_file:
            record.method["explain"]["trace"] = _TRACE_FILE
        if record.config["explain"] == "counters":  # add_counters removes this if it runs
            record.unavailable[f"{COUNTERS}.csv"] = _NEEDS_OWN_PROCESS


def trace_operators(step: Step, task: Task, timing: Timing, folder: Path | None) -> OperatorPass:
    """A failure here does not fail the point. Without a folder, the trace is not kept."""
    call_time_s, measurement = timing.pace.call_time_s, timing.measurement
    timed_s = sum(map(sum, measurement.blocks)) * measurement.calls_per_sample
    calls = int(task.agree(min(_MAX_CALLS, math.ceil(_TRACED_S / call_time_s))))
    is_on_gpu = task.device.type == "cuda"
    load_calls = int(task.agree(min(timed_s, _MAX_LOAD_S) / call_time_s)) if is_on_gpu else 0
    try:
        with tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "operators.json")
            _record(step, task, calls, load_calls, path)
            has_file, trace = keep_trace(path, folder), read_trace(path)
        if task.prepare:
            task.prepare()
        counted = _count_calls(step, task.device)
        return OperatorPass(traced_steps(trace, counted, is_on_gpu, not task.prepare), has_file)
    except (UnsupportedError, ConfigError) as error:
        return OperatorPass(None, why_not=str(error))
    except Exception as error:
        cause = f"{type(error).__name__}: {gist(str(error))}"
        return OperatorPass(None, why_not=f"Tracing the step failed ({cause}).")


def _record(step: Step, task: Task, calls: int, load_calls: int, path: Path) -> None:
    load = partial(task.run_untimed, load_calls)
    # A hook on the modules would make compiled code compile again.
    with profiled(path, {}, once_prepared=load, labels_modules=not has_compiled()):
        # This call fills the GPU's queue, and absorbs the profiler's first-call overhead.
        _call(task, task.run, "gpuexp: leading in")
        for _ in range(calls):
            _call(task, task.run, STEP_LABEL)
        task.synchronize()
        if step.uncaptured:
            with suppress(torch.OutOfMemoryError):  # the graph may hold the memory it needs
                _call(task, step.uncaptured, UNCAPTURED_LABEL)
            task.synchronize()


def _call(task: Task, run: Callable[[], object], label: str) -> None:
    if task.prepare:
        task.prepare()
    with record_function(label):
        run()


def keep_trace(source: Path, folder: Path | None) -> bool:
    if folder is None:
        return False
    (target := folder / _TRACE_FILE).parent.mkdir(exist_ok=True)
    with source.open("rb") as plain, gzip.open(target, "wb", compresslevel=3) as packed:
        shutil.copyfileobj(plain, packed)
    return True


def _add_tables(record: Record, steps: TracedSteps) -> None:
    time_s = record.metrics["time_s"]
    # Work between steps, such as flushing the cache, would count towards gpu_busy too.
    gpu_busy = record.metrics.get("gpu_busy", 0) if steps.are_in_a_row else 0
    profile = steps.profile(time_s, _peaks(record), gpu_busy)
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


def _peaks(record: Record) -> Peaks:
    device, overrides = record.environment["device"], record.config["peaks"]
    in_fp16 = record.method["precision"]["allow_fp16_accumulation"]
    by_dtype = {dtype: compute_peak(device, dtype, overrides, in_fp16) for dtype in _DTYPES}
    tflops = {dtype: peak.tflops for dtype, peak in by_dtype.items() if peak}
    return Peaks(tflops, peak_bandwidth_gb_s(device, overrides))


def _count_calls(step: Step, device: torch.device) -> dict[Signature, Work]:
    """Calls that a trace cannot tell apart get their mean, which keeps their sum right."""
    calls = defaultdict[Signature, list[Work]](list)

    def add(call: Call, flops: int, moved_bytes: int | None, dtype: str | None) -> None:
        arguments = call.arguments.values()
        tensors = [one for one in arguments if _has_shape(one) and one.ndim]
        lists = (one for one in arguments if isinstance(one, list | tuple))
        listed = [tuple(part.shape) for one in lists for part in one if _has_shape(part)]
        name, shapes = f"{call.namespace}::{call.name}", [tuple(t.shape) for t in tensors]
        for key in signatures(name, shapes, listed, tensors[0].element_size() if tensors else None):
            calls[key].append(Work(flops, moved_bytes, dtype))

    observe(step.uncaptured or step.run, device, add)
    return {key: _mean(works) for key, works in calls.items()}


def _mean(works: list[Work]) -> Work:
    sizes = [work.bytes for work in works if work.bytes is not None]
    mean_bytes = fmean(sizes) if len(sizes) == len(works) else None
    return Work(fmean(work.flops or 0 for work in works) or None, mean_bytes, works[0].dtype)


def _has_shape(value: object) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_nested
