import json
from itertools import pairwise

import pytest
import torch

import gpuexp
from gpuexp.hardware.nvml import inventory
from harness.counted_sweeps import numbered
from harness.workdir import wait_until

pytestmark = pytest.mark.gpu


def test_second_sweep_and_measure_wait_for_the_gpu(workdir):
    hold = workdir.write("hold0", "")
    arguments = numbered(workdir, 2, "tracking=none", device="cuda")
    script = workdir.write(
        "in_process.py",
        """
        import gpuexp, steps
        gpuexp.measure(lambda: steps.make(None, None, 9), "policy=fixed", "policy.iterations=1")
        """,
    )
    with workdir.start(*arguments) as first:
        wait_until((workdir.path / "started0").exists)
        with workdir.start(*arguments) as second, workdir.start(program=[script]) as third:
            try:
                for process in (second, third):
                    line = next(line for line in process.stderr if line.startswith("Waiting"))
                    assert torch.cuda.get_device_name() in line
                    assert f"pid {first.pid}" in line
            finally:
                hold.unlink()
            assert [process.wait(120) for process in (first, second, third)] == [0, 0, 0]
    calls = [json.loads(line) for line in (workdir.path / "calls").read_text().splitlines()]
    assert all(earlier[3] < later[2] for earlier, later in pairwise(calls))


def test_spread_sweep_runs_on_the_listed_gpus(workdir):
    records = workdir.run("placement.devices=all", "shape.size=256,512", "policy=burst")
    assert [record.status for record in records] == ["ok", "ok"]
    for record in records:
        assert record.environment["device"]["name"] in inventory.card_names()
        assert record.method["process"]["gpus_in_use"] == min(2, torch.cuda.device_count())
    with pytest.raises(gpuexp.ConfigError, match="the GPUs here are"):
        workdir.run("placement.devices=[0,99]")


def test_shared_process_leaves_nothing_of_one_shape_to_the_next(workdir):
    overrides = ["dtype=bf16", "policy=search", "shape.size=8192,1e6,512,1024"]
    overrides.append("placement.cpu_numa=local")  # only the first point can fork to resolve it
    shared, fresh = workdir.run(*overrides, "share_process=true"), workdir.run(*overrides)
    assert [record.status for record in shared] == ["ok", "oom", "ok", "ok"]
    assert [record.method["process"]["points_before"] for record in shared] == [0, 0, 0, 1]
    for name in ("peak_memory_bytes", "other_processes", "rel_error"):
        assert shared[3].metrics[name] == pytest.approx(fresh[3].metrics[name], rel=0.05)


def test_error_that_ruins_the_context_costs_one_point(workdir):
    workdir.write(
        "indexing.py",
        """
        import torch

        def make(device, dtype, index):
            values, where = torch.ones(4, device=device), torch.tensor([index], device=device)
            return lambda: values[where]
        """,
    )
    step = ["workload=custom", "workload.factory=indexing.make", "workload.args.index=0,99,1,2"]
    records = workdir.run(*step, "policy=fixed", "share_process=true")
    assert [record.status for record in records] == ["ok", "failed", "ok", "ok"]
    assert "shared_process" in set(records[3].finding_codes) - set(records[2].finding_codes)
