"""LoRA, quantizing, the dtypes of weights, decoding's bytes, and generate, on a CPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from gpuexp.counting.observer import observe
from gpuexp.errors import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.results.migrations import migrated_record
from gpuexp.workloads.model import tasks
from gpuexp.workloads.model.hugging_face import loading
from gpuexp.workloads.model.memory import _peak_bytes
from harness.architectures import WIDTH, WORDS, built, saved, text_flops
from harness.in_process import model, refusal

OWN, TOKENS = "harness.own_models", 28
SHAPE = f"shape.tokens={TOKENS}"
# Of the tiny Llama: each linear layer's inputs and outputs, in its two blocks.
LAYERS = 2 * [(64, 64), (64, 32), (64, 32), (64, 64), (64, 128), (64, 128), (128, 64)]
MATRICES, OTHERS = sum(a * b for a, b in LAYERS), 2 * WIDTH * WORDS + 5 * WIDTH


@pytest.fixture
def llama(tmp_path):
    return saved("llama", tmp_path)


def test_a_full_window_moves_no_more_bytes(tmp_path):
    source = saved("mistral", tmp_path, sliding_window=256)
    full, past = (model(source, "decode", f"shape.tokens={n}").metrics for n in (256, 257))
    assert past["bytes"] == full["bytes"]
    assert past["cache_bytes"] == full["cache_bytes"] == 2 * 2 * 256 * 32 * 4


@pytest.mark.parametrize(("cache", "ran"), [("null", "in_place"), ("static", "static")])
def test_decoding_says_which_cache_ran(llama, cache, ran):
    record = model(llama, "decode", SHAPE, f"workload.cache={cache}")
    assert record.config["workload"]["cache"] == ran
    assert record.metrics["flops"] == text_flops("llama", [TOKENS - 1], 1)


def test_the_timed_experts_multiply_in_the_dtype_that_is_recorded(tmp_path, monkeypatch):
    dtypes, step = set(), tasks.Training.__call__

    class Noting(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "grouped_mm" in str(func):
                dtypes.add(args[1].dtype)
            return func(*args, **kwargs or {})

    def noted(self):
        with Noting():
            return step(self)

    monkeypatch.setattr(tasks.Training, "__call__", noted)
    record = model(saved("mixtral", tmp_path), "train", SHAPE, "dtype=bf16")
    assert (dtypes, record.method["dtype_ran"]) == ({torch.bfloat16}, "bf16")
    assert record.metrics["weights_bytes"] == pytest.approx(4 * record.metrics["parameters"], 1e-3)


def test_lora_keeps_frozen_weights_in_16_bits_and_computes_no_gradient_for_them(llama):
    metrics = model(llama, "train", SHAPE, "dtype=bf16", "workload.lora=4").metrics
    adapters = sum(4 * (a + b) for a, b in LAYERS)
    assert metrics["gradients_bytes"] == 4 * adapters
    assert metrics["weights_bytes"] == pytest.approx(2 * (MATRICES + OTHERS) + 4 * adapters, 1e-3)
    forward, attention = text_flops("llama", range(TOKENS), TOKENS), 2 * 4 * 64 * 28 * 29 // 2
    # The first block's q, k and v, and their adapters, pass no gradient to the embeddings.
    unneeded = 2 * TOKENS * 64 * (64 + 32 + 32 + 3 * 4)
    assert metrics["flops"] == 2 * forward + attention + 3 * 2 * TOKENS * adapters - unneeded


def test_own_frozen_weights_are_not_widened():
    metrics = model(f"{OWN}.frozen_trunk", "train", "dtype=bf16").metrics
    assert metrics["weights_bytes"] == 2 * 64 * 64 + 4 * 64 * 8


def test_own_quantized_weights_stay_as_they_are():
    metrics = model(f"{OWN}.fp8_layer", "forward").metrics
    assert (metrics["weights_bytes"], metrics["bytes"]) == (1_048_576, 1_310_720)
    metrics = model(f"{OWN}.quantized_by_torchao", "forward", "dtype=bf16").metrics
    assert metrics["weights_bytes"] == pytest.approx(256 * 256, rel=0.02)


@pytest.mark.parametrize(
    ("kind", "bits", "ran", "error"),
    [("fp8", 8, "fp8", 0.04), ("int8", 8, "int8", 0.01), ("int4", 4, "bf16", 0.1)],
)
def test_quantizing_shrinks_the_weights_and_keeps_the_flops(llama, kind, bits, ran, error):
    peaks = "peaks.bf16=1", "peaks.fp8=2", "peaks.int8=2"
    record = model(llama, "decode", SHAPE, "dtype=bf16", f"workload.quantize={kind}", *peaks)
    metrics, flops = record.metrics, text_flops("llama", [TOKENS - 1], 1)
    assert metrics["flops"] == flops
    assert metrics["weights_bytes"] == pytest.approx(MATRICES * bits / 8 + 2 * OTHERS, rel=0.05)
    assert metrics["quantization_error"] == pytest.approx(error, rel=0.5)
    narrow = 2 * MATRICES if bits == 8 else 0
    assert metrics["peak_tflops"] == pytest.approx(flops / (narrow / 2 + flops - narrow))
    assert record.method["dtype_ran"] == ran
    assert "precision_not_applied" not in record.finding_codes


@pytest.mark.parametrize(
    "overrides",
    [
        ["decode", "workload.quantize=int8"],
        *(
            ["train", f"workload.parallel={kind}", "workload.ranks=2", "workload.one_rank=true"]
            for kind in ("fsdp", "tp")
        ),
    ],
)
@pytest.mark.parametrize("is_tied", [False, True])
def test_a_model_too_large_to_build_whole_is_built_by_blocks(
    tmp_path, monkeypatch, overrides, is_tied
):
    source = saved("llama", tmp_path, tie_word_embeddings=is_tied)
    whole = model(source, *overrides, SHAPE)
    monkeypatch.setattr(loading, "free_bytes", lambda device: 0)
    by_blocks = model(source, *overrides, SHAPE)
    for name in ("flops", "weights_bytes", "parameters"):
        assert by_blocks.metrics[name] == whole.metrics[name]
    assert "non_finite" not in by_blocks.finding_codes
    assert "quantization_error" not in by_blocks.metrics


def test_generate_splits_its_time_at_the_first_token(llama, monkeypatch):
    """A clock that ticks once for each token that the model is given."""
    now_s = [0.0]

    def ticking(module, args, *_):
        if isinstance(module, torch.nn.Embedding):
            now_s[0] += args[0].shape[1]

    monkeypatch.setattr(tasks, "time", type("Clock", (), {"perf_counter": lambda: now_s[0]}))
    with torch.nn.modules.module.register_module_forward_pre_hook(ticking):
        metrics = model(llama, "generate", SHAPE, "shape.new_tokens=5", "shape.batch=3").metrics
    assert metrics["first_token_s"] == pytest.approx(TOKENS * metrics["token_time_s"])
    assert metrics["first_token_s"] + 4 * metrics["token_time_s"] == pytest.approx(
        metrics["time_s"]
    )
    assert metrics["tokens_per_s"] == pytest.approx(15 / metrics["time_s"])
    assert metrics["bytes"] > 5 * 4 * MATRICES  # each token reads the weights again


def test_counting_takes_one_sequence_if_the_batch_does_not_fit(llama):
    def too_large(module, args):
        is_counting = torch._C._len_torch_dispatch_stack()
        if isinstance(module, torch.nn.Embedding) and is_counting and len(args[0]) > 1:
            raise torch.OutOfMemoryError("planted")

    with torch.nn.modules.module.register_module_forward_pre_hook(too_large):
        record = model(llama, "train", SHAPE, "shape.batch=4")
    assert record.metrics["flops"] == 4 * 3 * text_flops("llama", range(TOKENS), TOKENS)
    assert "one sequence" in record.unavailable["bytes"]


def test_a_vision_language_model_gets_its_images(tmp_path):
    source = saved("llava", tmp_path)
    none, two = (
        model(source, "prefill", "shape.tokens=40", f"workload.images={n}") for n in (0, 2)
    )
    assert none.metrics["flops"] == text_flops("llava", range(40), 1) < two.metrics["flops"]
    assert two.method["model"]["image_tokens"] == 32
    assert "shape.tokens=18 or more" in refusal(source, "forward", "shape.tokens=8")[1]


@pytest.mark.parametrize(
    ("name", "overrides", "words"),
    [
        ("llama", ["forward", "workload.lora=4"], "workload.task=train"),
        ("llama", ["train", "workload.quantize=fp8"], "for inference"),
        ("llama", ["train", "workload.lora=4", "workload.lora_targets=[no]"], "lora_targets"),
        ("llama", ["decode", "workload.cache=dynamic"], "workload.task=generate"),
        ("llama", ["forward", "workload.images=1"], "takes no images"),
        ("mixtral", ["decode", "workload.quantize=int8"], "11% of the weights"),
        ("gpt2", ["generate", "shape.tokens=1024"], "that shape.new_tokens leaves"),
        *(
            (
                name,
                ["forward", "workload.parallel=tp", "workload.ranks=4", "workload.one_rank=true"],
                words,
            )
            for name, words in [("gpt2", "no plan"), ("llama", "num_key_value_heads 2")]
        ),
    ],
)
def test_what_cannot_run_is_refused_with_its_cause(tmp_path, name, overrides, words):
    status, error = refusal(saved(name, tmp_path), *overrides)
    assert status == "unsupported"
    assert words in error


@pytest.mark.parametrize("override", ["workload.ranks=8", "workload.one_rank=true"])
def test_ranks_need_a_kind_of_parallelism(override):
    with pytest.raises(ConfigError, match=r"workload\.parallel=ddp, fsdp or tp"):
        build_plan(["workload=model", "workload.source=hf:gpt2", override], [])


@pytest.mark.parametrize("name", ["llama", "mixtral"])
def test_counting_a_training_step_takes_little_more_memory_than_the_step(name):
    module, ids, cpu = built(name, "cpu").train(), torch.randint(200, (2, 128)), torch.device("cpu")

    def step():
        module(input_ids=ids, labels=ids).loss.backward()
        module.zero_grad()

    assert _peak_bytes(lambda: observe(step, cpu), cpu) < 1.2 * _peak_bytes(step, cpu)


def test_decoding_in_format_2_is_read_as_the_static_cache_that_it_used():
    chosen = "workload=model", "workload.source=hf:gpt2", "workload.task=decode"
    today = build_plan([*chosen, "workload.cache=static"], []).points[0].config
    added = {"cache", "images", "lora", "lora_targets", "quantize", "parallel", "ranks"}
    added |= {"one_rank", "share_gpu"}
    then = {key: value for key, value in today["workload"].items() if key not in added}
    stored = {"format": 2, "config": today | {"workload": then}}
    assert migrated_record(stored) == {"format": 3, "config": today}


def test_ddp_gives_an_own_model_its_whole_batch():
    ranks = "workload.parallel=ddp", "workload.ranks=4", "workload.one_rank=true"
    [gradients] = [
        row
        for row in model(f"{OWN}.classifier", "train", *ranks).tables["collectives"]
        if row["collective"] == "all_reduce"
    ]
    assert gradients["sent_bytes"] == 2 * 3 / 4 * 4 * (16 * 16 + 3 * 16)
