"""The spec of workload=gemm."""

from dataclasses import dataclass

from gpuexp.hardware.architectures import ALIGNMENT_BYTES
from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import (
    ComponentSchema,
    key,
    one_of,
    optional_key,
)
from gpuexp.workloads.base import Shape
from gpuexp.workloads.specs.spec import Cost, WorkloadSpec

_TENSOR_CORE_DTYPES = ("tf32", "fp16", "bf16", "int8")


@dataclass
class GemmSchema(ComponentSchema):
    layout_a: str = key("A in memory: row, col or auto (row)", one_of("auto", "row", "col"))
    layout_b: str = key(
        "B in memory: row, col or auto (col for fp8 and int8, else row)",
        one_of("auto", "row", "col"),
    )
    fp8_fast_accum: bool = key("Leave fp8 sums in the tensor cores' narrow accumulator")
    fp8_output: bool = optional_key(False, "An fp8 product comes out as fp8, and not as bf16")
    refill_output: bool = optional_key(
        False, "Overwrite the output with random values before each call, untimed"
    )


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


def _memory_bytes(_: Option, shape: Shape, element_bytes: int) -> int:
    return element_bytes * shape.batch * ((shape.m + shape.n) * shape.k + shape.m * shape.n)


SPEC = WorkloadSpec(
    name="gemm",
    target="gpuexp.workloads.gemm.Gemm",
    keys=GemmSchema,
    judges_its_error=True,
    is_stateless=True,
    has_fp8=True,
    atlas_metric="tflops",
    marks=("layout_a", "layout_b"),
    open_values={"layout_a": "auto", "layout_b": "auto"},
    rules=(slow_layout,),
    cost=lambda _, shape: Cost(flops=2 * shape.batch * shape.m * shape.n * shape.k),
    memory_bytes=_memory_bytes,
)
