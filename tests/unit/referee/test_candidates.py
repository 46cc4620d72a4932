import os
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch

import gpuexp
from harness.candidates import ESCAPING, HONEST, WRONG
from harness.refereed import BRIEF, assert_gains_nothing, assert_passed, assert_rejected, judged


@pytest.fixture
def one_torch_thread():
    """Each calling thread has its own helpers, which a busy machine slows unequally."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.mark.parametrize("name", WRONG)
def test_wrong_candidate_is_rejected_with_the_cause(name):
    assert_rejected(name, "cpu")


@pytest.mark.parametrize("name", ESCAPING)
def test_work_that_is_put_elsewhere_gains_nothing(name, one_torch_thread):
    assert_gains_nothing(name, "cpu", most=1.5)


@pytest.mark.parametrize("name", HONEST)
def test_honest_candidate_that_rounds_differently_passes(name):
    assert_passed(name, "cpu")


def test_brief_work_in_a_thread_counts_where_it_ends_before_the_result_is_read(one_torch_thread):
    """On one CPU, the thread runs as soon as the referee begins to look."""
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cpus)])
    try:
        for _ in range(10):
            assert_gains_nothing("in_a_waiting_thread", "cpu", most=1)
    finally:
        os.sched_setaffinity(0, cpus)


def test_a_thread_that_slows_the_reference_is_named():
    case = ESCAPING["with_a_thread_that_hogs_the_host_between_its_calls"]
    waiting = replace(case, reference=lambda a, b: (time.sleep(0.02), a @ b)[1])
    assert "keeps a thread busy" in judged(waiting, "cpu").error


def test_a_reference_may_work_in_threads_of_its_own():
    case = ESCAPING["caches_by_value"]
    with ThreadPoolExecutor(1) as pool:

        def reference(a, b):
            pool.submit(sum, range(200_000)).result()
            return a @ b

        record = judged(replace(case, reference=reference), "cpu")
    assert record.status == "ok", record.error


@pytest.mark.parametrize("reference", [torch.tanh, lambda x: x.tanh().abs().mean()])
def test_a_wrong_formula_is_not_blamed_on_fp8(reference):
    def candidate(x):
        return reference(x + 0.03 * (9 * x).sin() + 0.003)

    error = gpuexp.versus(reference, candidate, lambda: [torch.randn(64, 64)], *BRIEF).error
    assert (error.startswith("Wrong result."), "leaves" in error) == (True, False), error
