"""The kinds of event, and how to recognize kernels, collectives, copies and dtypes by name."""

import re
from functools import lru_cache

# GRAPH is a CUDA graph whose kernels were not recorded. HOST is a collective that ran on the CPU.
COMPUTE, NCCL, OTHER_COLLECTIVE = "compute", "nccl", "other_collective"
COPY, MEMSET, GRAPH, HOST = "copy", "memset", "graph", "host"
KERNELS = (COMPUTE, NCCL, OTHER_COLLECTIVE)
COLLECTIVES = (NCCL, OTHER_COLLECTIVE, HOST)
UNKNOWN = "unknown"
BARRIER = "barrier"
# The first match wins, so "all_reduce" has to come before "reduce".
_OPS = (
    *(BARRIER, "reduce_scatter", "all_reduce", "all_gather", "all_to_all"),
    *("broadcast", "send_recv", "reduce", "gather", "scatter"),
)
# Any other operation's pattern is its name without underscores.
_PATTERNS = {"broadcast": "broadcast|bcast", "send_recv": "send|recv"}
_NCCL_KERNEL = re.compile(
    r"(?<![A-Za-z])(nccl|rccl|msccl)|^(AllReduce|AllGather|ReduceScatter)Kernel(Small)?$"
)
# Other libraries use these kernel names too, so NCCL 1's are recognized by their argument type.
_NCCL_1_KERNEL = re.compile(r"\b(Broadcast|Reduce)Kernel(Small)?<.*KernelArgs<")
# The collective kernels of vLLM, TensorRT-LLM, FlashInfer, DeepEP and torch's symmetric memory.
_OTHER_KERNELS = {
    "all_reduce": r"cross_device_reduce|(one|two)_?shot_?all_?reduce|multimem_all_reduce"
    r"|all_?reduce_fusion",
    "all_gather": r"multimem_all_gather",
    "reduce_scatter": r"two_shot_reduce_scatter",
    "all_to_all": r"deep_ep::\w+::(dispatch|combine)$",
}
_ELEMENT_BYTES = {
    1: "bool byte char signedchar unsignedchar int8 uint8 qint8 quint8 float4e2m1fnx2",
    2: "half bfloat16 float16 short shortint shortunsignedint unsignedshort int16 uint16",
    4: "float float32 int unsignedint int32 uint32 qint32 complexhalf",
    8: "double float64 long longint longlong longunsignedint unsignedlong int64 uint64 "
    "complexfloat",
    16: "complexdouble",
}
_BYTES_BY_TYPE = {name: size for size, names in _ELEMENT_BYTES.items() for name in names.split()}


def function_name(name: str) -> str:
    """Strips the return type, template arguments and parameters from a kernel's name."""
    bare = name.replace("(anonymous namespace)::", "").replace("<unnamed>::", "")
    return re.split(r"[<(]", bare, maxsplit=1)[0].strip().removeprefix("void ") or name


@lru_cache(maxsize=4096)
def collective_op(name: str) -> str:
    """Returns the collective operation in a name such as `_allgather_base` or `ncclAllReduce`."""
    letters = name.lower().replace("_", "")
    found = (op for op in _OPS if re.search(_PATTERNS.get(op, op.replace("_", "")), letters))
    return next(found, UNKNOWN)


@lru_cache(maxsize=65536)
def classify_kernel(name: str) -> tuple[str, str]:
    """Returns the kernel's kind of event and, for a collective, the operation in its name."""
    function = function_name(name)
    if function.startswith("triton_"):  # its name lists fused operators, even collectives
        return COMPUTE, ""
    if _NCCL_KERNEL.search(function) or _NCCL_1_KERNEL.search(name):
        return NCCL, collective_op(function)
    for op, pattern in _OTHER_KERNELS.items():
        if re.search(pattern, function, re.IGNORECASE):
            return OTHER_COLLECTIVE, op
    return COMPUTE, ""


@lru_cache(maxsize=256)
def copy_direction(name: str) -> str:
    if found := re.search(r"\b[HDAP]to[HDAP]\b", name):
        return found[0]
    found = re.search(r"(Host|Device)To(Host|Device)", name)  # as older ROCm spells it
    return f"{found[1][0]}to{found[2][0]}" if found else UNKNOWN


def element_bytes(dtype: str) -> int | None:
    """Returns the size of a dtype, given its torch or C++ name, or None if it is unknown."""
    name = re.sub(r"c10::|torch\.|[\W_]", "", dtype).lower()
    return 1 if name.startswith("float8") else _BYTES_BY_TYPE.get(name)
