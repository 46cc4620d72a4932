"""workload=model on a CPU, at sizes that take a moment."""

import json
import os
from functools import partial

import pytest
import torch

from gpuexp.errors import ConfigError
from gpuexp.planning.building import build_plan
from harness.in_process import config, model, refusal

TOKENS, BATCH, WIDTH, LAYERS, HEADS, WORDS, INNER = 24, 2, 64, 2, 4, 200, 96
SHAPE = f"shape.tokens={TOKENS}", f"shape.batch={BATCH}"
SMALL = config(
    hidden_size=WIDTH, num_hidden_layers=LAYERS, num_attention_heads=HEADS, vocab_size=WORDS
)
GROUPED = [*SMALL, *config(intermediate_size=INNER, num_key_value_heads=HEADS // 2)]
CAUSAL_PAIRS = TOKENS * (TOKENS + 1) // 2
GPT2_WEIGHTS = LAYERS * 12 * WIDTH**2
ATTENTION_WEIGHTS = 3 * WIDTH**2  # keys and values have half the heads
LLAMA_WEIGHTS = LAYERS * (ATTENTION_WEIGHTS + 3 * WIDTH * INNER)
LLAMA, MIXTRAL = "hf:meta-llama/Meta-Llama-3-8B", "hf:mistralai/Mixtral-8x7B-v0.1"
OWN = "harness.own_models"


def forward_flops(weights, pairs=CAUSAL_PAIRS, tokens=TOKENS, scored=TOKENS):
    return BATCH * (2 * weights * tokens + 2 * WIDTH * WORDS * scored + LAYERS * 4 * WIDTH * pairs)


@pytest.mark.parametrize("attention", ["auto", "eager", "math"])
def test_gpt2_has_the_closed_forms_flops_whatever_its_attention(attention):
    metrics = model("hf:gpt2", "forward", *SMALL, *SHAPE, f"workload.attention={attention}").metrics
    assert metrics["flops"] == forward_flops(GPT2_WEIGHTS)
    assert metrics["unmasked_flops"] == forward_flops(GPT2_WEIGHTS, TOKENS**2)
    assert metrics["tokens_per_s"] == pytest.approx(BATCH * TOKENS / metrics["time_s"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "sizes", "is_masked"),
    [("hf:gpt2", SMALL, False), (MIXTRAL, [*GROUPED, *config(sliding_window=8)], True)],
)
def test_compiled_flash_attention_gets_only_a_mask_that_it_needs(
    monkeypatch, source, sizes, is_masked
):
    calls = []

    def noting(graph, _):
        calls.extend(node.kwargs for node in graph.graph.nodes if "scaled_dot" in str(node.target))
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=noting))
    chosen = source, "forward", *sizes, *SHAPE, "workload.attention=flash"
    compiled = model(*chosen, "workload.execution=compile")
    assert len(calls) == LAYERS
    assert {(call["attn_mask"] is not None, call["is_causal"]) for call in calls} == {
        (is_masked, not is_masked)
    }
    assert compiled.metrics["flops"] == model(*chosen).metrics["flops"]


@pytest.mark.slow
def test_gpt2_compiles_with_its_loss_as_one_graph(monkeypatch):
    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend="eager", fullgraph=True))
    record = model("hf:gpt2", "train", *SMALL, *SHAPE, "workload.execution=compile")
    assert 3 < record.metrics["loss"] < 6


@pytest.mark.parametrize("more", [[], ["workload.checkpointing=true"], ["dtype=bf16"]])
def test_training_counts_three_forward_passes_and_keeps_fp32_weights(more):
    metrics = model("hf:gpt2", "train", *SMALL, *SHAPE, *more).metrics
    assert metrics["flops"] == 3 * forward_flops(GPT2_WEIGHTS)
    assert metrics["weights_bytes"] == metrics["gradients_bytes"] == 4 * metrics["parameters"]
    assert metrics["optimizer_bytes"] == pytest.approx(8 * metrics["parameters"], rel=0.001)
    assert 3 < metrics["loss"] < 6  # ln 200 is 5.3


def test_checkpointing_saves_activations():
    plain, saving = (
        model("hf:gpt2", "train", *SMALL, *config(n_layer=6), f"workload.checkpointing={on}")
        for on in (False, True)
    )
    assert saving.metrics["activations_bytes"] < 0.5 * plain.metrics["activations_bytes"]


@pytest.mark.parametrize(
    ("task", "flops", "tokens"),
    [
        ("forward", forward_flops(LLAMA_WEIGHTS), TOKENS),
        ("prefill", forward_flops(LLAMA_WEIGHTS, scored=1), TOKENS),
        ("decode", forward_flops(LLAMA_WEIGHTS, pairs=TOKENS, tokens=1, scored=1), 1),
    ],
)
def test_llama_with_grouped_queries(task, flops, tokens):
    metrics = model(LLAMA, task, *GROUPED, *SHAPE).metrics
    assert metrics["flops"] == pytest.approx(flops, rel=0.001)  # its positions take a product
    assert metrics["tokens_per_s"] * metrics["time_s"] == pytest.approx(BATCH * tokens)
    cache_bytes = None if task == "forward" else LAYERS * BATCH * TOKENS * WIDTH * 4
    assert metrics.get("cache_bytes") == cache_bytes


def test_only_the_experts_that_run_count():
    weights = LAYERS * (ATTENTION_WEIGHTS + 8 * WIDTH + 2 * 3 * WIDTH * INNER)
    record = model(MIXTRAL, "forward", *GROUPED, *SHAPE)
    assert record.metrics["flops"] == pytest.approx(forward_flops(weights), rel=0.001)


def test_resnet_50_has_8_2_gflop_an_image():
    record = model("hf:microsoft/resnet-50", "forward", "workload.channels_last=true")
    assert record.metrics["flops"] == pytest.approx(8.2e9, rel=0.01)
    assert "non_finite" not in record.finding_codes


@pytest.mark.slow
def test_compiled_resnet_50_has_the_same_flops(workdir):
    source = "workload.source=hf:microsoft/resnet-50"
    [record] = workdir.run("workload=model", source, "workload.execution=compile", "policy=fixed")
    assert record.metrics["flops"] == pytest.approx(8.2e9, rel=0.01)
    assert record.metrics["compile_time_s"] > 0 == record.metrics["recompilations"]
    assert record.environment["versions"]["transformers"]


@pytest.mark.parametrize(
    ("source", "task", "changes"),
    [
        ("hf:bert-base-uncased", "train", [*SMALL, *SHAPE]),
        ("hf:t5-small", "decode", [*config(num_layers=1, num_decoder_layers=1, vocab_size=99)]),
        ("hf:whisper-tiny", "forward", config(encoder_layers=1, decoder_layers=1, vocab_size=99)),
        ("hf:vit-base-patch16-224", "train", [*SMALL[:3], "shape.image=32"]),
        ("hf:Mistral-7B-v0.1", "decode", [*GROUPED, *config(sliding_window=8)]),
        (f"{OWN}.encoder", "train", [*SHAPE, "workload.optimizer=sgd"]),
        (f"{OWN}.encoder", "train", [*SHAPE, "workload.optimizer=adamw_unfused"]),
    ],
)
def test_other_families_run_and_stay_finite(source, task, changes):
    record = model(source, task, *changes)
    assert record.metrics["flops"] > 0
    assert not {"non_finite", "shape_ignored"} & {*record.finding_codes}


@pytest.mark.parametrize("optimizer", ["sgd", "adamw", "adamw_unfused"])
def test_first_step_that_the_scaler_skips_leaves_no_garbage(monkeypatch, optimizer):
    monkeypatch.setattr(torch, "empty_like", partial(torch.full_like, fill_value=torch.nan))
    steps = "dtype=fp16", f"workload.optimizer={optimizer}", "policy.warmup=30"
    assert "non_finite" not in model(f"{OWN}.steep", "train", *steps).finding_codes


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("openai-community/gpt2", 124_439_808),
        ("google-t5/t5-base", 222_903_552),
        ("google/vit-base-patch16-224", 86_567_656),
        ("meta-llama/Meta-Llama-3-8B", 8_030_261_248),
        ("meta-llama/Llama-3.2-1B", 1_235_814_400),
        ("mistralai/Mistral-7B-v0.1", 7_241_732_096),
        ("mistralai/Mixtral-8x7B-v0.1", 46_702_792_704),
    ],
)
def test_known_models_have_their_published_sizes(name, parameters):
    import transformers

    from gpuexp.workloads.model.hugging_face.lookup import known_models

    settings = transformers.AutoConfig.for_model(**known_models()[name])
    with torch.device("meta"):
        built = getattr(transformers, settings.architectures[0])(settings)
    assert sum(parameter.numel() for parameter in built.parameters()) == parameters


@pytest.mark.parametrize("kind", ["t5", "mt5", "bart"])
def test_a_config_that_unties_the_head_gets_a_second_table(kind, tmp_path):
    sizes = {"model_type": kind, "vocab_size": 99, "d_model": 16, "decoder_start_token_id": 0}
    layers = ("encoder_layers", "decoder_layers") if kind == "bart" else ("num_layers",)
    saved = sizes | dict.fromkeys(layers, 1) | {"tie_word_embeddings": False}
    (tmp_path / "config.json").write_text(json.dumps(saved))
    untied, tied = (
        model(f"hf:{tmp_path}", "train", "shape.tokens=8", *changes).metrics
        for changes in ([], config(tie_word_embeddings=True))
    )
    tables = 3 if kind == "bart" else 1  # transformers unties BART's two embeddings as well
    assert untied["parameters"] - tied["parameters"] == tables * 99 * 16
    assert untied["flops"] == tied["flops"]


def test_a_decoders_tied_head_stays_tied_whatever_the_outer_config_says(tmp_path):
    encoder = {"model_type": "vit", "hidden_size": 12, "num_hidden_layers": 1, "image_size": 16}
    decoder = {"model_type": "trocr", "d_model": 16, "decoder_layers": 1, "vocab_size": 99}
    saved = {"model_type": "vision-encoder-decoder", "encoder": encoder, "decoder": decoder}
    saved["architectures"], counts = ["VisionEncoderDecoderModel"], set()
    for is_tied in (False, True):
        (tmp_path / "config.json").write_text(json.dumps(saved | {"tie_word_embeddings": is_tied}))
        counts.add(model(f"hf:{tmp_path}", "forward", "shape.tokens=8").metrics["parameters"])
    assert len(counts) == 1


def test_a_head_that_an_inner_config_ties_stays_tied():
    import transformers

    from gpuexp.workloads.model.hugging_face.loading import _is_tied_against_its_settings

    saved = {"tie_word_embeddings": False, "text_config": {"tie_word_embeddings": True}}
    made = transformers.AutoConfig.for_model("llava", **saved)
    assert made.tie_word_embeddings
    assert not _is_tied_against_its_settings(made, saved)


@pytest.mark.slow
def test_a_pretrained_model_loads_by_name():
    record = model(
        "hf:sentence-transformers/all-MiniLM-L6-v2", "forward", "workload.weights=pretrained"
    )
    assert record.metrics["parameters"] == 22_713_216
    assert record.method["model"]["config_from"] == "hub"


@pytest.mark.parametrize(
    ("source", "task", "overrides", "says"),
    [
        ("hf:gpt2", "forward", ["shape.tokens=1025"], "more than the 1024 positions"),
        ("hf:bert-base-uncased", "decode", [], "has no task decode, since BertForMaskedLM"),
        ("hf:gpt2", "forward", config(n_layers=1), "Did you mean 'n_layer'?"),
        ("hf:gpt2", "forward", ["workload.execution=graph"], "needs a GPU"),
        ("hf:./nowhere", "forward", [], "is not a folder"),
        (f"{OWN}.mlp", "prefill", [], "has no task prefill"),
        (f"{OWN}.without_inputs", "forward", [], "must return (module, inputs)"),
    ],
)
def test_what_cannot_run_gets_one_message(source, task, overrides, says):
    _, message = refusal(source, task, *overrides)
    assert says in message
    assert "\n" not in message


def test_without_a_network_the_message_says_what_works(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    _, message = refusal("hf:someone/some-model", "forward")
    assert "the hub cannot be reached" in message
    assert "Copy its config.json" in message


def test_a_models_own_code_runs_only_on_request(tmp_path):
    mark = tmp_path / "ran"
    (tmp_path / "code.py").write_text(f"open({os.fspath(mark)!r}, 'w')")
    settings = '{"model_type": "novel", "auto_map": {"AutoConfig": "code.Config"}}'
    (tmp_path / "config.json").write_text(settings)
    assert "workload.trust_remote_code=true" in refusal(f"'hf:{tmp_path}'", "forward")[1]
    assert not mark.exists()


@pytest.mark.parametrize(
    ("source", "says"),
    [("gpt2", "Did you mean 'hf:gpt2'"), ("hf:", "names no model"), ("my/net.py", "its module")],
)
def test_a_source_of_no_known_form_is_refused_before_anything_runs(source, says):
    with pytest.raises(ConfigError, match=says):
        build_plan(["workload=model", f"workload.source={source}"])


def test_a_missing_library_gets_the_command_that_installs_it(monkeypatch):
    monkeypatch.setattr("gpuexp.planning.rules.find_spec", {"torch": True}.get)
    with pytest.raises(ConfigError, match="pip install timm"):
        build_plan(["workload=model", "workload.source=timm:resnet50"])


@pytest.mark.parametrize("narrowing", ["arm=text", "workload.source=hf:gpt2"])
def test_only_the_points_that_run_need_their_library(monkeypatch, workdir, narrowing):
    installed = {"torch": True, "transformers": True}
    monkeypatch.setattr("gpuexp.planning.rules.find_spec", installed.get)
    arms = {"text": {"workload.source": "hf:gpt2"}, "vision": {"workload.source": "timm:resnet50"}}
    study = {"question": "?", "sweep": {"workload": "model"}, "arms": arms}
    workdir.write("study.yaml", json.dumps(study))
    with pytest.raises(ConfigError, match=r"arm vision: .* pip install timm"):
        build_plan(["experiment=study.yaml"])
    [point] = build_plan(["experiment=study.yaml", narrowing]).points
    assert point.config["workload"]["source"] == "hf:gpt2"


@pytest.mark.parametrize("task", ["forward", "train"])
def test_an_output_or_a_loss_that_is_not_finite_is_a_finding(task):
    assert model(f"{OWN}.diverging", task).finding_codes[0] == "non_finite"
