"""Classifies operators and kernels by name. A "product" is a matmul, convolution or attention."""

import re
from functools import lru_cache

from gpuexp.traces.names import function_name

MATMUL, CONVOLUTION, ATTENTION = "matmul", "convolution", "attention"
ELEMENTWISE, REDUCTION, NORMALIZATION = "elementwise", "reduction", "normalization"
COPY, INDEXING, OPTIMIZER, COMMUNICATION = "copy", "indexing", "optimizer", "communication"
COMPILED, OTHER, IDLE = "compiled", "other", "idle"
FUSIBLE = (ELEMENTWISE, REDUCTION, NORMALIZATION, COPY)

# These get their own row even inside another operator: addmm, not the linear that calls it.
_PRODUCT_OPERATORS = {
    MATMUL: r"(add|baddb|addb|b)?mm_?|(add)?mv_?|v?dot|_addmm_activation|_\w+_mm(_v2|_for_cpu)?",
    CONVOLUTION: r"convolution(_backward)?",
    ATTENTION: r"_scaled_dot_product_(flash|efficient|cudnn|fused)\w+"
    r"|_(flash|efficient|cudnn)_attention_\w+",
}
_OPERATORS = _PRODUCT_OPERATORS | {
    OPTIMIZER: r"_fused_(adam|sgd|adagrad)\w*|_amp_\w+",
    NORMALIZATION: r"\w*(layer|batch|group|instance|rms)_norm\w*|\w*softmax\w*|cross_entropy_loss",
    REDUCTION: r"sum|mean|var(_mean)?|std|a?(max|min)|arg(max|min)|all|any|prod|cumsum|logsumexp"
    r"|\w*norm|\w*pool\w*|\w*_loss\w*|topk|sort",
    INDEXING: r"_?(embedding|index|gather|scatter|take|nonzero|masked_select|one_hot)\w*",
    COPY: r"to|_to_copy|copy_|clone|contiguous|reshape|flatten|cat|stack|type_as|repeat\w*|item"
    r"|is_nonzero|\w*pad\w*|roll|flip|_foreach_copy_|(slice|select)_backward",
    # Views and allocations, which take time only on the host.
    OTHER: r"(new_)?empty\w*|\w*view\w*|t|transpose|permute|expand\w*|slice|select|narrow|detach_?"
    r"|(un)?squeeze_?|as_strided|alias|split\w*|chunk|unbind|unflatten|lift_fresh|resize_",
}
_KERNELS = {
    COMPILED: r"^triton_(poi|red|per|for|unk)_",  # first, as its name lists what it has fused
    ATTENTION: r"flash|fmha|sdpa|attention|attn",
    CONVOLUTION: r"fprop|dgrad|wgrad|conv(olve|_|\dd)|winograd",
    MATMUL: r"gemm|gemv|nvjet|matmul|splitKreduce|triton_tem_|Cijk_",
    OPTIMIZER: r"Fused(Adam|Sgd)",
    NORMALIZATION: r"norm|softmax|\bbn_",
    COPY: r"memcpy|memset|copy|nchwToNhwc|nhwcToNchw",
    INDEXING: r"index|gather|scatter|embedding",
    REDUCTION: r"reduce|pool",
    ELEMENTWISE: r"elementwise|multi_tensor_apply|dropout",
}
_FUNCTOR = re.compile(r"\w*Functor\w*|\w+_(?:kernel_cuda|kernel_impl|cuda_kernel)|\w+KernelImpl\w*")
_GENERIC_FUNCTORS = re.compile(r"[AB]?(Unary|Binary)Functor|gpu_kernel_impl")


@lru_cache(maxsize=65536)
def is_product(operator: str) -> bool:
    return kind_of_operator(operator) in _PRODUCT_OPERATORS


@lru_cache(maxsize=65536)
def kind_of_operator(operator: str) -> str | None:
    """None if the kind depends on the kernels that it launches."""
    namespace, _, name = operator.partition("::")
    if namespace in ("c10d", "_c10d_functional"):
        return COMMUNICATION
    kinds = (kind for kind, pattern in _OPERATORS.items() if re.fullmatch(pattern, name))
    return next(kinds, None) if namespace == "aten" else None


@lru_cache(maxsize=65536)
def kind_of_kernel(kernel: str) -> str:
    name = short_kernel_name(kernel)
    found = (kind for kind, pattern in _KERNELS.items() if re.search(pattern, name, re.IGNORECASE))
    return next(found, OTHER)


@lru_cache(maxsize=65536)
def short_kernel_name(kernel: str) -> str:
    """The function and, for a generic kernel, its functor: elementwise_kernel<MulFunctor>."""
    function, arguments = function_name(kernel).rpartition("::")[2], kernel.partition("<")[2]
    if re.fullmatch(r"Kernel2?|kernel|device_kernel", function):  # CUTLASS
        inner = [function_name(arguments).rpartition("::")[2].rstrip(">")] if arguments else []
    else:
        inner = [name for name in _FUNCTOR.findall(arguments) if not _GENERIC_FUNCTORS.match(name)]
    return f"{function}<{inner[0]}>" if inner and inner[0] != function else function
