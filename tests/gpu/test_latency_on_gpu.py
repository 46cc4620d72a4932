import subprocess
import sys

import pytest
import torch

from gpuexp.results.folder.sweep import read_readings
from harness.paths import ROOT

pytestmark = pytest.mark.gpu

PACED = ["workload=round_trip", "policy=paced", "policy.period_us=500"]


def causes(record):
    return [cause["name"] for cause in record.method["spikes"]["causes"]]


def test_copies_arrive_and_are_judged_against_their_own_limit(workdir):
    workdir.write(
        "experiments/copies.yaml",
        """
        question: Do the bytes arrive?
        sweep: {workload: copy, shape.bytes: 33554435, placement.numa: local, policy: burst}
        arms:
          pinned: {workload.direction: [h2d, d2h, both, d2d, peer]}
          pageable: {workload: {direction: both, pinned: false}}
          window: {policy: {name: sustained, settle_s: 0.3, window_s: 0.6}, monitor: utilization}
        """,
    )
    h2d, d2h, both, d2d, peer, pageable, window = workdir.run("experiment=copies")
    for record in (h2d, d2h, both, pageable, window):
        assert record.status == "ok", record.error
        assert record.metrics["bandwidth_gb_s"] < record.metrics["link_peak_gb_s"]
        assert "peak_bandwidth_gb_s" not in record.metrics
        placement = record.method["placement"]
        assert placement["buffer_nodes"] == {str(placement["asked"]["memory_node"]): 1}, placement
        assert set(record.finding_codes) - {"noisy", "gpu_shared", "launch_bound"} == (
            {"pageable_copy"} if record is pageable else set()
        )
    assert both.method["gpu_step"]["streams"] == 2
    assert both.metrics["bytes"] == d2d.metrics["bytes"] == 2 * h2d.metrics["bytes"]
    assert "peak_bandwidth_gb_s" in d2d.metrics
    assert peer.status == "unsupported" or torch.cuda.device_count() > 1


def test_round_trip_runs_every_way_and_nothing_polls(workdir):
    workdir.write(
        "experiments/ways.yaml",
        """
        question: Does the reply arrive?
        sweep:
          cases:
            - {workload.blocking: true, workload.pinned: false}
            - {workload.graph: true, workload.refill_input: true}
            - {workload.copy_out: false, timer: event}
            - {timer: graph}
            - {workload.graph: true, workload.blocking: true}
        """,
    )
    *records, contradictory = workdir.run("experiment=ways", *PACED, "policy.iterations=200")
    assert [(r.status, r.error) for r in records] == [("ok", None)] * 4
    assert [r.method["timer"] for r in records] == ["wall", "wall", "event", "graph"]
    assert contradictory.status == "unsupported"
    readings = read_readings(next(workdir.sweep().finished()).folder)
    window = records[0].method["phases"][-1]
    # Each of two channels is read once before the calls, and once after them.
    sides = [(r.time_s < window["start_s"], r.time_s > window["end_s"]) for r in readings]
    assert sides == [(True, False), (False, True)] * 2


def test_only_a_process_that_runs_on_the_gpu_is_named(workdir):
    torch.ones(1, device="cuda")  # this process has the GPU open, and is idle
    disturbances = "disturbance=none,nvml_poller,busy_core,gpu_process"
    # Among a busy host's own spikes, a period takes some 40 bursts to prove.
    quiet, polled, crowded, shared = workdir.run(
        *PACED, "policy.iterations=4000", "placement.cpus=last", disturbances
    )
    for record in (quiet, polled, crowded):
        assert record.status == "ok", record.error
        assert record.metrics["gpu_taken_share"] == 0
        assert "gpu_process" not in causes(record)
    assert "preempted" in causes(crowded)
    assert shared.metrics["spikes_gpu_process_share"] > 0.5, shared.findings
    assert not {"gc", "page_fault"} & set(causes(shared))
    assert shared.metrics["spike_period_s"] == pytest.approx(0.05, rel=0.1)


def test_a_stranger_on_the_gpu_is_named_too(workdir):
    script = """if True:
        import select, sys
        from gpuexp.disturbances.base import Victim
        from gpuexp.disturbances.gpu_process import GpuProcess

        work = GpuProcess().open(Victim(0, 0, {"index": 0}))
        print(flush=True)
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            work()
    """
    command, pipe = [sys.executable, "-c", script], subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as stranger:
        stranger.stdout.readline()
        records = workdir.run(*PACED, "workload.blocking=false,true")
    for record in records:
        assert causes(record)[0] == "gpu_process", record.findings
        assert "gpu_shared" in record.finding_codes


def test_doctor_draws_the_gpu_and_its_link(workdir):
    output = workdir.cli("doctor").stdout
    assert f"{torch.cuda.get_device_name()} at " in output
    assert "GB/s each way, nearest CPUs" in output or "node unknown" in output
