"""C = A·B in any of the seven dtypes."""

from gpuexp.hardware.architectures import ALIGNMENT_BYTES
from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import key, one_of
from gpuexp.workloads.base import shape_for
from gpuexp.workloads.spec import BuiltInWorkload, Cost, WorkloadSpec

_TENSOR_CORE_DTYPES = ("tf32", "fp16", "bf16", "int8")
_LAYOUTS = one_of("auto", "row", "col")


def slow_layout(record: Record) -> str | None:
    dtype = record.config["dtype"]["name"]
    if record.environment["device"]["type"] != "cuda" or dtype not in _TENSOR_CORE_DTYPES:
        return None
    layouts = a, b = record.config["workload"]["layout_a"], record.config["workload"]["layout_b"]
    on_hopper = record.environment["device"]["compute_capability"][0] == 9
    if (dtype == "int8" and layouts != ("row", "col")) or (
        dtype == "tf32" and on_hopper and layouts == ("col", "row")
    ):
        fixes = {"workload.layout_a=row": a != "row", "workload.layout_b=col": b != "col"}
        return (
            f"A is {a}-major and B is {b}-major, but the fast {dtype} kernels read their operands "
            f"along k. Try {' '.join(fix for fix, is_needed in fixes.items() if is_needed)}."
        )
    shape = record.config["shape"]
    multiple = ALIGNMENT_BYTES // record.config["dtype"]["element_bytes"]
    leading = {"k" if a == "row" else "m", "n" if b == "row" else "k"}
    if dtype != "int8":  # whose int32 result is aligned at every size that it accepts
        leading.add("n")
    # A size of 1 makes a matrix-vector product, which is meant to be one.
    odd = [name for name in "mnk" if name in leading and shape[name] > 1 and shape[name] % multiple]
    if not odd:
        return None
    found = ", ".join(f"{name}={shape[name]}" for name in odd)
    padded = " ".join(f"shape.{name}={-(-shape[name] // multiple) * multiple}" for name in odd)
    return (
        f"With {found}, rows do not start on {ALIGNMENT_BYTES}-byte boundaries, which the fast "
        f"{dtype} kernels need. Try {padded}."
    )


class Gemm(BuiltInWorkload):
    findings = (slow_layout,)

    layout_a: str = key(
        "A in memory: row, col or auto (row)", _LAYOUTS, default="auto", is_open=True
    )
    layout_b: str = key(
        "B in memory: row, col or auto (col for fp8 and int8, else row)",
        _LAYOUTS,
        default="auto",
        is_open=True,
    )
    fp8_fast_accum: bool = key(
        "Leave fp8 sums in the tensor cores' narrow accumulator", default=True
    )
    fp8_output: bool = key("An fp8 product comes out as fp8, and not as bf16", default=False)
    refill_output: bool = key(
        "Overwrite the output with random values before each call, untimed", default=False
    )

    def spec(self) -> WorkloadSpec:
        # The usual advice leaves out fp8, which most workloads cannot run.
        remedies = {"compute_bound": "A narrower dtype would be faster: try dtype={dtypes}."}
        return WorkloadSpec(remedies=remedies, is_stateless=True)

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        batch, m, n, k = (shape_for(shape, on_gpu)[name] for name in ("batch", *"mnk"))
        elements = batch * (m * k + k * n + m * n)
        return Cost(flops=2 * batch * m * n * k, memory_bytes=element_bytes * elements)
