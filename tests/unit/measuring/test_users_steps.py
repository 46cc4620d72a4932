"""Steps that would give a wrong number if they were taken at their word."""

import threading
from concurrent.futures import Future
from itertools import count
from types import SimpleNamespace

import numpy
import pytest
import torch

import gpuexp
from gpuexp.errors import WrongResultError
from gpuexp.hardware.accelerators import Accelerator
from gpuexp.hardware.cuda import device_memory
from gpuexp.measuring import task

A = torch.randn(32, 32)
QUICK = ["policy=fixed", "policy.warmup=1", "policy.iterations=3"]


def measure(step, *overrides, **options):
    return gpuexp.measure(step, QUICK, *overrides, device="cpu", **options)


def generator():
    yield A @ A


async def coroutine():
    return A @ A


async def async_generator():
    yield A @ A


@pytest.mark.parametrize("warmup", [0, 1])
@pytest.mark.parametrize(
    ("step", "advice"),
    [
        (generator, r"list\(step\(\)\)"),
        (lambda: (A @ A for _ in "a"), "generator"),
        (lambda: {"result": map(torch.relu, [A])}, "lazy map"),
        (coroutine, "asyncio.run"),
        (async_generator, "async generator"),
        (Future, r"result\(\)"),
    ],
)
def test_step_that_hands_its_work_back_is_refused(step, advice, warmup):
    with pytest.raises(TypeError, match=advice):
        measure(step, f"policy.warmup={warmup}")


def test_thread_that_outlives_the_call_is_refused():
    may_end = threading.Event()

    def step():
        (thread := threading.Thread(target=may_end.wait)).start()
        return thread

    try:
        with pytest.raises(TypeError, match="join"):
            measure(step)
    finally:
        may_end.set()


def test_generator_that_has_run_is_a_result_like_any_other():
    assert measure(lambda: list(generator())).metrics["flops"] == 2 * 32**3


def test_work_on_another_accelerator_is_waited_for(monkeypatch):
    queued = []

    def finish():
        threading.Event().wait(0.002 * len(queued))
        queued.clear()

    found = [Accelerator("xpu:0", "Arc B580", finish)]
    monkeypatch.setattr(task, "other_accelerators", lambda _: found)
    record = measure(lambda: queued.append("work"))
    assert record.metrics["time_s"] >= 0.002
    assert "other_accelerator" in record.finding_codes


def test_tensors_without_data_are_not_timed():
    on_meta = A.to("meta")
    record = measure(lambda: on_meta @ on_meta)
    assert (record.status, record.metrics) == ("unsupported", {})
    assert "meta" in record.error


def checked(error, **options):
    return gpuexp.Step(lambda: A @ A, check=lambda: error, **options)


@pytest.mark.parametrize(
    "step",
    [
        checked(1.73),
        checked(torch.tensor(-1.73)),
        checked(numpy.nan),
        checked(torch.tensor(False)),
        checked(1e-3, tolerance=1e-4),
    ],
)
def test_error_that_no_precision_explains_fails(step):
    with pytest.raises(WrongResultError):
        measure(step)


def test_user_sets_the_tolerance(monkeypatch):
    # By a real clock, either of the two may be noisy.
    monkeypatch.setattr("gpuexp.timers.wall.perf_counter", count(step=2**-10).__next__)
    record = measure(checked(1.73, tolerance=2))
    assert (record.metrics["rel_error"], record.finding_codes) == (
        1.73,
        measure(checked(0)).finding_codes,
    )


@pytest.mark.parametrize(
    ("dtype", "rounding", "too_much"),
    [(torch.float64, 1e-13, 1e-7), (torch.float32, 1e-6, 3e-3), (torch.bfloat16, 1e-2, 0.09)],
)
def test_default_tolerance_follows_the_dtype(dtype, rounding, too_much):
    def step(error):
        return gpuexp.Step(lambda: x @ x, check=lambda: error)

    x = A.to(dtype)
    assert measure(step(rounding)).metrics["rel_error"] == rounding
    with pytest.raises(WrongResultError, match="lower precision"):
        measure(step(too_much))


def test_step_outside_torch_gets_no_memory_and_no_dtype_that_it_did_not_use():
    x = numpy.ones((64, 64))
    record = measure(lambda: x @ x, "monitor=memory", dtype="bf16", flops=2 * 64**3)
    assert (record.method["dtype_ran"], record.method["is_outside_torch"]) == (None, True)
    assert not {"peak_memory_bytes", "mfu"} & record.metrics.keys()
    assert measure(lambda: x @ x, dtype="fp64").method["dtype_ran"] == "fp64"


def test_mask_in_a_result_is_no_overflow():
    assert "non_finite" not in measure(lambda: A.masked_fill(A > 0, -torch.inf)).finding_codes


def test_check_that_passes_without_a_number_has_no_error():
    assert "rel_error" not in measure(checked(True)).metrics


def test_state_that_overflows_is_pointed_out():
    state = [1e10 * A]

    def step():
        state[0] = state[0] @ state[0]

    assert "non_finite" in measure(step).finding_codes


def test_step_gets_bandwidth_without_declaring_bytes():
    record = measure(lambda: A + 1)
    assert record.metrics["bytes"] == 2 * A.nbytes
    assert record.metrics["bandwidth_gb_s"] > 0


def test_timing_waits_once_for_memory_that_was_freed(monkeypatch):
    """An H100 took 0.152 s to clear 60 GiB."""
    h100 = {"name": "NVIDIA H100 80GB HBM3", "sm_count": 132, "memory_bytes": 80 * 2**30}
    slept_s, device = [], torch.device("cuda", 7)
    monkeypatch.setattr(device_memory, "_described", lambda _: h100)
    monkeypatch.setattr(device_memory, "time", SimpleNamespace(sleep=slept_s.append))
    for freed_gib in (0, 60, 60):
        stats = {"reserved_bytes.all.freed": freed_gib * 2**30}
        monkeypatch.setattr(torch.cuda, "memory_stats", lambda _, stats=stats: stats)
        device_memory.wait_for_freed_memory(device)
    [wait_s] = slept_s
    assert 0.152 < wait_s < 0.4
