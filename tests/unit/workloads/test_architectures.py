"""Every task on tiny configs of current architectures."""

import pytest
import torch

from harness.architectures import ARCHITECTURES, WITH_VISION, image_flops, saved, text_flops
from harness.in_process import generated_logits, model

TOKENS, NEW, BATCH = 28, 6, 2
SHAPE = f"shape.tokens={TOKENS}", f"shape.batch={BATCH}"
# The others run in the slow tier.
QUICK = ("gpt_oss", "falcon_h1")
NAMES = [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in ARCHITECTURES]


def closed_forms(name):
    image = image_flops(name) if name in WITH_VISION else 0
    forward = text_flops(name, range(TOKENS), TOKENS) + image
    pixels = 2 * 16 * 3 * 7 * 7 * 32 * (2 if name == "qwen2_vl" else 1) if image else 0
    return {
        "forward": forward,
        "train": 3 * forward - pixels,  # an image needs no gradient
        "prefill": text_flops(name, range(TOKENS), 1) + image,
        "decode": text_flops(name, [TOKENS - 1], 1, prompt=0),
        "generate": text_flops(name, range(TOKENS + NEW - 1), NEW, prompt=TOKENS) + image,
    }


@pytest.mark.parametrize("name", NAMES)
def test_each_task_has_the_closed_forms_flops(name, tmp_path):
    for task, flops in closed_forms(name).items():
        more = [f"shape.new_tokens={NEW}"] if task == "generate" else []
        record = model(saved(name, tmp_path), task, *SHAPE, *more, "dtype=bf16")
        assert record.metrics["flops"] == pytest.approx(BATCH * flops, rel=0.01), task
        assert record.method["dtype_ran"] == "bf16"
        assert not {"non_finite", "text_only", "shape_ignored"} & set(record.finding_codes)


@pytest.mark.parametrize("name", NAMES)
def test_the_in_place_cache_gives_the_logits_of_transformers_own(name, tmp_path):
    """Twenty tokens take a window of eight round its space twice."""
    source = saved(name, tmp_path, initializer_range=0.2)
    ours, theirs = (generated_logits(source, cache, *SHAPE) for cache in ("in_place", "dynamic"))
    torch.testing.assert_close(ours, theirs, rtol=1e-3, atol=1e-3)
