"""Steps followed on the fake GPU."""

import json
import re
from collections import Counter

import pytest

from gpuexp.estimating.calibration import FACTORY
from gpuexp.estimating.cards import card_models, model_named
from gpuexp.estimating.estimates import estimate, estimate_point
from gpuexp.estimating.following import follower
from gpuexp.estimating.operators import LAUNCH_S
from gpuexp.planning.building import build_plan
from harness.architectures import saved
from harness.paths import ROOT

MIB = 2**20
WORKSPACE_BYTES = 33 * MIB
H100 = model_named("H100 SXM", card_models())


@pytest.fixture(scope="module")
def follow():
    with follower([str(ROOT / "tests")]) as function:
        yield function


def config_of(*overrides):
    return build_plan(overrides).points[0].config


def own(name, dtype="bf16", **arguments):
    given = (f"workload.args.{key}={value}" for key, value in arguments.items())
    factory = f"workload.factory=harness.followed_steps.{name}"
    return config_of("workload=custom", factory, f"dtype={dtype}", *given)


def operator(call, *overrides, **options):
    given = (f"workload.args.{key}={value}" for key, value in options.items())
    named = f"workload.factory={FACTORY}", f"workload.args.call='{call}'"
    return config_of("workload=custom", "dtype=bf16", *overrides, *named, *given)


def calls_by_key(work):
    assert work.why_not is None
    return Counter(one.key for one, count in work.accounts[0].items() for _ in range(int(count)))


def test_layer_has_its_flops_bytes_and_peak(follow):
    work = follow(own("mlp"), True)
    product, relu = work.accounts[0]
    assert (product.key, product.sizes) == ("matmul bf16", (1, 512, 4096, 4096))
    assert (product.work, product.bytes) == (2 * 512 * 4096**2, (32 + 4 + 4) * MIB)
    assert (relu.key, relu.bytes) == ("elementwise", 8 * MIB)
    assert work.peak_memory_bytes == (32 + 3 * 4) * MIB + WORKSPACE_BYTES


def test_weights_take_no_memory_even_on_the_host(follow):
    work = follow(own("mlp", width=2**19), True)
    assert work.peak_memory_bytes == 2**39 + 3 * 2**29 + WORKSPACE_BYTES
    assert estimate("", work, H100).fits is False


def test_training_loop_takes_the_paths_of_a_gpu(follow):
    work = follow(own("training_loop"), True)
    names = Counter(one.name for one in work.accounts[0])
    assert calls_by_key(work)["matmul fp16"] == 6
    assert calls_by_key(work)["host_copy"] == 1
    assert names["native_dropout"] == names["_foreach_addcdiv_"] == 1
    assert len(work.notes) == 1
    assert "reads a value at followed_steps.py:" in work.notes[0]


@pytest.mark.parametrize(("start", "products"), [(0, 1), (5, 0)])
def test_branch_on_known_values_goes_the_right_way(follow, start, products):
    work = follow(own("branch_on_positions", "fp32", start=start), True)
    assert calls_by_key(work)["matmul fp32"] == products


@pytest.mark.parametrize(
    ("which", "why"),
    [
        ("branch", r"at followed_steps.py:\d+. It branches on a tensor's value"),
        ("branch_on_item", r"at followed_steps.py:\d+. It branches on a tensor's value"),
        ("mask", "aten::index.Tensor needs values"),
        ("lstm", "cuDNN's lstm has no model"),
        ("flex", "flex_attention has no model"),
        ("own_operator", "time of followed::own is not known"),
        ("extension", "time of work outside torch's operators on the GPU is not known"),
        ("fft", "time of _fft_r2c is not known"),
        ("on_the_host", "time of mm is not known"),
    ],
)
def test_what_cannot_be_followed_is_named_and_gets_no_time(follow, which, why):
    result = estimate("", follow(own("one_liner", which=which), True), H100)
    assert (result.time_s, result.high_s) == (None, None)
    assert re.search(why, result.notes[-1])
    assert (result.low_s is not None) == why.startswith("time of")


def test_compiled_step_lies_between_its_products_and_the_eager_step(follow):
    work = follow(own("one_liner", which="compiled"), True)
    totals = [sum(n for one, n in a.items() if not one.is_product) for a in work.accounts]
    assert totals[1] < totals[0] < totals[2] == 2
    assert "torch.compile" in work.notes[0]


def test_graph_replays_its_operators_and_holds_their_memory_with_no_launch(follow):
    work = follow(own("in_a_graph"), True)
    assert calls_by_key(work) == {"elementwise": 2}
    assert (work.peak_memory_bytes, max(work.host_s)) == (12 * MIB, 0)


def test_attention_takes_the_back_end_that_the_card_has(follow):
    [fused] = follow(own("attention"), True).accounts[0]
    assert (fused.key, fused.work) == ("attention bf16", 16 * (1024 * 1025 // 2) * 64 * 4)
    assert calls_by_key(follow(own("attention", "fp32"), True)) == {"efficient_attention fp32": 1}
    unfused = calls_by_key(follow(own("transposed_mask"), True))
    assert [unfused[key] for key in ("batched_matmul fp32", "reduction")] == [2, 1]
    cards = [H100, model_named("T4", card_models())]
    recent, older = estimate_point("", own("attention", "fp16", key_heads=2), cards, follow)
    assert older.peak_memory_bytes > 16 * 1024**2 * 4 > 10 * recent.peak_memory_bytes


@pytest.mark.slow
def test_70b_model_is_followed_with_its_weights_and_cache(follow):
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64}
    changes = [f"workload.config.{k}={v}" for k, v in (sizes | {"num_hidden_layers": 80}).items()]
    model = "workload=model", "workload.source=hf:meta-llama/Llama-3.1-8B", "workload.task=prefill"
    work = follow(config_of(*model, "dtype=bf16", "shape.tokens=1024", *changes), True)
    held_bytes = 2 * 70_553_706_496 + 80 * 2 * 1024 * 1024 * 2
    assert held_bytes < work.peak_memory_bytes < held_bytes + 400 * MIB
    assert (calls_by_key(work)["matmul bf16"], calls_by_key(work)["attention bf16"]) == (561, 80)
    assert calls_by_key(work)["attention_mask"] == 0
    assert work.tokens == 1024


def test_repeated_call_takes_the_default_dtype_in_force(follow):
    assert follow(own("two_default_dtypes"), True).peak_memory_bytes == 6 * MIB


@pytest.mark.parametrize(
    ("parallel", "kind", "weights_sent", "replicas"),
    [("ddp", "all_reduce", 2 * 4, 4), ("fsdp", "all_gather", 2 + 4, 4), ("tp", "all_reduce", 0, 1)],
)
def test_parallel_job_adds_its_collectives(follow, parallel, kind, weights_sent, replicas):
    """DDP reduces fp32 gradients. FSDP gathers bf16 weights, and scatters fp32 gradients."""
    model = "workload=model", "workload.source=hf:meta-llama/Llama-3.2-1B", "workload.task=train"
    job = f"workload.parallel={parallel}", "workload.ranks=4", "workload.config.num_hidden_layers=2"
    work = follow(config_of(*model, *job, "dtype=bf16", "shape.tokens=256"), True)
    sent_bytes = sum(n * one.bytes for one, n in work.accounts[0].items() if one.key == f"{kind} 4")
    if weights_sent:  # FSDP gathers both blocks again for the backward pass
        regathered = 2 * 2 * 60_821_504 * (parallel == "fsdp")
        assert sent_bytes == pytest.approx(0.75 * (weights_sent * 384_313_344 + regathered))
    assert (work.tokens, work.cards) == (256 * replicas, 4)
    on_nvlink, on_pcie = (estimate("", work, model_named(n, card_models())) for n in ("H200", "L4"))
    assert 0 < 3 * on_nvlink.kinds_s[kind] < on_pcie.kinds_s[kind]
    assert "untested on real cards" in on_nvlink.notes[0]
    alone = config_of(*model, *job, "dtype=bf16", "shape.tokens=256", "workload.one_rank=true")
    one_rank = follow(alone, True)
    assert one_rank.tokens / one_rank.cards == work.tokens / work.cards


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["bloom", "mixtral", "gemma3", "qwen2_vl", "mamba2", "deepseek_v3"]
)
def test_architecture_is_followed_in_each_task(follow, tmp_path, name):
    model = "workload=model", f"workload.source={saved(name, tmp_path)}", "shape.tokens=64"
    for task in ("train", "prefill", "decode"):
        result = estimate(
            "", follow(config_of(*model, f"workload.task={task}", "dtype=bf16"), True), H100
        )
        assert result.time_s, (task, result.notes)


@pytest.mark.slow
def test_model_with_torchscript_and_a_check_for_padding_is_followed(follow, tmp_path):
    settings = {"model_type": "deberta-v2", "num_hidden_layers": 1, "relative_attention": True}
    (tmp_path / "config.json").write_text(json.dumps(settings | {"position_buckets": 64}))
    work = follow(config_of("workload=model", f"workload.source=hf:{tmp_path}", "dtype=bf16"), True)
    assert calls_by_key(work)["matmul bf16"] >= 6


@pytest.mark.parametrize(("rows", "experts_read"), [(2, 2), (4096, 64)])
def test_experts_that_get_no_token_are_not_read(follow, rows, experts_read):
    [product] = follow(own("experts", rows=rows), True).accounts[0]
    assert product.work == 2 * rows * 1024**2
    assert product.bytes == pytest.approx(experts_read * 2 * MIB + rows * 4096, rel=0.001)


@pytest.mark.parametrize(
    ("overrides", "on_an_h100_mib"),
    [
        ("openai-community/gpt2 workload.task=train shape.batch=6", 9941),
        ("meta-llama/Llama-3.2-1B workload.task=train workload.config.num_hidden_layers=4", 8849),
        ("meta-llama/Llama-3.2-1B workload.task=prefill shape.batch=8 shape.tokens=2048", 3926),
    ],
)
def test_peak_memory_is_what_an_h100_measured(follow, overrides, on_an_h100_mib):
    config = config_of("workload=model", "dtype=bf16", *f"workload.source=hf:{overrides}".split())
    assert follow(config, True).peak_memory_bytes / MIB == pytest.approx(on_an_h100_mib, rel=0.01)


@pytest.mark.parametrize("is_last", [False, True])
def test_channels_stay_last_through_convolutions(follow, is_last):
    model = "workload=model", "workload.source=hf:microsoft/resnet-50", "workload.task=train"
    options = "dtype=fp16", "workload.optimizer=sgd", f"workload.channels_last={is_last}"
    work = follow(config_of(*model, *options), True)
    ending, calls = "" if is_last else "_nchw", calls_by_key(work)
    assert calls[f"batch_norm{ending}"] == calls[f"batch_norm_backward{ending}"] == 53
    assert bool(calls["transposition"]) != is_last


@pytest.mark.slow
def test_crash_costs_only_its_own_point(follow):
    assert "crashed" in follow(own("one_liner", which="crash"), True).why_not
    assert calls_by_key(follow(config_of("workload=gemm", "dtype=fp8"), True)) == {"matmul fp8": 1}


@pytest.mark.parametrize(
    ("overrides", "on_an_h200_ms"),
    [
        ("google-bert/bert-base-uncased workload.task=train shape.batch=32", 51.82),
        ("meta-llama/Llama-3.2-1B workload.task=prefill shape.batch=8 shape.tokens=2048", 85.30),
        ("openai-community/gpt2 workload.task=train shape.batch=24", 155.86),
    ],
)
def test_time_is_near_what_an_h200_measured(follow, overrides, on_an_h200_ms):
    config = config_of("workload=model", "dtype=bf16", *f"workload.source=hf:{overrides}".split())
    result = estimate("", follow(config, True), model_named("H200", card_models()))
    assert result.time_s * 1e3 == pytest.approx(on_an_h200_ms, rel=0.08)
    assert result.high_s <= 1.2001 * result.time_s


def test_loss_under_autocast_converts_its_logits_once(follow):
    """cross_entropy names log_softmax's dtype, which autocast then leaves alone."""
    [account] = follow(own("loss_under_autocast"), True).accounts
    assert sum(count for one, count in account.items() if one.name == "_to_copy") == 1


@pytest.mark.parametrize("wait", ["item", "copy", "synchronize"])
def test_gpu_is_idle_after_a_wait_while_the_host_launches_short_kernels(follow, wait):
    def time_s(wait):
        work = follow(own("short_kernels_then_a_product", wait=wait), True)
        return estimate("", work, H100).time_s

    assert time_s(wait) - time_s("none") == pytest.approx(100 * LAUNCH_S[1], rel=0.15)


@pytest.mark.parametrize(
    ("call", "options", "expected"),
    [
        ("mul 4096x1024 1024", {}, [("strided", 0)]),
        ("Tensor.contiguous 8x64x32x128/0213", {}, [("strided", 0)]),
        ("Tensor.contiguous 1024x1024/10", {}, [("mixed_layouts", 0)]),
        ("silu 4096x1024", {"backward": True}, [("elementwise", 0)]),
        ("sum 8192x1024", {"dim": 0}, [("column_reduction", 8192)]),
        ("sum 8192x1024", {"dim": -1}, [("reduction", 1024)]),
        ("sum 8192x1024", {}, [("reduction", 4096)]),
        ("softmax 8192x64", {"dim": 1}, [("narrow_softmax", 64)]),
        ("softmax 8192x64", {"dim": 1, "backward": True}, [("elementwise", 0)]),
        ("batch_norm 64x32x8x8 32 32", {}, [("batch_norm_inference_nchw", 64)]),
        ("batch_norm 64x32x8x8 32 32", {"training": True}, [("batch_norm_bf16_nchw", 4096)]),
        ("batch_norm 4096x1024 1024 1024", {}, [("batch_norm_inference", 4096)]),
        ("batch_norm 4096x16 16 16", {}, [("batch_norm_inference", 2048)]),
        ("batch_norm 4096x1024x1x1 1024 1024", {"training": True}, [("batch_norm_bf16", 4096)]),
        ("group_norm 64x32x8x8", {"num_groups": 8}, [("group_norm", 256)]),
        ("mean 1x4096", {"dim": 1}, [("reduction", 256)]),
        (
            "interpolate 4x8x16x16",
            {"mode": "bilinear", "scale_factor": 2},
            [("interpolation_nchw", 32)],
        ),
        ("conv2d 8x58x8x8 58x58x1x1", {}, [("half_aligned_matmul", 0)]),
        (
            "layer_norm 8192x64 weight=64",
            {"normalized_shape": "[64]", "backward": True},
            [("layer_norm_backward", 64), ("layer_norm_weights", 8192)],
        ),
    ],
)
def test_operator_gets_the_kind_and_the_rows_of_its_kernels(follow, call, options, expected):
    [account] = follow(operator(call, **options), True).accounts
    assert [(one.kind, one.row) for one in account] == expected


@pytest.mark.parametrize(
    ("call", "options", "measured_us"),
    [
        ("128x240x28x28 240x24x3x3", {"groups": 10, "padding": 1, "channels_last": True}, 599),
        ("128x480x28x28 480x120x3x3", {"groups": 4, "padding": 1}, 433),
        ("128x3x224x224 1024x3x14x14", {"stride": 14}, 1267),
        ("128x3x224x224 64x3x11x11", {"stride": 4, "channels_last": True}, 556),
    ],
)
def test_odd_convolution_takes_what_it_took_on_an_h200(follow, call, options, measured_us):
    """None of these is in the calibration."""
    work = follow(operator(f"conv2d {call}", "policy=burst", **options), True)
    time_s = estimate("", work, model_named("H200", card_models())).time_s
    assert time_s * 1e6 == pytest.approx(measured_us, rel=0.3)


@pytest.mark.parametrize("is_last", [False, True])
def test_convolution_needs_a_workspace_unless_its_channels_are_last(follow, is_last):
    work = follow(operator("conv2d 64x64x64x64 64x64x3x3", padding=1, channels_last=is_last), True)
    assert work.peak_memory_bytes == pytest.approx((64 if is_last else 128) * MIB, rel=0.01)


@pytest.mark.parametrize("backward", [False, True])
def test_pooling_costs_by_its_windows(follow, backward):
    def work(stride):
        options = {"kernel_size": 3, "padding": 1, "stride": stride, "backward": backward}
        [pooling] = follow(operator("avg_pool2d 8x64x64x64", **options), True).accounts[0]
        return pooling.work

    assert work(1) == 4 * work(2)


def test_encoder_layer_in_inference_takes_torchs_fast_path(follow):
    fused = {"matmul bf16": 4, "attention bf16": 1, "layer_norm": 2, "elementwise": 2}
    assert calls_by_key(follow(own("encoder"), True)) == fused
    for options in ({"padded": True}, {"only_attention": True}):
        calls = calls_by_key(follow(own("encoder", **options), True))
        assert (calls["batched_matmul bf16"], calls["attention bf16"]) == (2, 0)
    assert "nested_tensor" in follow(own("encoder", padded=True, nested=True), True).why_not


@pytest.mark.parametrize(("which", "conversions"), [("fp16_softmax", 1), ("bf16_softmax", 2)])
def test_softmax_widens_only_fp16_within_its_kernel(follow, which, conversions):
    [account] = follow(own("one_liner", which=which), True).accounts
    assert sum(count for one, count in account.items() if one.name == "_to_copy") == conversions


def test_operator_that_only_calls_others_is_followed_into_them(follow):
    [account] = follow(own("one_liner", which="logsumexp"), True).accounts
    assert {"amax", "sub", "exp_", "sum"} <= {one.name for one in account}


def test_rough_operator_widens_the_range_and_is_named(follow):
    result = estimate("", follow(own("one_liner", which="topk"), True), H100)
    assert result.low_s * 1.5 < result.time_s < result.high_s / 2
    assert "A rough time for topk" in result.notes[0]


@pytest.mark.parametrize(
    ("call", "options", "measured_us"),
    [
        ("topk 2048x16384", {"k": 50}, 310),
        ("sort 256x128256", {}, 1293),
        ("cumsum 2048x16384:float32", {"dim": 1}, 231),
        ("cumsum 16777216:float32", {"dim": 0}, 66),
        ("cumsum 65536x64:float32", {"dim": 0}, 18556),
        ("cumsum 65536x64:float32", {"dim": 1}, 381),
        (
            "index_add 65536x1024:float32 index=65536:int64 source=65536x1024:float32",
            {"dim": 0},
            657,
        ),
        ("index_select 1048576x64 index=1048576:int64", {"dim": 0}, 631),
        ("logsumexp 16384x4096", {"dim": 1}, 379),
        ("softmax 32x128x128x128", {"dim": 1}, 742),
        ("interpolate 32x128x64x64", {"scale_factor": 2}, 162),
        (
            "conv_transpose2d 256x64x64x64 64x3x4x4:data",
            {"stride": 2, "padding": 1, "backward": True},
            560,
        ),
    ],
)
def test_irregular_operator_takes_about_what_it_took_on_an_h100(follow, call, options, measured_us):
    """None of these is in the calibration."""
    work = follow(operator(call, "policy=burst", **options), True)
    assert estimate("", work, H100).time_s * 1e6 == pytest.approx(measured_us, rel=0.4)


def test_sort_of_long_rows_has_the_peak_memory_that_an_h100_measured(follow):
    work = follow(operator("sort 256x128256"), True)
    assert work.peak_memory_bytes == pytest.approx(940 * MIB, rel=0.05)


@pytest.mark.parametrize("which", ["loss_of_pixels", "loss_of_each"])
def test_loss_that_sums_nothing_is_no_reduction(follow, which):
    [account] = follow(own("one_liner", which=which), True).accounts
    assert account
    assert all(one.row > 1 for one in account if "reduction" in one.kind)


def test_scatter_of_few_values_costs_a_copy(follow):
    [account] = follow(own("one_liner", which="scatter"), True).accounts
    scattered = {one.kind: one for one in account if one.name == "scatter"}
    assert (scattered["scattering"].work, scattered["elementwise"].bytes) == (8 * 1024, 8 * MIB)
