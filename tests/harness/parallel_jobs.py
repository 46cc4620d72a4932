"""Checks of workload.parallel that hold on Gloo ranks and on NCCL ranks."""

import pytest

from harness.architectures import WIDTH, WORDS, saved, text_flops

TOKENS, BATCH = 32, 2
JOB = (
    *(
        "workload=model",
        f"shape.tokens={TOKENS}",
        f"shape.batch={BATCH}",
        "workload.share_gpu=true",
    ),
    *("policy=fixed", "policy.warmup=1", "policy.iterations=5", "monitor=none"),
)
BLOCKS, ROOT = 2 * (36_864 + 2 * WIDTH), 2 * WIDTH * WORDS + WIDTH
ROPE_BUFFERS = 2 * 8
# The fp32 values that one of two ranks sends in a training step.
SENT = {
    "ddp": BLOCKS + ROOT + ROPE_BUFFERS,
    # Blocks are gathered twice and the root once, and all gradients are scattered.
    "fsdp": (2 * BLOCKS + ROOT + BLOCKS + ROOT) / 2,
    # Four all-reduces in each block, one for the embedding and one for the head, and its logits.
    "tp": BATCH * TOKENS * ((2 * 4 + 2) * WIDTH + WORDS / 2),
}


def check_training(workdir, kind):
    job = *JOB, f"workload.source={saved('llama', workdir.path)}", "workload.task=train"
    [alone] = workdir.run(*job)
    ranks = f"workload.parallel={kind}", "workload.ranks=2", "workload.one_rank=false,true"
    both, one = workdir.run(*job, *ranks)
    assert (both.error, one.error) == (None, None)
    assert both.metrics["early_loss"] == pytest.approx(alone.metrics["early_loss"], rel=1e-5)
    assert both.metrics["sent_bytes"] == one.metrics["sent_bytes"] == 4 * SENT[kind]
    replicas = 1 if kind == "tp" else 2
    flops = replicas * BATCH * 3 * text_flops("llama", range(TOKENS), TOKENS)
    assert both.metrics["flops"] == 2 * one.metrics["flops"] == pytest.approx(flops, rel=1e-3)
    tokens = both.metrics["tokens_per_s"] * both.metrics["time_s"]
    assert tokens == pytest.approx(replicas * BATCH * TOKENS)
    assert 0 <= both.metrics["exposed_communication_s"] < both.metrics["time_s"]
    for part in ("weights", "gradients", "optimizer"):
        assert one.metrics[f"{part}_bytes"] == both.metrics[f"{part}_bytes"]
    assert "one_rank_only" in one.finding_codes
    assert "non_finite" not in one.finding_codes
    return both, one


def check_gradients_are_averaged(workdir):
    """The ranks have different rows, so their loss is one rank's only if they share gradients."""
    job = "workload=model", "workload.source=harness.own_models.one_part_of_a_batch"
    job += "workload.task=train", "workload.optimizer=sgd", *JOB[3:]
    [alone] = workdir.run(*job)
    for record in workdir.run(*job, "workload.parallel=ddp,fsdp", "workload.ranks=2"):
        assert (alone.error, record.error) == (None, None)
        assert record.metrics["early_loss"] == pytest.approx(alone.metrics["early_loss"], rel=1e-4)
