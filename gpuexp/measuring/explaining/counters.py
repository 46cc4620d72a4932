"""explain=counters: runs the point again under Nsight Compute, which runs this module."""

import gc
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

import psutil
import torch

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.device import select_device
from gpuexp.measuring.drivers.base import driver_class
from gpuexp.measuring.placement import on_device
from gpuexp.measuring.point import build_step
from gpuexp.results.metrics.own import add_own_metrics, declare
from gpuexp.results.record import Record
from gpuexp.results.tables import COUNTERS, DRAM_BYTES, SHAPES, add_table, is_explained
from gpuexp.support.processes import module_command, module_environment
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
_WARM_UP_CALLS = 3


def add_counters(record: Record, device: torch.device, time_left_s: float) -> None:
    """Call it after the step was freed, since the process under ncu builds the step again."""
    missing, deadline_s = f"{COUNTERS}.csv", time.monotonic() + time_left_s
    try:
        if device.type != "cuda":
            raise UnsupportedError("Counters need a GPU, and this point runs on a CPU.")
        job = {"config": record.config, "device": str(device), "import_folders": sys.path}
        measure = partial(_measure, _find_ncu(), job, deadline_s)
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
    ncu: str, job: object, deadline_s: float, options: Sequence[str], metrics: Sequence[str]
) -> list[CounterRow]:
    with tempfile.TemporaryDirectory() as scratch:
        job_file, log = Path(scratch, "job.json"), Path(scratch, "ncu.csv")
        job_file.write_text(json.dumps(job), encoding="utf-8")
        log.touch()
        command = [ncu, *_FLAGS, *options, f"--log-file={log}", f"--metrics={','.join(metrics)}"]
        command += module_command("gpuexp.measuring.explaining.counters", str(job_file))
        output = _run(command, deadline_s - time.monotonic())
        text = log.read_text(encoding="utf-8", errors="replace")
    if "==ERROR==" not in text + output and (rows := counter_rows(text)):
        return rows
    raise UnsupportedError(_why_nothing(text, output))


def _find_ncu() -> str:
    homes = filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda"])
    folders = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes)]
    if not (found := shutil.which("ncu", path=os.pathsep.join(folders))):
        raise UnsupportedError(
            "Nsight Compute is not installed. It comes with the CUDA Toolkit. Put its ncu on PATH."
        )
    return found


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


def _run(command: Sequence[str], limit_s: float) -> str:
    too_late = UnsupportedError(
        f"Nsight Compute did not finish within the {max(0, limit_s):.0f} s that the point had "
        "left. Use a longer timeout_s."
    )
    if limit_s < _MIN_TIME_S:
        raise too_late
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        try:
            child = psutil.Popen(command, stdout=output, stderr=output, env=module_environment())
        except OSError as error:
            raise UnsupportedError(f"{command[0]} cannot be run: {error.strerror}.") from None
        try:
            child.wait(limit_s)
        except psutil.TimeoutExpired:
            for process in [*child.children(recursive=True), child]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            raise too_late from None
        output.seek(0)
        return output.read()


def _why_nothing(log: str, output: str) -> str:
    if fix := next((fix for sign, fix in _FIXES.items() if sign in log + output), None):
        return fix
    if "Traceback" in output:
        return f"The step failed under Nsight Compute: {gist(output.strip().splitlines()[-1])}"
    said = re.findall(r"^==(?:ERROR|WARNING)== (?!Note:)(.*)", f"{log}\n{output}", re.MULTILINE)
    return f"Nsight Compute measured nothing{': ' + gist(said[0]) if said else '.'}"


def _replay(job_file: Path) -> None:
    """What Nsight Compute runs: it builds the step again, and profiles one call."""
    job = json.loads(job_file.read_text(encoding="utf-8"))
    sys.path[:], sys.argv[:] = job["import_folders"], ["gpuexp"]
    config, device = job["config"], select_device(job["device"])
    driver = driver_class(config)(config, device)
    with on_device(config["placement"], device), ExitStack() as stack:
        stack.callback(driver.tear_down)
        step = driver.set_up(build_step(config, device))
        if step.tear_down:
            stack.callback(step.tear_down)
        for call in range(_WARM_UP_CALLS + 1):
            if step.prepare:
                step.prepare()
            torch.cuda.synchronize()
            if call == _WARM_UP_CALLS:
                torch.cuda.profiler.start()
            step.run()
        torch.cuda.synchronize()
        torch.cuda.profiler.stop()


if __name__ == "__main__":
    _replay(Path(sys.argv[1]))
