"""Models and `explain` on a GPU. benchmarks/models.py has the full sizes."""

import shutil
from importlib.util import find_spec

import pytest
import torch

from gpuexp.workloads.model.execution_modes import Graph
from harness.in_process import config, measured, model

pytestmark = pytest.mark.gpu
EXPLAINED = "dtype=bf16", "shape.batch=2", "explain=operators"
SMALL_LLAMA = config(num_hidden_layers=2, hidden_size=1024, intermediate_size=2048, vocab_size=4096)
SMALL_GPT2 = config(n_layer=2, vocab_size=4097)
LLAMA = "hf:meta-llama/Meta-Llama-3-8B"


def assert_accounted_for(record):
    assert "non_finite" not in record.finding_codes
    assert 0 < record.metrics["mfu"] < 1
    assert record.metrics["activations_bytes"] > 0
    rows = record.tables["operators"]
    flops = sum(row["flops"] or 0 for row in rows)
    assert flops == pytest.approx(record.metrics["flops"], rel=0.05)
    assert all((row["roofline_share"] or 0) < 1 for row in rows if row["bound"] == "compute")
    assert sum(row["share"] for row in rows if row["operator"].startswith(("aten", "("))) > 0.9


@pytest.mark.parametrize("execution", ["eager", "graph"])
@pytest.mark.parametrize(
    ("source", "task", "changes"),
    [
        ("hf:gpt2", "train", SMALL_GPT2),
        (LLAMA, "decode", SMALL_LLAMA),
        (LLAMA, "prefill", SMALL_LLAMA),
        ("hf:bert-base-uncased", "train", config(num_hidden_layers=2)),
        ("hf:t5-small", "forward", ["shape.tokens=256"]),
        ("hf:whisper-tiny", "forward", []),
        ("hf:microsoft/resnet-50", "train", ["workload.channels_last=true"]),
        ("hf:vit-base-patch16-224", "forward", config(num_hidden_layers=2)),
        ("timm:resnet50", "forward", []),
        ("torchvision:vit_b_32", "train", []),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_family_is_accounted_for(source, task, changes, execution, tmp_path):
    if not source.startswith("hf:") and not find_spec("timm"):
        pytest.skip("needs timm and torchvision")
    overrides = *EXPLAINED, *changes, f"workload.execution={execution}"
    assert_accounted_for(model(source, task, *overrides, device="cuda:0", folder=tmp_path))


def test_graph_without_a_backward_pass_runs_nothing_on_a_second_stream():
    counter, streams = torch.zeros(1, device="cuda:0"), set()

    def run():
        if not torch.cuda.is_current_stream_capturing():
            streams.add(torch.cuda.current_stream())
        return counter.add_(1)

    graph = Graph(run, counter.device, has_backward=False)
    before = counter.item()
    assert graph().item() == before + 1
    assert streams == {torch.cuda.current_stream()}


@pytest.mark.parametrize(
    ("source", "changes"),
    [("hf:gpt2", SMALL_GPT2), ("hf:microsoft/resnet-50", ["workload.optimizer=sgd"])],
    ids=["adamw", "sgd"],
)
def test_fp16_training_scales_its_loss(source, changes):
    record = model(source, "train", *changes, "dtype=fp16", device="cuda:0")
    assert 0 < record.metrics["loss"] < 10


@pytest.mark.parametrize(("source", "task"), [("hf:gpt2", "train"), (LLAMA, "prefill")])
def test_flash_attention_can_be_captured(source, task):
    sizes = SMALL_LLAMA if source == LLAMA else SMALL_GPT2
    chosen = source, task, *sizes, "dtype=bf16", "workload.attention=flash"
    record = model(*chosen, "workload.execution=graph", device="cuda:0")
    assert record.metrics["flops"] == model(*chosen, device="cuda:0").metrics["flops"]


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_a_compiled_model_keeps_its_flops(workdir, mode):
    compiled = "workload.execution=compile", f"workload.compile_mode={mode}"
    own = "workload=model", f"workload.source={LLAMA}", "workload.task=decode", *SMALL_LLAMA
    [record] = workdir.run(*own, *compiled, *EXPLAINED, "policy=fixed", "tracking=none")
    eager = model(LLAMA, "decode", *SMALL_LLAMA, *EXPLAINED[:2], device="cuda:0")
    assert record.metrics["flops"] == eager.metrics["flops"]
    assert (record.metrics["graph_breaks"], record.metrics["recompilations"]) == (0, 0)
    assert "compiled" in [row["kind"] for row in record.tables["operators"]]


@pytest.mark.parametrize(
    ("step", "code"),
    [
        ("waiting", "sync_in_step"),
        ("chain", "unfused_chains"),
        ("attention_by_hand", "slow_attention"),
    ],
)
def test_each_loss_is_found(step, code, tmp_path):
    factory = f"workload.factory=harness.own_models.{step}"
    overrides = "workload=custom", factory, "dtype=bf16", "explain=operators"
    assert code in measured(*overrides, device="cuda:0", folder=tmp_path).finding_codes


def test_a_size_that_is_not_aligned_gets_its_override():
    sizes = "shape.m=4096", "shape.n=4097", "shape.k=4096"
    record = measured("workload=gemm", "dtype=bf16", *sizes, "explain=operators", device="cuda:0")
    [message] = [f["message"] for f in record.findings if f["code"] == "misaligned_size"]
    assert message.endswith("Try shape.n=4160.")


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
class TestCounters:
    @pytest.mark.parametrize("op", ["copy", "triad"])  # a copy is no kernel
    def test_dram_traffic_is_what_stream_declares(self, workdir, op):
        [record] = workdir.run(
            "workload=stream", f"workload.op={op}", "policy=fixed", "explain=counters"
        )
        assert record.metrics["dram_bytes"] == pytest.approx(record.metrics["bytes"], rel=0.05)

    def test_a_long_step_has_its_top_kernels_measured(self, workdir):
        own = "workload=model", f"workload.source={LLAMA}", *SMALL_LLAMA, "dtype=bf16"
        [record] = workdir.run(*own, "policy=fixed", "explain=counters", "tracking=none")
        assert record.metrics["dram_bytes"] > 0.5 * record.metrics["bytes"]
        assert max(row["tensor_share"] or 0 for row in record.tables["counters"]) > 0.1
