"""Says what a GPU runs for a call of a torch operator: the kinds of kernel, and their work."""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from gpuexp.counting.accesses import Region, accesses_of
from gpuexp.counting.call import Call, tensors_in
from gpuexp.counting.operations import HEAVY, short_dtype_name
from gpuexp.estimating.operators import COLLECTIVES, OPAQUE, Operator, kind_by_name
from gpuexp.hardware.architectures import ALIGNMENT_BYTES
from gpuexp.hardware.cuda.fake.tensors import CPU, GPU, META
from gpuexp.hardware.cuda.global_state import read_flags
from gpuexp.results.bandwidth import bus_factor
from gpuexp.traces.operators import formulas, kinds

_GATHERING = re.compile(r"embedding|index_select|gather|(_unsafe_)?index|take|_embedding_bag\w*")
_SCATTERING = re.compile(r"_?(index_(put|copy|add|fill|reduce)|scatter|put)\w*_")
# A kernel for a list of tensors takes about this many of them.
_TENSORS_PER_KERNEL = 40
# A softmax keeps a narrow row in one warp's registers, and reads a wide one for each of its passes.
_NARROW_ROW, _WIDE_ROW = 1024, 8192


def describe(func: Any, args: Any, kwargs: Any, result: Any, devices: Any) -> list[Operator]:
    call = Call.of(func, args, kwargs, result, False)
    found: Iterable[Operator] = _operators(call)
    if GPU not in devices:
        found = [Operator(OPAQUE, 1)] if HEAVY.search(call.name) else []
    elif call.name in ("_to_copy", "copy_") and CPU in devices:
        found = [Operator("host_copy", _bytes(call.output) if call.output.ndim else 0)]
    return [one._replace(name=call.label) for one in found if one.bytes or one.work]


def _operators(call: Call) -> Iterator[Operator]:
    name = call.name.removesuffix("_")
    if name in formulas.MATMULS or name.endswith(("_grouped_mm", "pack_mm")):
        yield from _matmul(call, formulas.MATMULS.get(name, 0))
    elif name in ("convolution", "convolution_backward"):
        yield from _convolution(call)
    elif name.removesuffix("_backward") in formulas.SDPA_BACK_ENDS:
        yield from _attention(call)
    elif call.namespace == "c10d":
        ranks, kind = torch.distributed.get_world_size(), COLLECTIVES["allreduce" not in name]
        size_bytes = max(map(_bytes, call.args[:2])) * bus_factor(kind, ranks) * (name != "barrier")
        yield Operator(kind, size_bytes, 0, "2" if ranks <= 2 else "4" if ranks <= 4 else "8")
    elif HEAVY.search(name) or call.namespace not in ("aten", "prims", "prim", "fsdp"):
        yield Operator(OPAQUE, _bytes(call.arguments, call.result))
    elif _GATHERING.fullmatch(call.name):
        yield Operator("indexing", 2 * _bytes(call.output), call.output.numel())
    elif _SCATTERING.fullmatch(call.name):
        *_, source = tensors_in(call.arguments)
        yield Operator("indexing", 2 * _bytes(source), source.numel())
    elif accesses := list(accesses_of(call, META)):
        elements = max(one.region.size_bytes // one.tensor.itemsize for one in accesses)
        listed = max((len(v) for v in call.args if isinstance(v, list | tuple)), default=1)
        kind = _kind(call, [access.tensor for access in accesses])
        kernels = math.ceil(listed / _TENSORS_PER_KERNEL) if kind == "optimizer" else 1
        yield Operator(kind, sum(a.region.size_bytes for a in accesses), elements, kernels=kernels)


def _kind(call: Call, tensors: list[torch.Tensor]) -> str:
    kind = kind_by_name(call.name)
    if kind == "softmax" and tensors[0].ndim:
        kind = softmax_kind(tensors[0].size(call["dim"]))
        return "softmax_backward" if "backward" in call.name and "narrow" not in kind else kind
    if kind == "batch_norm" and call.first_of("training") is False:
        return "batch_norm_inference" + "_nchw" * tensors[0].is_contiguous()
    if kind and kind.startswith("batch_norm"):
        # Each has kernels of its own, as cuDNN takes no bf16.
        is_bf16 = tensors[0].dtype == torch.bfloat16
        return kind + "_bf16" * is_bf16 + "_nchw" * tensors[0].is_contiguous()
    if kind not in (None, "activation"):
        return kind
    if len(tensors) == 1 or call.name.endswith(("loss_backward", "dense_backward")):
        return kind or "elementwise"  # mostly a fill
    if kinds.kind_of_operator(f"aten::{call.name}") == kinds.REDUCTION:
        return "reduction"
    if call.name == "cat":
        return "elementwise" if all(t.is_contiguous() for t in tensors) else "concatenation"
    # torch loads whole vectors only if all operands have one layout, and the inputs one dtype.
    *inputs, output = tensors
    dtypes = {tensor.dtype for tensor in inputs} - {torch.bool}
    if len(dtypes) > 1:
        return "mixed_dtypes"
    layouts = {
        tuple((n, s) for n, s in zip(t.shape, t.stride(), strict=True) if n > 1) for t in tensors
    }
    is_widened = output.itemsize > max((dtype.itemsize for dtype in dtypes), default=1)
    is_dense = len(layouts) == 1 and not Region.of(output).repeats
    if is_dense and not is_widened:
        return kind or "elementwise"
    return "strided_copy" if len(inputs) == 1 and not is_widened else "strided"


def softmax_kind(row: int) -> str:
    if row <= _NARROW_ROW:
        return "narrow_softmax"
    return "wide_softmax" if row > _WIDE_ROW else "softmax"


def _bytes(*values: object) -> int:
    return sum(Region.of(tensor).size_bytes for tensor in tensors_in(values) if tensor.numel())


def _dtype(tensor: torch.Tensor, tf32_flag: str = "allow_tf32") -> str:
    if tensor.dtype == torch.float32:
        return "tf32" if read_flags()[tf32_flag] else "fp32"
    return short_dtype_name(tensor.dtype)


def _product(kind: str, size_bytes: float, dtype: str, *sizes: int) -> Operator:
    return Operator(kind, size_bytes, 2 * math.prod(sizes), dtype, sizes)  # type: ignore[arg-type]


def _matmul(call: Call, first: int) -> Iterator[Operator]:
    a, b = list(call.arguments.values())[first : first + 2]
    dtype, size_bytes, k = _dtype(a), _bytes(call.arguments, call.result), a.shape[-1]
    size_bytes -= _bytes(call.first_of("out"))
    batch, m = math.prod(a.shape[:-2]), math.prod(a.shape[-2:-1])
    n = call.output.numel() // max(batch * m, 1)
    if (ends := call.first_of("offs")) is not None:  # the rows are taken to be spread evenly
        batch = len(ends)
        if a.ndim == b.ndim:
            n, k = b.shape[-1], math.ceil(k / batch)
        else:
            batch = math.ceil(batch * (1 - (1 - 1 / batch) ** m))
            m, size_bytes = math.ceil(m / max(batch, 1)), size_bytes - _bytes(b[batch:])
    kind = "matmul" if batch == 1 else "batched_matmul"
    strides = (max(t.stride()[-2:]) * t.itemsize for t in (a, b, call.output) if t.ndim > 1)
    alignment = math.gcd(ALIGNMENT_BYTES, *strides)
    if dtype in ("tf32", "fp16", "bf16") and alignment < ALIGNMENT_BYTES and min(m, n) > 1:
        kind = "unaligned_matmul" if alignment == 2 else "half_aligned_matmul"
    kind = "unaligned_matmul" if "pack" in call.name else kind  # a kernel as old, made for few rows
    if batch * m * n * k:
        yield _product(kind, size_bytes, dtype, batch, m, n, k)


def _convolution(call: Call) -> Iterator[Operator]:
    """cuDNN runs each pass as a product. Its tensor cores need the channels last."""
    data, weight, groups = call["input"], call["weight"], call["groups"]
    output = call.arguments.get("grad_output", call.output)
    covered, dtype = data if call["transposed"] else output, _dtype(data, "cudnn_allow_tf32")
    positions, window = covered.numel() // covered.shape[1], math.prod(weight.shape[2:])
    outputs, inputs = len(weight) // groups, weight.shape[1]
    size_bytes = _bytes(data, weight, output)
    kind, has_tensor_cores = "convolution", dtype in ("tf32", "fp16", "bf16")
    if has_tensor_cores and inputs * data.itemsize % ALIGNMENT_BYTES and groups == 1:
        kind, inputs = "padded_convolution", inputs + -inputs % 4
    is_nchw = data.is_contiguous() and weight.is_contiguous() and data.stride(1) != 1
    is_a_matmul = window == max(call["stride"]) == 1 and data.stride(1) % 8 == 0
    passes = [(positions, outputs, inputs * window)]
    *wanted, has_bias = call.first_of("output_mask") or [call["bias"] is not None]
    if wanted:
        both = (positions, inputs, outputs * window), (outputs, inputs * window, positions)
        passes = [sizes for sizes, is_wanted in zip(both, wanted, strict=True) if is_wanted]
    for sizes in passes:
        if weight.shape[1] == 1 < groups:
            yield Operator("depthwise" + "_nchw" * is_nchw, size_bytes, covered.numel() * window)
            continue
        yield _product(kind, size_bytes, dtype, groups, *sizes)
        if has_tensor_cores and is_nchw and not is_a_matmul:
            yield Operator("transposition", 2 * size_bytes, size_bytes / data.itemsize, kernels=3)
    if has_bias:
        kind, passes_over_output = ("reduction", 1) if wanted else ("strided", 2)
        yield Operator(kind, passes_over_output * _bytes(output), output.numel())


def _attention(call: Call) -> Iterator[Operator]:
    """A kernel skips what is_causal hides, but computes all that a mask does."""
    query, key, value = call["query"], call["key"], call["value"]
    is_backward, mask = call.name.endswith("_backward"), call.first_of("attn_bias")
    shift = formulas.causal_shift_of(call.name, query, key) if call["is_causal"] else None
    pairs = formulas.Attention.of(query, key, value, shift).visible_pairs
    # Heads that share their keys are computed together.
    heads, width = len(key) * key.shape[1], (query.shape[-1] + value.shape[-1]) // 2
    queries = query.shape[:-1].numel() // heads
    kind = next((f"{k}_attention" for k in ("flash", "efficient") if k in call.name), "attention")
    size_bytes = (2 * _bytes(query) + _bytes(key, value)) * (1 + is_backward)
    sizes = heads, queries, width, math.ceil(pairs / heads / queries)
    # Backward has five products, where forward has two.
    flops = pairs * width * (10 if is_backward else 4)
    dtype = "fp32" if query.dtype == torch.float32 else _dtype(query)
    yield Operator(kind + "_backward" * is_backward, size_bytes, flops, dtype, sizes)
    if mask is not None:
        yield Operator("attention_mask", _bytes(mask), pairs, kernels=0)
    if call["dropout_p"]:
        yield Operator("attention_dropout", 0, pairs, kernels=0)
