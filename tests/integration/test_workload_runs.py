import shutil

import pytest

M, N, K = 24, 40, 16
SHAPE = [f"shape.m={M}", f"shape.n={N}", f"shape.k={K}"]


@pytest.mark.slow
def test_on_a_cpu_both_say_that_they_ran_host_to_host(workdir):
    overrides = ["workload=copy,round_trip", "shape.bytes=4KiB", "placement.device=cpu"]
    for record in workdir.run(*overrides, "policy=fixed"):
        assert record.finding_codes[0] == "host_to_host"
        assert "link_peak_gb_s" not in record.metrics


def test_wrong_result_fails_the_point(workdir):
    workdir.write(
        "broken.py",
        """
        from dataclasses import replace

        import torch
        from gpuexp.workloads.gemm import Gemm

        class Transposed(Gemm):
            def build(self, context):
                step = super().build(context)
                a, b, c = step.buffers
                return replace(step, run=lambda: torch.bmm(a, b.mT, out=c))
        """,
    )
    workdir.write("mine/workload/bad.yaml", "defaults: [gemm, _self_]\n_target_: broken.Transposed")
    [record] = workdir.run("workload=bad", "shape.size=64", "policy=fixed", config_dir="mine")
    assert (record.status, record.metrics) == ("failed", {})
    assert record.error.startswith("Wrong result.")


@pytest.mark.slow
def test_every_workload_runs_on_its_default_shape_at_a_duty_cycle(workdir):
    policy = ["policy.duty_cycle=0.5", "policy.settle_s=0", "policy.window_s=0.1"]
    workloads = "workload=gemm,spin,stream,matmul_chain,transformer"
    records = workdir.run(workloads, *policy, "placement.device=cpu")
    assert [record.error for record in records] == [None] * 5
    assert all(0 < record.metrics["loaded_share"] <= 0.5001 for record in records)
    assert not any("shape_ignored" in record.finding_codes for record in records)


@pytest.mark.slow
@pytest.mark.fresh_interpreters
@pytest.mark.skipif(not shutil.which("g++"), reason="torch.compile needs a C++ compiler")
def test_compiled_training_step_on_two_kinds_of_cpu_that_share_a_cache(workdir, monkeypatch):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(workdir.path / "cache"))
    overrides = ["workload=transformer", "workload.compile=true", "workload.mode=train", *SHAPE]
    for _ in ("with vector instructions", "without"):
        [record] = workdir.run(*overrides, "policy=fixed", "placement.device=cpu")
        assert record.error is None
        assert record.metrics["rel_error"] < 1e-5
        monkeypatch.setenv("ATEN_CPU_CAPABILITY", "default")
    assert record.environment["variables"]["ATEN_CPU_CAPABILITY"] == "default"
