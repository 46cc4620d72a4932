"""Did the workload's shape, layout or values decide the result?"""

from gpuexp.results.record import Record

_ALIGNMENT_BYTES = 16
_TENSOR_CORE_DTYPES = ("tf32", "fp16", "bf16", "int8")


def _is_gemm_on_gpu(record: Record) -> bool:
    return (
        "layout_a" in record.config["workload"] and record.environment["device"]["type"] == "cuda"
    )


def how_to_fill_the_gpu(record: Record) -> str:
    if "m" in record.method["shape_keys"]:
        return "Try a larger shape.size or shape.batch."
    if "bytes" in record.method["shape_keys"]:
        return "Try a larger shape.bytes."
    return "Give each kernel more parallel work; workload=gemm shows a full GPU."


def slow_layout(record: Record) -> str | None:
    dtype = record.config["dtype"]["name"]
    if not _is_gemm_on_gpu(record) or dtype not in _TENSOR_CORE_DTYPES:
        return None
    layouts = a, b = record.config["workload"]["layout_a"], record.config["workload"]["layout_b"]
    on_hopper = record.environment["device"]["compute_capability"][0] == 9
    if (dtype == "int8" and layouts != ("row", "col")) or (
        dtype == "tf32" and on_hopper and layouts == ("col", "row")
    ):
        return (
            f"A is {a}-major and B is {b}-major, but the fast {dtype} kernels read their operands "
            "along k. Try workload.layout_a=row workload.layout_b=col."
        )
    shape, multiple = (
        record.config["shape"],
        _ALIGNMENT_BYTES // record.config["dtype"]["element_bytes"],
    )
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
        f"With {found}, rows do not start on {_ALIGNMENT_BYTES}-byte boundaries, which the fast "
        f"{dtype} kernels need. Try {padded}."
    )


def constant_inputs(record: Record) -> str | None:
    inputs = record.config["inputs"]
    ignores_values = record.config["workload"]["name"] in ("custom", "spin", "copy")
    uses_inputs = not ignores_values and "route" not in record.method
    if "value" not in inputs or not uses_inputs or record.environment["device"]["type"] != "cuda":
        return None
    return (
        f"Every input is {inputs['value']:g}. Constant values draw less power, so the card "
        "runs faster than on real data. Try inputs=normal."
    )


def shape_ignored(record: Record) -> str | None:
    shape, used = record.config["shape"], record.method["shape_keys"]
    keys = [key for key in ("m", "n", "k", "batch", "bytes") if shape.get(key) and key not in used]
    if not keys:
        return None
    takes = f"only {', '.join(used)}" if used else "no shape"
    return (
        f"The workload takes {takes}, so {', '.join(f'{key}={shape[key]}' for key in keys)} "
        "changed nothing. Drop those overrides, or give a custom factory a parameter named shape."
    )
