"""Records the traces that tests/test_activity.py replays. Run it on a GPU:

python tests/gpu/record_activities.py tests/data/h100_activities.json
"""

import json
import sys
import time
from dataclasses import astuple
from pathlib import Path

import torch
from awkward_steps import make_steps

from gpuexp.timers.base import Task
from gpuexp.timers.cupti import marked, recording
from gpuexp.timers.event import BlockingKernel


def record(step):
    device = torch.device("cuda", 0)
    run, gate = (
        marked(Task(step, device, torch.cuda.synchronize), calls=1),
        BlockingKernel(device, 0.02),
    )
    run()
    torch.cuda.synchronize()
    with recording(device) as apart:
        for _ in range(3):
            run()
            torch.cuda.synchronize()
    with recording(device) as continuous:
        for _ in range(8):
            run()
    with recording(device) as held, gate.blocking():
        run()
        time.sleep(5e-4)
    traces = {"apart": apart, "continuous": continuous, "held": held}
    return {name: [astuple(activity) for activity in trace] for name, trace in traces.items()}


if __name__ == "__main__":
    recorded = {name: record(step) for name, step in make_steps().items()}
    Path(sys.argv[1]).write_text(json.dumps(recorded, separators=(",", ":")) + "\n")
