from types import SimpleNamespace

import pytest
import torch

from gpuexp.errors import WrongResultError
from gpuexp.planning.building import build_plan
from gpuexp.workloads.collective.step import check_collective

COLLECTIVE = ["workload=collective", "placement.device=cpu", "shape.bytes=4100"]
OPS = [
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "all_to_all",
    "send_recv",
]


@pytest.mark.parametrize("op", OPS)
def test_check_fails_a_collective_that_did_nothing_or_only_copied(op):
    group, source = SimpleNamespace(rank=int(op == "broadcast"), size=2), torch.empty(64)
    sizes = {"all_gather": 128, "reduce_scatter": 32, "all_to_all": 64, "send_recv": 64}
    target = torch.empty(sizes[op]) if op in sizes else source
    for run in (lambda: None, lambda: target.copy_(source.repeat(2)[: len(target)])):
        with pytest.raises(WrongResultError, match="elements are wrong"):
            check_collective(op, "sum", run, source, target, group)


def test_nccl_tests_spellings_are_taken():
    [point] = build_plan([*COLLECTIVE, "workload.op=allreduce", "workload.reduction=prod"]).points
    workload = point.config["workload"]
    assert (workload["op"], workload["reduction"]) == ("all_reduce", "product")


def test_any_of_nccls_variables_can_be_swept():
    plan = build_plan(["workload=collective", "workload.env.NCCL_BUFFSIZE=1024,2048"])
    assert [p.config["workload"]["env"]["NCCL_BUFFSIZE"] for p in plan.points] == [1024, 2048]
    with pytest.raises(ValueError, match="NCCL_"):
        build_plan(["workload=collective", "workload.env.LD_PRELOAD=x"])
