"""Models and users' steps on real Gloo ranks."""

import json

import pytest

from harness.architectures import saved
from harness.ddp_program import torchrun_command
from harness.parallel_jobs import JOB, check_gradients_are_averaged, check_training

pytestmark = pytest.mark.slow
STEPS = """
    import os, time
    import torch, torch.distributed as dist

    def make(device, dtype, late_s=0.0):
        dist.init_process_group("gloo")
        rank, values = int(os.environ["LOCAL_RANK"]), torch.ones(1000)

        def step():
            time.sleep(0.02 + late_s * rank)
            dist.all_reduce(values, dist.ReduceOp.MAX)

        return step
"""
DDP_PROGRAM = """
    import contextlib, itertools, json, time
    import torch, torch.distributed as dist
    import gpuexp

    dist.init_process_group("gloo")
    rank, calls = dist.get_rank(), itertools.count(1)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64))
    brief = "policy=sustained", "policy.settle_s=0.1", "policy.window_s=0.3"

    def step():
        time.sleep(0.003 * rank)
        with model.no_sync() if next(calls) % 4 else contextlib.nullcontext():
            model(torch.ones(8, 64)).sum().backward()

    if rank == 0:  # a step that needs no other rank
        assert gpuexp.measure(lambda: torch.ones(8).sum(), *brief).status == "ok"
    statuses = [gpuexp.measure(step, *brief).status for _ in range(2)]
    json.dump([statuses, next(calls)], open(f"rank{rank}.json", "w"))
    dist.barrier()
"""


def under_torchrun(workdir, *program):
    agent = torchrun_command("gloo")[1:-2]
    return workdir.cli(*program, program=agent, GLOO_SOCKET_IFNAME="lo")


@pytest.mark.parametrize("kind", ["ddp", "fsdp", "tp"])
def test_two_ranks_train_as_one_does_and_send_the_closed_forms_bytes(workdir, kind):
    both, _ = check_training(workdir, kind)
    assert both.method["collective"]["backend"] == "gloo"


def test_ranks_average_their_gradients(workdir):
    check_gradients_are_averaged(workdir)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("qwen2", {"tie_word_embeddings": True}),
        ("qwen3", {"attention_bias": True}),
        ("phi3", {}),
        ("mixtral", {}),
        ("deepseek_v3", {}),
    ],
)
def test_tensor_parallelism_keeps_the_loss_of_other_plans(workdir, name, changes):
    source = saved(name, workdir.path, initializer_range=0.2, **changes)
    job = *JOB, f"workload.source={source}", "workload.task=train"
    alone, split = workdir.run(*job, "workload.parallel=null,tp")
    assert split.error is None
    assert split.metrics["loss"] == pytest.approx(alone.metrics["loss"], rel=2e-6)


@pytest.mark.parametrize(
    "overrides",
    [
        ["workload.task=generate", "workload.parallel=tp", "workload.quantize=int8"],
        [
            "workload.task=train",
            "workload.parallel=ddp,fsdp",
            "workload.lora=4",
            "workload.checkpointing=true",
        ],
        ["workload.task=decode", "workload.parallel=ddp,fsdp"],
    ],
)
def test_ranks_combine_with_other_keys(workdir, overrides):
    source = saved("llama", workdir.path)
    for record in workdir.run(*JOB, f"workload.source={source}", "dtype=bf16", *overrides):
        assert (record.error, record.method["dtype_ran"] in ("bf16", "int8")) == (None, True)
        assert record.metrics.get("quantization_error", 0) < 0.03


def test_a_sweep_over_ranks_leads_with_scaling_and_names_the_straggler(workdir):
    workdir.write("steps.py", STEPS)
    step = "workload=custom", "workload.factory=steps.make", "workload.args.late_s=0.06"
    done = workdir.cli(*step, "workload.ranks=1,2", *JOB[4:], "tracking=none", "-m")
    alone, both = workdir.records()
    efficiency = alone.metrics["time_s"] / both.metrics["time_s"]
    assert f"The scaling efficiency is {100 * efficiency:.3g}" in done.stdout
    assert "Scaling efficiency" in (workdir.sweep().path / "report.html").read_text()
    assert both.metrics["sent_bytes"] == 4000
    assert any(f["code"] == "straggler" and "rank 1 on" in f["message"] for f in both.findings)


def test_under_torchrun_a_custom_step_is_one_sweep_of_all_ranks(workdir):
    workdir.write("steps.py", STEPS)
    step = "workload=custom", "workload.factory=steps.make", "tracking=none"
    brief = "policy=sustained", "policy.settle_s=0.1", "policy.window_s=0.3"
    assert under_torchrun(workdir, "-m", "gpuexp", *step, *brief).returncode == 0
    assert len(list((workdir.path / "outputs").iterdir())) == 1
    [record] = workdir.records()
    assert len(record.method["collective"]["ranks"]) == record.config["workload"]["ranks"] == 2


def test_under_torchrun_a_model_needs_its_kind_of_parallelism(workdir):
    job = "-m", "gpuexp", *JOB, f"workload.source={saved('llama', workdir.path)}", "tracking=none"
    assert "Set workload.parallel" in under_torchrun(workdir, *job).stderr
    under_torchrun(workdir, *job, "workload.task=train", "workload.parallel=fsdp")
    [record] = workdir.records()
    assert (record.status, record.config["workload"]["ranks"]) == ("ok", 2)


def test_measure_stops_every_rank_of_a_ddp_program_together(workdir):
    done = under_torchrun(workdir, str(workdir.write("train.py", DDP_PROGRAM)))
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((workdir.path / f"rank{n}.json").read_text()) for n in (0, 1))
    assert first == second
    assert first[0] == ["ok", "ok"]
