import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuexp import UnsupportedError, WrongResultError
from gpuexp.hardware.cuda.global_state import measure_float32_mode
from gpuexp.workloads.base import Context, Shape
from gpuexp.workloads.gemm import Gemm
from gpuexp.workloads.gemm import check as product_check
from gpuexp.workloads.gemm.check import check_product
from gpuexp.workloads.gemm.step import require_gpu_support
from gpuexp.workloads.inputs import Constant, Normal, Uniform

DTYPES = {
    "fp64": (torch.float64, 8),
    "fp32": (torch.float32, 4),
    "fp16": (torch.float16, 2),
    "bf16": (torch.bfloat16, 2),
    "fp8": (torch.float8_e4m3fn, 2),
    "int8": (torch.int8, 4),
}
LAYOUTS = st.sampled_from(["auto", "row", "col"])
SIZES = st.sampled_from([1, 2, 3, 16, 33, 80])


def build(dtype, layouts=("auto", "auto"), inputs=None, **shape):
    torch.manual_seed(0)
    context = Context(torch.device("cpu"), DTYPES[dtype][0], dtype, inputs or Normal(), shape)
    return Gemm(layout_a=layouts[0], layout_b=layouts[1], fp8_fast_accum=False).build(context)


def operands(dtype=torch.float32, size=200):
    torch.manual_seed(0)
    a, b = torch.randn(2, 2, size, size).to(dtype)
    return a, b, a @ b


@given(
    st.sampled_from(list(DTYPES)),
    st.tuples(LAYOUTS, LAYOUTS),
    st.sampled_from([Normal(), Uniform(), Constant(0), Constant(1)]),
    st.tuples(SIZES, SIZES, SIZES, st.integers(1, 3)),
)
def test_right_products_pass_and_are_counted(dtype, layouts, inputs, sizes):
    m, n, k, batch = sizes
    step = build(dtype, layouts, inputs, m=m, n=n, k=k, batch=batch)
    step()
    assert step.check() < 0.02
    assert step.flops == 2 * batch * m * n * k
    storage, output_bytes = DTYPES[dtype]
    assert step.bytes == batch * ((m * k + k * n) * storage.itemsize + m * n * output_bytes)
    assert step.observe().dtype == dtype


@pytest.mark.parametrize("dtype", DTYPES)
def test_product_that_never_ran_fails(dtype):
    with pytest.raises(WrongResultError):
        build(dtype, inputs=Constant(0), m=32, n=32, k=32).check()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
def test_one_wrong_tile_fails(dtype):
    a, b, c = operands(dtype)
    c[1, 64:96, 32:64] = 0
    with pytest.raises(WrongResultError, match="differs from its float64 reference"):
        check_product(a, b, c)


def test_integer_product_must_be_exact():
    a, b = torch.randint(-127, 128, (2, 1, 64, 64), dtype=torch.int8)
    c = a.int() @ b.int()
    assert check_product(a, b, c) == 0
    c[0, 5, 7] += 1
    with pytest.raises(WrongResultError):
        check_product(a, b, c)


@pytest.mark.parametrize("block_elements", [64, 5000, 2**24])
def test_estimate_is_near_the_true_error_at_any_block_size(monkeypatch, block_elements):
    monkeypatch.setattr(product_check, "_BLOCK_ELEMENTS", block_elements)
    a, b, c = operands(torch.bfloat16, size=100)
    reference = a.double() @ b.double()
    true_error = ((c.double() - reference).norm() / reference.norm()).item()
    assert check_product(a, b, c) == pytest.approx(true_error, rel=0.15)


def test_a_product_with_a_short_mantissa_is_seen_as_tf32():
    a, b, _ = operands(size=8)

    def to_tf32(tensor):
        return (tensor.view(torch.int32) & ~0x1FFF).view(torch.float32)

    assert measure_float32_mode(a, b, lambda: a @ b) == "fp32"
    assert measure_float32_mode(a, b, lambda: to_tf32(a) @ to_tf32(b)) == "tf32"


def test_eight_bit_types_default_to_their_fast_layout():
    chosen = {name: build(name, m=8, n=8, k=8).resolved["workload.layout_b"] for name in DTYPES}
    assert [name for name, layout in chosen.items() if layout == "col"] == ["fp8", "int8"]


@pytest.mark.parametrize(
    ("dtype", "shape", "layouts", "capability", "expected"),
    [
        ("fp8", Shape(64, 64, 64), ("row", "col"), (8, 0), "capability 8.9"),
        ("fp8", Shape(64, 64, 64), ("row", "row"), (9, 0), "layout_b=col"),
        ("fp8", Shape(64, 72, 64), ("row", "col"), (9, 0), "divisible by 16"),
        ("int8", Shape(16, 64, 64), ("row", "col"), (9, 0), "above 16"),
    ],
)
def test_what_a_gpu_cannot_multiply(dtype, shape, layouts, capability, expected):
    with pytest.raises(UnsupportedError, match=expected):
        require_gpu_support(dtype, shape, layouts, capability)


@pytest.mark.parametrize("inputs", [Normal(), Uniform(), Constant(1)])
def test_fp8_output_stays_in_range_and_a_refill_overwrites_it(inputs):
    shape = {"m": 16, "n": 16, "k": 4096}
    context = Context(torch.device("cpu"), torch.float8_e4m3fn, "fp8", inputs, shape)
    step = Gemm(fp8_fast_accum=False, fp8_output=True, refill_output=True).build(context)
    assert step.bytes == 2 * 16 * 4096 + 16 * 16
    step.run()
    assert step.check() < 0.05
    step.prepare()
    with pytest.raises(WrongResultError):
        step.check()
