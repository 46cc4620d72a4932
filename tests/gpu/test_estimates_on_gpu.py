"""A followed step against the same step on the card."""

import json

import pytest

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("task", ["train", "prefill"])
def test_followed_step_has_the_real_peak_memory(workdir, task):
    model = "workload=model", "workload.source=hf:openai-community/gpt2", f"workload.task={task}"
    point = (
        *model,
        "dtype=bf16",
        "shape.batch=16",
        "policy=fixed",
        "monitor=memory",
        "tracking=none",
    )
    [record] = workdir.run(*point)
    [row] = json.loads(workdir.cli("estimate", *point, "--on", "H200", "--json").stdout)["points"]
    assert row["peak_memory_bytes"] == pytest.approx(record.metrics["peak_memory_bytes"], rel=0.03)
