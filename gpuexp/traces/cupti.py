"""Builds the library that records any CUDA program's kernels and copies, and finishes its files."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from gpuexp.errors import UnsupportedError
from gpuexp.support.cuda_tools import cache_folder, toolkit_homes
from gpuexp.support.words import gist
from gpuexp.traces.injected import gpuexp_capture as protocol

_SOURCE = Path(__file__).with_name("injected") / "cupti.c"
_NEEDS = "The kernels of a program without torch are recorded through CUPTI, which needs"
_END_BYTES = 2**20


def variables(folder: Path, delay_s: float, duration_s: float) -> dict[str, str]:
    """Raises UnsupportedError if the library cannot be built."""
    window = f"{1e6 * delay_s:.0f} {1e6 * duration_s:.0f} {folder.resolve()}"
    return {protocol.INJECTION_VARIABLE: str(_library()), "GPUEXP_CUPTI": window}


def _library() -> Path:
    # torch's wheels come first, since they are known to suit the driver.
    roots = [one for path in sys.path for one in sorted(Path(path).glob("nvidia/cu*"))]
    for home in toolkit_homes():
        roots += [Path(home), Path(home, "extras/CUPTI")]
    found = (path for root in roots for path in sorted(root.glob("lib*/libcupti.so*")))
    if (cupti := next(found, None)) is None:
        raise UnsupportedError(f"{_NEEDS} a CUDA build of torch, or CUDA_HOME set to a toolkit.")
    # Triton has the headers that those wheels lack.
    roots += [Path(path, "triton/backends/nvidia") for path in sys.path]
    headers = [f"-I{root}/include" for root in (cupti.parents[1], *roots)]
    name = hashlib.sha256(_SOURCE.read_bytes() + bytes(cupti.resolve())).hexdigest()[:16]
    cache = cache_folder() / "gpuexp"
    if (library := cache / f"cupti-{name}.so").exists():
        return library
    if (compiler := shutil.which(os.environ.get("CC", "cc"))) is None:
        raise UnsupportedError(f"{_NEEDS} a C compiler. Install gcc, or name one in CC.")
    partial = library.with_suffix(f".{os.getpid()}")
    linked = [str(cupti), f"-Wl,-rpath,{cupti.parent}", "-l:libstdc++.so.6", "-pthread"]
    command = [compiler, "-O2", "-shared", "-fPIC", *headers, str(_SOURCE), *linked]
    try:
        cache.mkdir(parents=True, exist_ok=True)
        subprocess.run([*command, "-o", str(partial)], check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = gist(getattr(error, "stderr", None) or str(error))
        raise UnsupportedError(f"{_NEEDS} a small library. Building it failed: {cause}") from error
    return partial.replace(library)


def complete_traces(folder: Path) -> None:
    """Closes each file's JSON after its last whole line, since its process may have been killed."""
    for path in folder.glob(f"*{protocol.CUPTI_SUFFIX}"):
        state_file = path.with_suffix(protocol.STATE_SUFFIX)
        with path.open("r+b") as file:
            start = file.seek(max(0, path.stat().st_size - _END_BYTES))
            end = file.read().rfind(b"},\n")
            file.seek(start + end + 1)
            file.write(b"]}\n")
            file.truncate()
        state = json.loads(state_file.read_text())
        if end >= 0:
            path.replace(folder / state["trace"])
            state_file.write_text(json.dumps(state | {"state": protocol.SAVED}))
        elif state["state"] == protocol.SAVED and not state["exiting"]:
            note = "it ran nothing on the GPU while it was recorded. Change --delay or --duration"
            state_file.write_text(json.dumps(state | {"state": protocol.FAILED, "note": note}))
        elif state["state"] in (protocol.RECORDING, protocol.SAVED):  # it only started CUDA
            state_file.unlink()
