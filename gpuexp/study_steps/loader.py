"""A step of a set length that waits for its DataLoader. For the study data_loader."""

import time
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate

from gpuexp.workloads.base import Context, Step
from gpuexp.workloads.inputs import Normal
from gpuexp.workloads.spin import Spin


def make(device: torch.device, dtype: torch.dtype, batch: int, **args: Any) -> Step:
    pinned, image = args["pinned"], torch.randn(3, args["side"], args["side"])

    def load(indices: list[int]) -> Any:
        time.sleep(args["load_s"] * batch)  # it uses no core, as if it read from a network
        return default_collate([image] * batch)

    endless: Any = range(2**40)
    loader = DataLoader(
        endless, batch, num_workers=args["workers"], collate_fn=load, pin_memory=pinned
    )
    batches, spin = iter(loader), Spin(duration_us=1e6 * args["compute_s"])
    compute = spin.build(Context(device, dtype, "fp32", Normal(), {}))

    def run() -> None:
        images = next(batches).to(device, non_blocking=pinned)
        compute()
        images[0, 0, 0, 0].item()  # which waits, as a loop that logs its loss does

    # The spinning kernel has neither arithmetic nor traffic to report.
    omitted = ["flops", "bandwidth_gb_s", "mbu"]
    return Step(run, items=batch, report=lambda record: record.display.update({"omitted": omitted}))
