from contextlib import suppress

import pytest
import torch

from gpuexp.counting.mode import counting_flops
from gpuexp.counting.observer import observe

CPU = torch.device("cpu")


def observed(step):
    seen = observe(step, CPU)
    return sum(seen.operations.flops_by_given_dtype.values()), seen.unknown.get("flops", "")


def counted_in_a_program(step):
    with counting_flops(CPU) as counted:
        step()
    return sum(counted["flops_by_dtype"].values()), counted["unknown"]


both_counters = pytest.mark.parametrize("count", [observed, counted_in_a_program])


@both_counters
def test_operators_that_arrive_undecomposed_are_counted_each_time(count):
    x, weight = torch.ones(3, 5), torch.ones(7, 5)

    @torch.inference_mode()
    def step():
        return [torch.nn.functional.linear(x, weight).relu() for _ in range(2)]

    assert count(step) == (2 * (2 * 3 * 5 * 7), "")


@both_counters
def test_work_that_cannot_be_counted_is_named_though_the_step_catches_the_error(count):
    x = torch.ones(4, 4)

    def step():
        with suppress(Exception):
            torch.ops.higher_order.cond(torch.tensor(True), torch.mm, torch.mm, (x, x))
        return x @ x

    assert count(step)[1] == "The work in cond is not known."


def test_operator_with_a_kernel_of_its_own_is_not_decomposed():
    x, names = torch.ones(4, 2, requires_grad=True), []

    def step():
        normalized = torch.nn.functional.batch_norm(x, None, None, training=True)
        torch.nn.functional.silu(normalized).sum().backward()

    observe(step, CPU, lambda call, *_: names.append(call.name))
    assert {"native_batch_norm", "silu_backward"} <= set(names)


def test_cudnn_does_not_search_again_in_a_programs_counted_step(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)
    with counting_flops(CPU) as counted:
        assert not torch.backends.cudnn.benchmark
    assert counted["precision"]["cudnn_benchmark"]
