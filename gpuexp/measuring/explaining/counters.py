"""explain=counters: runs the point again under Nsight Compute."""

import gc
import re
import tempfile
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.measuring.explaining.replay import replay_under
from gpuexp.results.metrics.own import add_own_metrics, declare
from gpuexp.results.record import Record
from gpuexp.results.stored import Config
from gpuexp.results.tables import COUNTERS, DRAM_BYTES, SHAPES, add_table, is_explained
from gpuexp.support.cuda_tools import find_tool
from gpuexp.support.words import gist
from gpuexp.traces.readers.ncu import DRAM_METRICS, METRICS, CounterRow, counter_rows

# ncu replays each launch many times, so with more launches it measures only the top kernels.
_MAX_LAUNCHES, _MAX_NAMES = 30, 6
_MIN_TIME_S = 5
_FLAGS = ("--clock-control=none", "--csv", "--page=raw", "--print-units=base")
_BY_KERNEL = ("--profile-from-start=off", "--print-kernel-base=demangled")
# A range includes the copies, and lets a kernel find the previous one's data in L2.
_AS_ONE_RANGE = ("--replay-mode=app-range",)
# A range's time includes the profiler's pauses (1.17 ms for a 0.71 ms copy), so it is dropped.
_WHOLE_STEP: Any = {"kernel": "(whole step)", "grid": "", "launches": None, "time_s": None}
_FIXES = {
    "ERR_NVGPUCTRPERM": "The driver lets only administrators read the counters. Run as root, give "
    "a container --cap-add=SYS_ADMIN, or have NVreg_RestrictProfilingToAdminUsers=0 set.",
    "resource was unavailable": "Another tool holds the counters. Pause it, as with "
    "'dcgmi profile --pause'.",
}


def add_counters(record: Record, device: torch.device, time_left_s: float) -> None:
    """Call it after the step was freed, since the process under ncu builds the step again."""
    missing, deadline_s = f"{COUNTERS}.csv", time.monotonic() + time_left_s
    try:
        if device.type != "cuda":
            raise UnsupportedError("Counters need a GPU, and this point runs on a CPU.")
        ncu = find_tool("ncu", "Nsight Compute")
        measure = partial(_measure, ncu, record.config, device, deadline_s)
        if not is_explained(record):
            raise UnsupportedError("The step's kernels are unknown, since its trace failed.")
        gc.collect()
        torch.cuda.empty_cache()
        kernels = _kernel_names(record)
        rows = measure([*_BY_KERNEL, *_filter(record, kernels)], METRICS) if kernels else []
    except UnsupportedError as error:
        record.unavailable[missing] = record.unavailable[DRAM_BYTES.name] = str(error)
        return
    record.method["explain"]["counted_kernels"] = sum(row["launches"] for row in rows)
    whole = rows
    if not (rows and record.method["explain"]["kernels"] == 1):
        try:
            whole = [row | _WHOLE_STEP for row in measure(_AS_ONE_RANGE, DRAM_METRICS)]
            rows = whole + rows
        except UnsupportedError as error:
            whole, record.unavailable[DRAM_BYTES.name] = [], str(error)
            record.unavailable[missing] = str(error)
    if rows:
        record.unavailable.pop(missing, None)
        add_table(record, COUNTERS, rows)
    amounts = [row[name] for row in whole for name in ("dram_read_bytes", "dram_written_bytes")]
    if amounts and None not in amounts:
        add_own_metrics(record, {DRAM_BYTES: sum(filter(None, amounts))})
    elif rows:
        declare(record, [DRAM_BYTES])
        record.unavailable.setdefault(DRAM_BYTES.name, "This GPU has no counters for its DRAM.")


def _measure(
    ncu: str,
    config: Config,
    device: torch.device,
    deadline_s: float,
    options: Sequence[str],
    metrics: Sequence[str],
) -> list[CounterRow]:
    exit_code, limit_s = None, deadline_s - time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        (log := Path(scratch, "ncu.csv")).touch()
        command = [ncu, *_FLAGS, *options, f"--log-file={log}", f"--metrics={','.join(metrics)}"]
        if limit_s >= _MIN_TIME_S:
            exit_code, output = replay_under(command, config, device, limit_s)
        text = log.read_text(encoding="utf-8", errors="replace")
    if exit_code is None:
        raise UnsupportedError(
            f"Nsight Compute did not finish within the {max(0, limit_s):.0f} s that the point had "
            "left. Use a longer timeout_s."
        )
    if "==ERROR==" not in text + output and (rows := counter_rows(text)):
        return rows
    raise UnsupportedError(_why_nothing(text, output))


def _kernel_names(record: Record) -> list[str]:
    """Returns each operator's top kernel, longest first. ncu cannot profile a copy or memset."""
    each = (str(row["kernels"]).split("; ") for row in record.tables[SHAPES])
    kernels = ([n for n in names if not n.startswith(("Memcpy", "Memset"))] for names in each)
    return list(dict.fromkeys(names[0] for names in kernels if any(names)))


def _filter(record: Record, names: Sequence[str]) -> list[str]:
    """Limits a long step to its top kernels, with one launch for each grid size."""
    if record.method["explain"]["kernels"] <= _MAX_LAUNCHES:
        return []
    patterns = [".*".join(re.findall(r"\w+", name)) for name in names[:_MAX_NAMES]]
    return [
        "--kernel-name-base=demangled",
        f"--kernel-name=regex:{'|'.join(patterns)}",
        "--filter-mode=per-launch-config",
        "--launch-count=1",
    ]


def _why_nothing(log: str, output: str) -> str:
    if fix := next((fix for sign, fix in _FIXES.items() if sign in log + output), None):
        return fix
    if "Traceback" in output:
        return f"The step failed under Nsight Compute: {gist(output.strip().splitlines()[-1])}"
    said = re.findall(r"^==(?:ERROR|WARNING)== (?!Note:)(.*)", f"{log}\n{output}", re.MULTILINE)
    return f"Nsight Compute measured nothing{': ' + gist(said[0]) if said else '.'}"
