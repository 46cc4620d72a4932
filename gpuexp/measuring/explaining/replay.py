"""What Nsight Compute runs: it builds a point's step again, and shows it one call."""

import json
import sys
from contextlib import ExitStack
from pathlib import Path

import torch

from gpuexp.hardware.cuda.device import describe_device, select_device
from gpuexp.measuring.drivers.base import Bench, driver_class
from gpuexp.measuring.placing.on_device import on_device
from gpuexp.measuring.point import build_step

_WARM_UP_CALLS = 3


def main(job_file: Path) -> None:
    job = json.loads(job_file.read_text(encoding="utf-8"))
    sys.path[:], sys.argv[:] = job["import_folders"], ["gpuexp"]
    config, device = job["config"], select_device(job["device"])
    driver = driver_class(config)(Bench(config, device, describe_device(device)))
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
    main(Path(sys.argv[1]))
