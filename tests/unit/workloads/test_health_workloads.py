import pytest
import torch

from gpuexp.errors import UnsupportedError, WrongResultError
from gpuexp.workloads import burn
from gpuexp.workloads.base import Context
from gpuexp.workloads.memtest import step as memtest
from harness.faulty_cards import FlipsOneBit
from harness.in_process import measured

BURN = ("workload=burn", "shape.size=64")


@pytest.mark.parametrize("dtype", ["fp64", "fp32", "bf16", "int8"])
def test_burn_passes_right_products_and_counts_them(dtype):
    record = measured(*BURN, f"dtype={dtype}")
    assert record.metrics["flops"] == 2 * 64**3
    assert record.metrics["rel_error"] < 0.01


@pytest.mark.parametrize("dtype", ["fp64", "bf16"])
def test_burn_finds_the_lowest_bit_of_one_element_in_one_call(dtype, monkeypatch):
    monkeypatch.setattr(burn, "Burn", FlipsOneBit)
    with pytest.raises(WrongResultError, match=r"different bits .* in 1 element\."):
        measured(*BURN, f"dtype={dtype}")


@pytest.fixture
def step(monkeypatch):
    """Two whole blocks and a part of one."""
    monkeypatch.setattr(memtest, "_BLOCK_WORDS", 100)
    context = Context(torch.device("cpu"), torch.float32, "fp32", None, {"bytes": 2000})
    return memtest.Memtest().build(context)


def test_memtest_leaves_each_word_its_inverted_address(step):
    step()
    assert step.check() == 0
    assert torch.equal(torch.cat(step.buffers), ~torch.arange(250))


def test_memtest_finds_two_addresses_that_reach_one_cell(step):
    step.buffers[1].set_(step.buffers[0])
    step()
    with pytest.raises(WrongResultError, match="wrong: 100 words of addresses; 100 words of addr"):
        step.check()


def test_memtest_finds_a_stuck_bit(step, monkeypatch):
    fill = torch.Tensor.fill_

    def with_stuck_bit(tensor, value):
        fill(tensor, value)
        step.buffers[2][7:8].bitwise_or_(1 << 40)
        return tensor

    monkeypatch.setattr(torch.Tensor, "fill_", with_stuck_bit)
    step()
    with pytest.raises(WrongResultError, match=r"wrong: 1 word of alternating bits, inverted\."):
        step.check()


def test_memtest_leaves_the_memory_of_a_card_in_use_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (2**36, 2**37))
    monkeypatch.setattr(memtest, "describe_device", lambda _: {"uuid": "GPU-0"})
    monkeypatch.setattr(memtest, "has_other_processes", "GPU-0".__eq__)
    with pytest.raises(UnsupportedError, match="Another process has the GPU"):
        memtest.Memtest().build(Context(torch.device("cuda"), torch.float32, "fp32", None, {}))
