"""Collectives on real Gloo ranks."""

import os
import socket
import subprocess
import sys

import pandas
import psutil
import pytest

from gpuexp.results.folder.locating import sweep_paths
from harness.paths import ROOT
from harness.workdir import PATIENCE

COLLECTIVE = ["workload=collective", "placement.device=cpu", "shape.bytes=4100"]
FEW_CALLS = ["policy=fixed", "policy.warmup=1", "policy.iterations=3"]
OPS = [
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "broadcast",
    "reduce",
    "all_to_all",
    "send_recv",
]
TROUBLE = """
    import os, time
    import torch.distributed as dist

    class Trouble:
        def __init__(self, kind):
            self.kind = kind

        def fill(self, tensor):
            tensor.zero_()
            open(f"rank{dist.get_rank()}.pid", "w").write(str(os.getpid()))
            dist.barrier()
            if dist.get_rank() == 1:
                {"none": int, "kill": self.die, "hang": self.hang, "raise": self.fail}[self.kind]()

        def die(self):
            os.kill(os.getpid(), 9)

        def hang(self):
            time.sleep(600)

        def fail(self):
            raise ValueError("planted")
"""


def with_trouble(workdir):
    workdir.write("trouble.py", TROUBLE)
    workdir.write("mine/inputs/trouble.yaml", "_target_: trouble.Trouble\nkind: none")
    return "inputs=trouble"


def living_ranks(workdir):
    pids = [int(path.read_text()) for path in workdir.path.glob("rank*.pid")]
    assert len(pids) > 1
    return list(filter(psutil.pid_exists, pids))


@pytest.mark.parametrize("ranks", [2, 3])
def test_every_collective_is_right_and_counted_as_nccl_tests_does(workdir, ranks):
    overrides = [f"workload.op={','.join(OPS)}", f"workload.ranks={ranks}"]
    records = workdir.run(*COLLECTIVE, *FEW_CALLS, *overrides)
    assert [(r.status, r.error) for r in records] == [("ok", None)] * len(OPS)
    others, whole_parts = (ranks - 1) / ranks, 1025 // ranks * ranks * 4
    factors = [2 * others, others, others, 1, 1, others, 1]
    sizes = [4100, whole_parts, whole_parts, 4100, 4100, whole_parts, 4100]
    for record, factor, size in zip(records, factors, sizes, strict=True):
        metrics, each = record.metrics, record.method["collective"]["ranks"]
        times_s = [rank["time_s"] for rank in each]
        assert (metrics["rel_error"], metrics["bytes"], len(each)) == (0, size, ranks)
        assert metrics["time_s"] == pytest.approx(sum(times_s) / ranks)
        assert metrics["rank_skew_s"] == max(times_s) - min(times_s)
        assert metrics["algbw_gb_s"] == pytest.approx(size / metrics["time_s"] / 1e9)
        assert metrics["busbw_gb_s"] == pytest.approx(factor * metrics["algbw_gb_s"])
        assert "no_interconnect" in record.finding_codes
    folder = next(workdir.sweep().finished()).folder
    means_s = pandas.read_csv(folder / "rank_samples.csv").groupby("sample").time_s.mean()
    assert list(pandas.read_csv(folder / "samples.csv").time_s) == pytest.approx(list(means_s))


@pytest.mark.slow
def test_reductions_dtypes_and_policies_on_three_ranks(workdir):
    workdir.write(
        "experiments/mix.yaml",
        """
        question: Do the ranks agree?
        sweep: {workload.ranks: 3, timeout_s: 60}
        arms:
          dtypes:
            policy: {name: fixed, iterations: 2}
            cases:
              - {workload.reduction: product, dtype: bf16}
              - {workload.reduction: min, dtype: int8}
              - {workload.reduction: max, dtype: fp64, workload.op: reduce_scatter}
              - {workload.op: all_to_all, dtype: fp8}
          window:
            policy: {name: sustained, settle_s: 0.05, window_s: 0.2}
            workload: {op: broadcast, mode: [auto, single]}
          bursts: {policy: {name: burst, idle_s: 0, time_limit_s: 0.2}}
          warmed: {policy: {name: fixed, warmup_s: 0.1, sync: end}}
        """,
    )
    records = workdir.run("experiment=mix", *COLLECTIVE)
    assert [(r.status, r.error) for r in records] == [("ok", None)] * 8
    modes = [record.config["workload"]["mode"] for record in records[4:]]
    assert modes == ["back_to_back", "single", "single", "back_to_back"]
    assert records[5].metrics["calls_per_sample"] == 1


TIMEOUT_S = 8 * PATIENCE


@pytest.mark.parametrize(
    ("kind", "status", "error"),
    [
        ("kill", "failed", "Rank 1: The process was killed by signal SIGKILL"),
        ("raise", "failed", "Rank 1: ValueError: planted"),
        ("hang", "timeout", f"Killed after {TIMEOUT_S} s"),
    ],
)
@pytest.mark.slow
def test_rank_in_trouble_ends_the_point_and_leaves_no_orphan(workdir, kind, status, error):
    overrides = [with_trouble(workdir), f"inputs.kind={kind}", "workload.ranks=3"]
    overrides.append(f"timeout_s={TIMEOUT_S}")
    [record] = workdir.run(*COLLECTIVE, *FEW_CALLS, *overrides, config_dir="mine")
    assert (record.status, record.metrics) == (status, {})
    assert record.error.startswith(error)
    assert record.environment["device"]["type"] == "cpu"
    assert not living_ranks(workdir)


@pytest.mark.slow
def test_what_ranks_cannot_do_is_unsupported(workdir):
    workdir.write(
        "experiments/refused.yaml",
        """
        question: Is anything ignored?
        sweep:
          cases:
            - {policy: paced}
            - {policy: burst, workload.mode: back_to_back}
            - {workload.algorithm: Ring}
            - {dtype: fp8}
            - {workload.ranks: 1000}
        """,
    )
    records = workdir.run("experiment=refused", *COLLECTIVE)
    assert {record.status for record in records} == {"unsupported"}
    causes = ["when to stop", "back to back", "ignores NCCL_ALGO", "fp8", "use torchrun"]
    assert [cause in r.error for cause, r in zip(causes, records, strict=True)] == [True] * 5


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_each_rank_has_its_own_cpu_and_its_own_trace(workdir):
    overrides = ["placement.cpus=last", "monitor=trace", "workload.op=all_gather"]
    [record] = workdir.run(*COLLECTIVE, *FEW_CALLS, *overrides, "policy.sync=end")
    first, second = (rank["placement"] for rank in record.method["collective"]["ranks"])
    assert first["cpus"] != second["cpus"]
    assert record.metrics["trace_collective_bytes"] == record.metrics["bytes"] == 4096
    assert record.metrics["trace_collectives"] == 1
    assert "trace_kernels" in record.unavailable
    traces = next(workdir.sweep().finished()).folder / "trace"
    assert sorted(path.name for path in traces.iterdir()) == ["rank0.json", "rank1.json"]


@pytest.mark.slow
def test_two_torchrun_agents_give_one_record_a_point_and_outlive_dead_and_hung_ranks(workdir):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    overrides = [
        with_trouble(workdir),
        "inputs.kind=none,kill,hang,none",
        "--config-dir",
        "mine",
        "-m",
    ]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    store = ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    program = ["-m", "gpuexp", *COLLECTIVE, *FEW_CALLS, *overrides, "tracking=none", "timeout_s=20"]
    program += ["monitor=trace"]
    variables = os.environ | {"PYTHONPATH": str(ROOT)}
    agents = [
        subprocess.Popen([*launch, f"--node-rank={node}", *store, *program], env=variables)
        for node in range(2)
    ]
    try:
        assert agents[0].wait(200) == 1
        agents[1].wait(60)
    finally:
        for agent in agents:
            agent.terminate()
    assert len(sweep_paths(workdir.path / "outputs")) == 1
    _, killed, _, last = records = workdir.records()
    assert [record.status for record in records] == ["ok", "failed", "timeout", "ok"]
    traces = next(workdir.sweep().finished()).folder / "trace"
    assert sorted(path.name for path in traces.iterdir()) == ["rank0.json", "rank1.json"]
    assert killed.error.startswith("Rank 1: The process was killed")
    assert [rank["rank"] for rank in last.method["collective"]["ranks"]] == [0, 1]
    assert not living_ranks(workdir)


@pytest.mark.parametrize(
    ("override", "cause"),
    [("workload.ranks=3", "torchrun started 2"), ("workload=collective,spin", "Run it apart")],
)
def test_plan_that_does_not_suit_torchrun_is_refused(workdir, override, cause):
    position = {"RANK": "0", "WORLD_SIZE": "2", "LOCAL_RANK": "0"}
    store = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}
    result = workdir.cli(*COLLECTIVE, override, "-m", **position, **store)
    assert (result.returncode, cause in result.stderr) == (2, True)


def test_work_is_that_of_all_ranks(workdir):
    workdir.write(
        "mine.py",
        """
        import gpuexp

        class Shard:
            def build(self, context):
                share = context.group.rank + 1
                metrics = {gpuexp.Metric("rows", across_gpus="sum"): 7 * share, "rank": share}
                return gpuexp.Step(int, flops=10 * share, tokens=100 * share, metrics=metrics)
        """,
    )
    workdir.write("conf/workload/shard.yaml", "_target_: mine.Shard\n_spec_: {ranks: {count: 2}}")
    [record] = workdir.run("workload=shard", "placement.device=cpu", *FEW_CALLS, config_dir="conf")
    metrics = record.metrics
    assert metrics["tokens_per_s"] * metrics["time_s"] == pytest.approx(300)
    assert (metrics["flops"], metrics["rows"], metrics["rank"]) == (30, 21, 1)
