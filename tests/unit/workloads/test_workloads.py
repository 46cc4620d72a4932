import pytest
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from gpuexp import ConfigError, UnsupportedError, WrongResultError
from gpuexp.measuring.point import build_step
from gpuexp.planning.building import build_plan
from gpuexp.workloads.matmul_chain import step as matmul_chain

M, N, K = 24, 40, 16
SHAPE = [f"shape.m={M}", f"shape.n={N}", f"shape.k={K}"]


def build(*overrides):
    [point] = build_plan(overrides).points
    return build_step(point.config, torch.device("cpu"))


def counted_by_torch(step):
    # torch has no formula for its fused attention on a CPU.
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        step()
    return counter.get_total_flops()


def test_gemm_count_agrees_with_torch():
    step = build(*SHAPE, "shape.batch=3")
    assert step.flops == counted_by_torch(step)


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(
    ("pipeline", "products", "elementwise", "passes"),
    [
        ("relu", 1, M * N, 2 * M * N),
        ("affine_square", 1, 3 * M * N, 4 * M * N),
        ("two_products", 2, 0, M * K),
        ("softmax", 1, 2 * M * N, 2 * M * N),
        ("three_products", 3, 0, M * N),
    ],
)
def test_chain_presets(pipeline, products, elementwise, passes, batch):
    overrides = [f"workload.pipeline={pipeline}", f"shape.batch={batch}", "dtype=bf16"]
    step = build("workload=matmul_chain", *overrides, *SHAPE)
    assert counted_by_torch(step) == batch * products * 2 * M * N * K
    assert step.flops == counted_by_torch(step) + batch * elementwise
    assert step.bytes == 2 * batch * (products * (M * K + K * N + M * N) + 2 * passes)
    assert 0 < step.check() < 0.01


def test_own_chain_computes_what_it_lists():
    steps = "workload.steps=[{mul:2},{matmul:B},{add:-1},square]"
    step = build("workload=matmul_chain", steps, "inputs=ones", *SHAPE)
    assert torch.equal(step(), torch.full((M, N), (2.0 * K - 1) ** 2))


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("workload.steps=[{matmul:Bt}]", "must alternate"),
        ("workload.steps=[{matmul:B},rleu]", "Step 2 .* Did you mean 'relu'"),
        ("workload.steps=[{mul:x}]", r"'x'}\. The steps are .*NUMBER"),
        ("workload.steps=[[1]]", "Step 1"),
        ("workload.steps=[]", "empty"),
        ("workload.steps=relu", "list in brackets"),
        ("workload.pipeline=sofmax", "Did you mean 'softmax'"),
        ("workload.pipeline=relu workload.steps=[relu]", "not both"),
    ],
)
def test_bad_chains_are_refused_in_the_plan(overrides, expected):
    with pytest.raises(ConfigError, match=expected):
        build_plan(["workload=matmul_chain", *overrides.split()])


def test_chain_that_overflows_or_miscomputes_fails(monkeypatch):
    overflowing = ["workload.steps=[{matmul:B},{mul:1000},square]", "dtype=fp16"]
    with pytest.raises(WrongResultError, match="overflowed"):
        build("workload=matmul_chain", *overflowing, *SHAPE).check()
    monkeypatch.setitem(matmul_chain._PLAIN_OPS, "relu", lambda x: x.relu() * x.element_size())
    with pytest.raises(WrongResultError, match="relu"):
        build("workload=matmul_chain", *SHAPE).check()


@pytest.mark.parametrize("dtype", ["fp64", "bf16", "int8"])
@pytest.mark.parametrize(
    ("op", "arrays", "flops"), [("copy", 2, 0), ("scale", 2, 1), ("add", 3, 1), ("triad", 3, 2)]
)
def test_stream_counts_as_stream_does(op, arrays, flops, dtype):
    step = build("workload=stream", f"workload.op={op}", f"dtype={dtype}", "shape.bytes=4KiB")
    with pytest.raises(WrongResultError):
        step.check()
    elements = step().numel()
    assert step.check() < 0.005
    assert step.bytes == arrays * 4096
    assert (step.flops or 0) == flops * elements


@pytest.mark.parametrize("mode", ["forward", "train"])
def test_transformer_count_agrees_with_torch(mode):
    overrides = ["workload=transformer", f"workload.mode={mode}", "workload.heads=2", *SHAPE]
    step = build(*overrides, "shape.batch=3")
    assert step.flops == counted_by_torch(step)
    assert step.check() < 1e-5
    causal = build(*overrides, "shape.batch=3", "workload.causal=true")
    causal()
    assert causal.check() < 1e-5
    masked_pairs = 3 * M * (M - 1) // 2
    assert step.flops - causal.flops == 4 * K * masked_pairs * (3 if mode == "train" else 1)


@pytest.mark.parametrize(("width", "heads"), [(64, 1), (512, 4), (400, 2), (257, 1)])
def test_default_heads_divide_any_width(width, heads):
    step = build("workload=transformer", f"shape.k={width}", "shape.m=4")
    assert step.resolved["workload.heads"] == heads


def test_transformer_with_wrong_attention_fails(monkeypatch):
    monkeypatch.setattr("torch.nn.functional.scaled_dot_product_attention", lambda q, k, v, **_: v)
    step = build("workload=transformer", "dtype=bf16", *SHAPE)
    step()
    with pytest.raises(WrongResultError):
        step.check()


@pytest.mark.parametrize(
    "overrides",
    [
        "workload=transformer dtype=int8",
        "workload=transformer workload.heads=3",
        "workload=matmul_chain dtype=fp8",
        "workload=stream workload.op=add dtype=fp8",
    ],
)
def test_what_torch_cannot_run_is_unsupported(overrides):
    with pytest.raises(UnsupportedError):
        build(*overrides.split())
