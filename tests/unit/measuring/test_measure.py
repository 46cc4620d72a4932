import pytest
import torch
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode

import gpuexp
from gpuexp.hardware.cuda.global_state import flags_restored, read_flags

A = torch.randn(32, 32)
PRODUCT_FLOPS = 2 * 32**3


def measure(step, *overrides, **options):
    quick = ["policy=fixed", "policy.warmup=1", "policy.iterations=3"]
    return gpuexp.measure(step, quick, *overrides, device="cpu", **options)


def test_record_reads_as_attributes_and_as_a_dict_and_nothing_is_written(workdir):
    record = measure(lambda: A @ A, "peaks.fp32=2", bytes=100)
    assert record.status == record["status"] == dict(record)["status"] == "ok"
    assert record.metrics["flops"] == PRODUCT_FLOPS
    assert record.metrics["mfu"] == pytest.approx(record.metrics["tflops"] / 2)
    assert record.metrics["bandwidth_gb_s"] == pytest.approx(1e-7 / record.metrics["time_s"])
    assert len(record.method["samples_s"]) == 3
    assert not list(workdir.path.iterdir())


def test_fixed_makes_no_call_before_its_own():
    calls = []
    record = measure(lambda: calls.append("step"), prepare=lambda: calls.append("prepare"))
    assert [phase["steps"] for phase in record.method["phases"]] == [1, 3]
    assert calls == ["prepare", "step"] * 5  # the last call counts operations


def test_callers_flags_are_kept_unless_asked_and_always_restored():
    seen = []
    with flags_restored():
        torch.backends.cuda.matmul.fp32_precision = "tf32"
        torch.backends.cudnn.benchmark = True
        before = read_flags()
        untouched = measure(lambda: seen.append(read_flags()))
        assert seen[-1] == before == untouched.method["precision"]
        measure(lambda: seen.append(read_flags()), dtype=torch.float32)
        assert seen[-1] == before | {"allow_tf32": False, "cudnn_allow_tf32": False}
        with pytest.raises(ZeroDivisionError):
            measure(lambda: 1 / 0, "precision.cudnn_benchmark=false", dtype="fp32")
        assert read_flags() == before
    assert "precision_not_applied" not in untouched.finding_codes
    assert torch.backends.cuda.matmul.allow_tf32 is False  # raises if the interfaces disagree


def test_named_timer_is_never_replaced():
    record = measure(lambda: None, timer="event")
    assert (record.status, record.metrics) == ("unsupported", {})


@pytest.mark.parametrize(
    ("step", "override"),
    [(A, "timer=wall"), (print, "dtype=fp16,bf16"), (print, "shape.m=4"), (print, "timer=wal")],
)
def test_bad_arguments(step, override):
    with pytest.raises(gpuexp.ConfigError):
        measure(step, override)


@pytest.mark.parametrize("flops", [-1, 0, float("nan")])
def test_declared_work_must_be_positive(flops):
    with pytest.raises(ValueError, match="positive"):
        measure(lambda: A @ A, flops=flops)


def test_count_agrees_with_torchs_counter_on_a_training_step():
    model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU(), torch.nn.Linear(14, 5))
    images = torch.randn(2, 3, 16, 16)

    def step():
        model(images).sum().backward()

    with FlopCounterMode(display=False) as counter:
        step()
    assert measure(step).metrics["flops"] == counter.get_total_flops() > 0


@pytest.mark.parametrize(
    ("step", "flops"),
    [
        (torch.inference_mode()(lambda: functional.linear(A, A)), PRODUCT_FLOPS),
        (lambda: A @ A[0], 2 * 32 * 32),
        (lambda: A.clone().addmm_(A, A), PRODUCT_FLOPS),
        (lambda: torch._int_mm(A.to(torch.int8), A.to(torch.int8)), PRODUCT_FLOPS),
        (lambda: functional.scaled_dot_product_attention(*[A[None, None]] * 3), 2 * PRODUCT_FLOPS),
    ],
)
def test_products_that_torchs_counter_passes_over(step, flops):
    assert measure(step).metrics["flops"] == flops


@pytest.mark.slow
def test_compiled_step_is_counted():
    assert measure(torch.compile(lambda: A @ A, backend="eager")).metrics["flops"] == PRODUCT_FLOPS


@pytest.mark.parametrize("step", [lambda: A + A, lambda: torch.fft.fft(A @ A)])
def test_unknown_work_is_absent_not_zero_or_partial(step):
    record = measure(step)
    assert not {"flops", "tflops", "mfu"} & record.metrics.keys()
    assert "workload.flops=" in record.unavailable["tflops"]


def test_mfu_is_against_the_dtype_that_ran():
    peaks = ["peaks.fp32=1", "peaks.bf16=8"]
    autocast = torch.autocast("cpu", torch.bfloat16)(lambda: A @ A)
    record = measure(autocast, peaks, dtype="fp32")
    assert record.metrics["peak_tflops"] == 8
    assert "precision_not_applied" in record.finding_codes
    mixed = measure(lambda: (autocast(), A @ A), peaks)
    assert "mixes bf16 and fp32" in mixed.unavailable["mfu"]
    assert "Give dtype=" in measure(lambda: None, peaks, flops=1).unavailable["mfu"]


def test_cold_cache_is_recorded_and_samples_single_calls():
    overrides = ["policy.cache=cold", "policy.settle_s=0", "policy.window_s=0.05"]
    record = gpuexp.measure(lambda: A @ A, overrides, device="cpu")
    assert record.config["policy"]["cache"] == "cold"
    assert record.metrics["calls_per_sample"] == 1
