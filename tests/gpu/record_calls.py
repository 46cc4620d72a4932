"""Records a traced call of each candidate in harness.host_work, for tests/data/traced_calls.json.

PYTHONPATH=tests python tests/gpu/record_calls.py > tests/data/traced_calls.json
"""

import json
from dataclasses import asdict
from unittest import mock

import torch

import gpuexp
from gpuexp.referee import timers
from harness.host_work import HOST_WORK, small_matrix

recorded = {}
for name, (candidate, _) in HOST_WORK.items():
    with mock.patch.object(timers, "traced_call", wraps=timers.traced_call) as spy:
        gpuexp.versus(torch.sin, candidate, small_matrix, "policy.time_limit_s=0.05")
    call, reading, *times_s = spy.call_args.args
    recorded[name] = [asdict(call), asdict(reading), *times_s]
print(json.dumps(recorded))
