"""Decoding, generating, LoRA, quantizing and ranks on a GPU. benchmarks/jobs.py has full sizes."""

import pytest
import torch

from harness.architectures import saved, text_flops
from harness.in_process import config, generated_logits, model
from harness.parallel_jobs import JOB, check_gradients_are_averaged, check_training

pytestmark = pytest.mark.gpu
LLAMA = "hf:Llama-3.1-8B"
SMALL = *config(num_hidden_layers=2, hidden_size=1024, vocab_size=4096), "dtype=bf16"
GRAPH = "workload.execution=graph"


@pytest.mark.parametrize("name", ["llama", "mistral", "deepseek_v3", "falcon_h1"])
def test_the_in_place_cache_gives_the_logits_of_transformers_own(name, tmp_path):
    source, shape = (
        saved(name, tmp_path, initializer_range=0.2),
        ("shape.tokens=28", "shape.batch=2"),
    )
    theirs = generated_logits(source, "dynamic", *shape, device="cuda:0")
    for more in ([], [GRAPH]) if name in ("llama", "mistral") else ([],):
        ours = generated_logits(source, "in_place", *shape, *more, device="cuda:0")
        torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("name", ["mistral", "mixtral", "gpt_oss", "deepseek_v3", "mamba", "llava"])
def test_each_kind_of_model_trains_and_decodes_as_a_graph(name, tmp_path):
    chosen = "shape.tokens=32", "dtype=bf16"
    train = model(saved(name, tmp_path), "train", *chosen, device="cuda:0")
    assert train.method["dtype_ran"] == "bf16"
    decode = model(saved(name, tmp_path), "decode", *chosen, GRAPH, device="cuda:0")
    assert decode.metrics["flops"] == pytest.approx(text_flops(name, [31], 1, prompt=0), rel=0.01)


@pytest.mark.parametrize(
    "execution",
    [[], [GRAPH], ["workload.execution=compile", "workload.compile_mode=reduce-overhead"]],
)
def test_generate_splits_its_time(workdir, execution):
    job = "workload=model", f"workload.source={LLAMA}", "workload.task=generate", *SMALL
    [record] = workdir.run(*job, "shape.new_tokens=8", "shape.batch=4", *JOB[4:], *execution)
    assert record.error is None
    assert 0 < record.metrics["token_time_s"] < record.metrics["time_s"] / 7
    assert 0 < record.metrics["mfu"] < 1


@pytest.mark.parametrize(("kind", "ran"), [("fp8", "fp8"), ("int8", "int8"), ("int4", "bf16")])
def test_quantized_decoding_runs_as_a_graph(workdir, kind, ran):
    job = "workload=model", f"workload.source={LLAMA}", "workload.task=decode", *SMALL, GRAPH
    plain, narrow = workdir.run(*job, *JOB[4:], f"workload.quantize=null,{kind}")
    assert narrow.error is None
    assert narrow.metrics["flops"] == plain.metrics["flops"], narrow.unavailable.get("flops")
    assert narrow.metrics["weights_bytes"] < 0.6 * plain.metrics["weights_bytes"]
    assert narrow.method["dtype_ran"] == ran
    assert narrow.metrics["quantization_error"] < 0.5


@pytest.mark.parametrize("execution", ["eager", "graph"])
def test_lora_trains(execution):
    chosen = *SMALL, "workload.lora=8", f"workload.execution={execution}"
    record = model(LLAMA, "train", *chosen, device="cuda:0")
    assert record.method["dtype_ran"] == "bf16"
    assert record.metrics["gradients_bytes"] < record.metrics["weights_bytes"] / 50


@pytest.mark.parametrize("kind", ["ddp", "fsdp", "tp"])
def test_two_ranks_on_one_gpu_train_as_one_does(workdir, kind):
    both, _ = check_training(workdir, kind)
    assert both.method["collective"]["backend"] == "nccl"


def test_ranks_average_their_gradients(workdir):
    check_gradients_are_averaged(workdir)


@pytest.mark.parametrize("kind", ["ddp", "fsdp", "tp"])
def test_one_rank_has_a_real_ranks_memory(workdir, kind):
    job = "workload=model", f"workload.source={LLAMA}", "workload.task=train", *SMALL, *JOB[3:6]
    job += "workload.config.intermediate_size=2048", "policy.iterations=2"
    ranks = f"workload.parallel={kind}", "workload.ranks=2", "workload.one_rank=false,true"
    both, one = (record.metrics["peak_memory_bytes"] for record in workdir.run(*job, *ranks))
    print(kind, both, one)
    assert one == pytest.approx(both, rel=0.05)
