"""The signal that pauses threads at a time-out also meets those of CUDA and of NCCL."""

import pytest

pytestmark = pytest.mark.gpu

STUCK = """
    import torch
    from gpuexp.hardware.cuda.kernels import Kernel

    def make(device, dtype):
        def wait_for_the_gpu():
            Kernel("gpuexp_spin", device)(20 * 10**9)
            torch.cuda.synchronize()

        return wait_for_the_gpu
"""


def test_step_that_waits_for_a_kernel_leaves_its_stack(workdir):
    workdir.write("stuck.py", STUCK)
    [record] = workdir.run("workload=custom", "workload.factory=stuck.make", "timeout_s=4")
    assert record.status == "timeout", record.error
    assert "in wait_for_the_gpu at stuck.py:" in record.error


def test_each_nccl_rank_leaves_its_stack(workdir):
    ranks = ("workload=collective", "workload.ranks=2", "workload.share_gpu=true")
    [record] = workdir.run(*ranks, "policy=fixed", "policy.iterations=1e7", "timeout_s=10")
    log = next(workdir.sweep().path.glob("*/output.log")).read_text()
    assert (record.status, log.count(" in _run_rank\n")) == ("timeout", 2), log
