import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.workloads.attention.step import visible, visible_pairs
from harness.in_process import measured

SMALL = ("workload=attention", "shape.batch=2", "shape.tokens=32", "shape.heads=4")
SMALL += ("shape.head_size=16", "workload.window=8")
PAIRS = {"none": 32 * 32, "causal": 32 * 33 // 2, "window": 36 + 24 * 8}


@pytest.mark.parametrize("back_end", ["auto", "math", "unfused"])
@pytest.mark.parametrize("mask", PAIRS)
def test_only_visible_pairs_count_and_training_is_three_passes(back_end, mask):
    chosen = f"workload.back_end={back_end}", f"workload.mask={mask}"
    record = measured(*SMALL, *chosen, "workload.mode=train", "shape.kv_heads=2")
    assert record.metrics["flops"] == 3 * 4 * 2 * 4 * 16 * PAIRS[mask]
    assert record.metrics["rel_error"] < 1e-5


@pytest.mark.parametrize("dtype", ["bf16", "fp16"])
def test_forward_pass_moves_q_k_v_and_the_output_once(dtype):
    record = measured(*SMALL, f"dtype={dtype}")
    assert record.metrics["flops"] == 4 * 2 * 4 * 16 * 32**2
    assert record.metrics["bytes"] == 4 * (2 * 4 * 32 * 16) * 2


@given(st.integers(1, 40), st.integers(1, 40))
def test_count_is_that_of_the_mask(tokens, reach):
    positions, reach = torch.arange(tokens), min(reach, tokens)
    assert visible_pairs(tokens, reach) == visible(positions, positions, reach).sum()


def ignores_the_mask(attend, q, k, v, **options):
    return attend(q, k, v)


def loses_the_keys_gradient(attend, q, k, v, **options):
    return attend(q, k.detach() + 0 * k, v, **options)


@pytest.mark.parametrize(
    ("fault", "part"), [(ignores_the_mask, "output"), (loses_the_keys_gradient, "gradient")]
)
def test_check_finds_a_wrong_kernel(monkeypatch, fault, part):
    attend = functional.scaled_dot_product_attention
    monkeypatch.setattr(
        functional, "scaled_dot_product_attention", lambda *a, **k: fault(attend, *a, **k)
    )
    with pytest.raises(WrongResultError, match=f"Attention's {part}"):
        measured(*SMALL, "dtype=bf16", "workload.mask=causal", "workload.mode=train")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("override", "problem"),
    [
        ("workload.back_end=cudnn", "Use workload.back_end=auto"),
        ("shape.kv_heads=3", "must divide"),
        ("dtype=fp8", "no attention in fp8"),
    ],
)
def test_what_cannot_run_is_not_replaced(override, problem):
    with pytest.raises(UnsupportedError, match=problem):
        measured(*SMALL, override)
