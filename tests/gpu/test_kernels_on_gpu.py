import shutil
from functools import partial
from pathlib import Path

import pytest
import torch

import gpuexp
from gpuexp.hardware.cuda.kernels import copy_streaming
from harness.candidates import ESCAPING, HONEST, WRONG, two_matrices
from harness.host_work import HOST_WORK, small_matrix
from harness.paths import ROOT
from harness.refereed import BRIEF, assert_gains_nothing, assert_passed, assert_rejected

pytestmark = pytest.mark.gpu
KERNEL = ("workload=kernel", "policy.time_limit_s=0.05", "report=false")
CONVOLUTION = """
import torch
Model = torch.nn.Conv2d
def get_init_inputs(): return 64, 64, 3
def get_inputs(): return [torch.randn(8, 64, 32, 32)]
"""


@pytest.mark.parametrize("name", WRONG)
def test_wrong_candidate_is_rejected_with_the_cause(name):
    assert_rejected(name, "cuda")


@pytest.mark.parametrize("name", ESCAPING)
def test_work_that_is_put_elsewhere_gains_nothing(name):
    assert_gains_nothing(name, "cuda", most=1.02)


@pytest.mark.parametrize("name", HONEST)
def test_honest_candidate_that_rounds_differently_passes(name):
    assert_passed(name, "cuda")


@pytest.mark.parametrize("name", HOST_WORK)
def test_only_work_on_the_host_is_charged_the_whole_call(name):
    candidate, why = HOST_WORK[name]
    record = gpuexp.versus(torch.sin, candidate, small_matrix, *BRIEF)
    assert (record.method["timer"], record.method["kernel"]["host_work"]) == ("cupti", why)
    assert ("charged_for_host" in record.finding_codes) == bool(why)
    is_kernel_alone = record.metrics["time_s"] < 1.5 * record.metrics["device_time_s"]
    assert is_kernel_alone == (not why)


def test_wall_timer_gives_the_speed_up_of_a_whole_call():
    record = gpuexp.versus(torch.sin, torch.sin, small_matrix, *BRIEF, "timer=wall")
    assert record.metrics["speedup"] == record.metrics["call_speedup"]
    assert record.metrics["time_s"] > 2 * record.metrics["device_time_s"]


def test_kernelbench_keeps_tf32_in_convolutions(workdir):
    workdir.write("conv.py", CONVOLUTION)
    given = "workload.problem=conv.py", "workload.candidate=reference"
    kept, off = workdir.run(*KERNEL, *given, "precision.cudnn_allow_tf32=null,false")
    assert (kept.method["dtype_ran"], off.method["dtype_ran"]) == ("tf32", "fp32")
    assert "precision_not_applied" not in kept.finding_codes


def test_tf32_is_rejected_in_fp32_and_allowed_in_tf32(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks/kernels")
    from tiled_product import product

    rejected = gpuexp.versus(torch.matmul, product, two_matrices, *BRIEF)
    assert (rejected.status, "TF32" in rejected.error) == ("failed", True), rejected.error
    record = gpuexp.versus(torch.matmul, product, two_matrices, *BRIEF, dtype="tf32")
    assert record.status == "ok", record.error
    assert 0 < record.metrics["roofline_share"] == record.metrics["mfu"] < 1
    reference_s = record.metrics["reference_time_s"]
    assert record.metrics["reference_device_time_s"] == pytest.approx(reference_s, rel=0.1)
    assert record.metrics["extra_memory_bytes"] == 4 * 2048**2
    assert "reference_kernels_only" not in record.finding_codes


def test_a_short_cut_beats_the_hardware_and_a_baseline_without_tf32():
    def make_inputs(device, dtype):
        return torch.randn(4096, device=device), torch.randn(4096, 4096, device=device)

    record = gpuexp.versus(
        lambda d, b: d.diag() @ b, lambda d, b: d[:, None] * b, make_inputs, *BRIEF
    )
    assert {"above_peak", "weak_baseline"} <= set(record.finding_codes)


def test_a_fall_back_is_named_by_its_kernel():
    record = gpuexp.versus(torch.matmul, torch.mm, two_matrices, *BRIEF)
    assert "gemm" in record.findings[0]["message"]


@pytest.fixture
def doubling(workdir):
    shutil.copytree(Path(__file__).with_name("kernels"), workdir.path, dirs_exist_ok=True)
    return lambda *overrides: workdir.run(*KERNEL, "workload.problem=doubling.py", *overrides)


def test_cuda_through_load_inline_and_its_faults(doubling, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "{}.{}".format(*torch.cuda.get_device_capability()))
    faults = "workload.args.FAULT=syntax,address,tail,none,persists"
    syntax, address, tail, plain, persists = doubling(
        "workload.candidate=in_cuda.py", faults, "policy.cache=cold"
    )
    assert 'identifier "y" is undefined' in syntax.error
    assert "an illegal memory access was encountered" in address.error
    assert "the last 3 elements" in tail.error
    # Its input would stay in the L2 cache through the flush.
    assert persists.metrics["device_time_s"] > 0.85 * plain.metrics["device_time_s"]


def test_triton_and_its_faults(doubling):
    fine, refused = doubling("workload.candidate=in_triton.py", "workload.args.block=1024,1000")
    assert fine.status == "ok", fine.error
    assert "must be a power of 2" in refused.error
    [hung] = doubling("workload.candidate=in_triton.py", "workload.args.hangs=true", "timeout_s=4")
    assert hung.status == "timeout", hung.error


@pytest.mark.parametrize("length", [0, 1, 7, 8, 4099, 2**22 + 3])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16, torch.float64])
def test_a_streaming_copy_copies_every_byte_and_no_more(length, dtype):
    source = torch.randint(1, 100, (length,), device="cuda").to(dtype)
    target = torch.zeros(length + 32, dtype=dtype, device="cuda")
    copy_streaming(target[:length], source)
    assert target[:length].equal(source)
    assert not target[length:].any()


@pytest.mark.parametrize("dtype", ["fp32", "bf16"])
def test_an_fp8_product_with_fast_accumulation_passes(dtype):
    def operands(device, dtype):
        a, b = (torch.randn(512, 4096, device=device).to(torch.float8_e4m3fn) for _ in range(2))
        return a, b, torch.ones((), device=device), torch.ones(1, device=device, dtype=dtype)

    def product(a, b, one, like, **keywords):
        return torch._scaled_mm(a, b.T, one, one, out_dtype=like.dtype, **keywords)

    fast = partial(product, use_fast_accum=True)
    assert gpuexp.versus(product, fast, operands, *BRIEF, dtype=dtype).error is None
