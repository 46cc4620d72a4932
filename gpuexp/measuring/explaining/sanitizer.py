"""explain=sanitizer: calls the step under compute-sanitizer's memory check and its race check."""

import linecache
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from gpuexp.errors import UnsupportedError, UserCodeError
from gpuexp.hardware.cuda.device import capability_of
from gpuexp.measuring.explaining.replay import replay_under
from gpuexp.results.faults import keeping_fault
from gpuexp.results.record import Record
from gpuexp.support.cuda_tools import find_tool
from gpuexp.support.words import gist
from gpuexp.workloads.lookup import workload_of

# torch carves tensors out of large blocks, within which an overrun would look valid.
_VARIABLES = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
# Libraries probe the API with calls that fail. The padding keeps allocations from touching.
_MEMCHECK = ("--report-api-errors=no", "--padding=4096")
# racecheck reports races in sound kernels of cuDNN and cuBLAS. No user could mend a library's.
_LIBRARIES = "cudnn_generated _ZN5cudnn nvjet_ _xmma_ _ZN2at6native pytorch_flash fmha_cutlass"
_NO_LIBRARIES = [f"--kernel-name-exclude=kns={name}" for name in _LIBRARIES.split()]
_FLAGS = ("--print-limit=10", "--show-backtrace=device")
# Of timeout_s, for each of the two checks.
_TIME_SHARE = 0.4
# As in "at scale(float *)+0xb0 in mine.cu:6".
_PLACE = re.compile(r"\bat (?:void )?(.+?)(?:\([^()]*\))?\+0x\w+(?: in (.+?):(\d+))?")


@contextmanager
def sanitized(record: Record, device: torch.device) -> Iterator[None]:
    """It runs before the block that measures, so that it can explain a crash or a wrong result."""
    record.method["sanitizer"] = []
    with keeping_fault(record):
        failure = _run_checks(record, device)
    yield
    if failure:  # only now, since a step that fails anyway should give its own error
        raise UnsupportedError(f"The step cannot run under compute-sanitizer: {failure}")


def _run_checks(record: Record, device: torch.device) -> str | None:
    """Raises if a check finds an error. Returns why the step did not run to its end, or None."""
    if device.type != "cuda":
        raise UnsupportedError("explain=sanitizer needs a GPU, and this point runs on a CPU.")
    program, config = find_tool("compute-sanitizer", "Compute Sanitizer"), record.config
    file = workload_of(config["workload"]).cuda_file(sys.path)
    limit_s = _TIME_SHARE * config["timeout_s"]
    # A CUDA file's outputs take their shapes from a call of the reference, which is not judged.
    kernels = file.build(capability_of(device))[1] if file else []
    own_only = [f"--kernel-name=kne={kernel['symbol']}" for kernel in kernels]
    for tool, flags in ("memcheck", _MEMCHECK), ("racecheck", own_only or _NO_LIBRARIES):
        command = [program, f"--tool={tool}", *_FLAGS, *flags]
        exit_code, output = replay_under(command, config, device, limit_s, _VARIABLES)
        print(output, flush=True)  # into the point's log
        report = "".join(re.findall(r"(?m)^========= ?(.*\n)", output))
        if error := first_error(tool, report, file.source.path.parent if file else Path()):
            raise error
        if exit_code is None:
            return f"{tool} took over {limit_s:.0f} s. Use smaller sizes, or a longer timeout_s."
        if exit_code or "SUMMARY: 0 " not in report:
            errors = re.findall(r"(?m)^[\w.= ]*Error: (.*)", output)[:2]
            return gist("\n".join(errors) or output) or f"{tool} printed nothing."
        record.method["sanitizer"].append(tool)
    return None


def first_error(tool: str, report: str, folder: Path) -> UserCodeError | None:
    """The first entry that names a kernel. The report gives a file's name without its folder."""
    for title, details in re.findall(r"(?m)^(\S.*)\n((?: .*\n)+)", report):
        if places := _PLACE.findall(f"{title}\n{details}")[: 2 if tool == "racecheck" else 1]:
            kernel, file, line = places[0]
            what = "A race in shared memory" if tool == "racecheck" else title
            lines = [f"{what}, in the kernel {kernel}, by compute-sanitizer's {tool}."]
            for _, name, number in dict.fromkeys(place for place in places if place[1]):
                quoted = linecache.getline(str(folder / name), int(number)).strip()
                lines.append(f"{name}, line {number}: {quoted}".rstrip(": "))
            fields = {"kernel": kernel, "source": file or None, "line": int(line) if line else None}
            return UserCodeError("\n".join(lines), kind=tool, **fields)
    return None
