"""Builds a point's step again in a new process, for a tool that must start what it watches."""

import json
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from gpuexp.hardware.cuda.device import select_device
from gpuexp.measuring.drivers.base import driver_class
from gpuexp.measuring.placement import on_device
from gpuexp.measuring.point import build_step
from gpuexp.results.stored import Config
from gpuexp.support.cuda_tools import run_tool
from gpuexp.support.processes import module_command

_WARM_UP_CALLS = 3


def replay_under(
    tool: Sequence[str],
    config: Config,
    device: torch.device,
    limit_s: float,
    variables: Mapping[str, str] = {},
) -> tuple[int | None, str]:
    """Returns what `run_tool` does."""
    job = {"config": config, "device": str(device), "import_folders": sys.path}
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        json.dump(job, file)
        file.flush()
        return run_tool([*tool, *module_command(__name__, file.name)], limit_s, variables)


def _replay(job_file: Path) -> None:
    """A profiler watches one warm call, and the sanitizer the first."""
    job = json.loads(job_file.read_text(encoding="utf-8"))
    sys.path[:], sys.argv[:] = job["import_folders"], ["gpuexp"]
    config, device = job["config"], select_device(job["device"])
    driver, is_profiled = driver_class(config)(config, device), config["explain"] == "counters"
    with on_device(config["placement"], device), ExitStack() as stack:
        stack.callback(driver.tear_down)
        set_up = driver.set_up if is_profiled else driver.set_up_unchecked
        step = set_up(build_step(config, device))
        if step.tear_down:
            stack.callback(step.tear_down)
        for call in range(_WARM_UP_CALLS + 1 if is_profiled else 1):
            if step.prepare:
                step.prepare()
            torch.cuda.synchronize()
            if call == _WARM_UP_CALLS:
                stack.enter_context(torch.cuda.profiler.profile())
            step.run()
        torch.cuda.synchronize()


if __name__ == "__main__":
    _replay(Path(sys.argv[1]))
