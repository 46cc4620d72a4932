"""Applies the FLOP formulas to live calls, and adds the cases that need a tensor's values."""

from collections.abc import Callable
from functools import partial

import torch

from gpuexp.counting.call import Call, Flops, UncountableError, is_sparse
from gpuexp.hardware.cuda.private_torch import sparse_parts
from gpuexp.traces.operators import formulas

# A trace cannot give the work of these: it does not show that a factor is sparse, and addbmm
# sums over its batch.
_MATMULS = formulas.MATMULS | {"addbmm": 1, "_sparse_addmm": 1, "hspmm": 0}


def _flops(multiplications: int, factor: torch.Tensor) -> Flops:
    return Flops(formulas.flops_of(multiplications, factor), factor.dtype)


def _matmul(first: int, call: Call) -> Flops:
    """Of a sparse factor, only the stored values are multiplied."""
    a, b = list(call.arguments.values())[first : first + 2]
    if is_sparse(a) and is_sparse(b):
        raise UncountableError("The work in a product of two sparse matrices is not known.")
    if is_sparse(a):
        return _flops(_stored_values(a) * formulas.columns(b), a)
    if is_sparse(b):
        return _flops(_stored_values(b) * a.shape[-2], a)
    return Flops(formulas.matmul_flops(a, b), a.dtype)


def _stored_values(sparse: torch.Tensor) -> int:
    if sparse.requires_grad and torch.is_grad_enabled():
        raise UncountableError("torch takes a sparse matrix's gradient through a dense product.")
    return sparse_parts(sparse)[0].numel()


def _sampled_matmul(call: Call) -> Flops:
    """Only the stored positions of the result are computed."""
    _stored_values(call["self"])  # raises if it needs a gradient
    return _flops(sparse_parts(call.output)[0].numel() * call["mat1"].shape[-1], call["mat1"])


def _packed_weight_matmul(call: Call) -> Flops:
    """A packed weight's shape says nothing. Its values are converted to the input's dtype."""
    return _flops(call.output.numel() * call["self"].shape[-1], call["self"])


def _triangular_solve(call: Call) -> Flops:
    """Half the work of a product with the whole matrix."""
    return Flops(call.output.numel() * call["self"].shape[-1], call["self"].dtype)


def _semi_structured_matmul(call: Call) -> Flops:
    """Of 2:4 weights only the stored half is multiplied, which the dense peak then bounds."""
    dense = call.first_of("dense_B", "mat2", "dense", "input")
    is_by_rows = call.name.endswith("linear") or call.first_of("should_transpose_dense")
    return _flops(call.output.numel() * dense.shape[-1 if is_by_rows else 0] // 2, dense)


def _grouped_matmul(call: Call) -> Flops:
    """`offs` splits one dimension into groups. Anything after the last group is not computed."""
    a, b, ends = *call.args[:2], call["offs"]
    if ends is None:
        return _matmul(0, call)
    m, k, n = a.shape[-2], a.shape[-1], b.shape[-1]
    if a.ndim == b.ndim == 2:  # `offs` splits k, and counts values even if they are packed
        return Flops(2 * int(ends[-1]) * m * n, a.dtype)
    return _flops(int(ends[-1]) * k * (n if a.ndim == 2 else m), a)


def _convolution(call: Call) -> Flops:
    is_backward = call.name == "convolution_backward"
    output = call["grad_output"] if is_backward else call.output
    is_transposed = call.first_of("transposed") or call.name.endswith("_transpose")
    covered = call.first_of("input", "self") if is_transposed else output
    # The gradients of the input and the weight each cost a forward pass. A bias's is only a sum.
    passes = sum(call["output_mask"][:2]) if is_backward else 1
    flops = passes * formulas.convolution_flops(call["weight"], covered.shape)
    return Flops(flops, call["weight"].dtype)


# By formula: its operators, as `Call.label` names them. A trailing underscore is the in-place form.
_OPERATORS: dict[Callable[[Call], Flops], str] = {
    **{partial(_matmul, first): f"{name} {name}_" for name, first in _MATMULS.items()},
    (lambda call: _flops(call.output.numel(), call["vec1"])): "addr addr_",
    _triangular_solve: "linalg_solve_triangular",
    _sampled_matmul: "sparse_sampled_addmm",
    _packed_weight_matmul: "_weight_int8pack_mm _weight_int4pack_mm _weight_int4pack_mm_for_cpu",
    _semi_structured_matmul: "_cslt_sparse_mm _sparse_semi_structured_mm "
    "_sparse_semi_structured_addmm _sparse_semi_structured_linear "
    "semi_structured::cusparselt_mm semi_structured::cutlass_mm",
    _grouped_matmul: "_grouped_mm _scaled_grouped_mm _scaled_grouped_mm_v2 "
    "transformers::grouped_mm_fallback",
    _convolution: "convolution _convolution convolution_backward mkldnn_convolution "
    "cudnn_convolution cudnn_convolution_relu cudnn_convolution_add_relu "
    "cudnn_convolution_transpose",
}
FORMULAS = {name: formula for formula, names in _OPERATORS.items() for name in names.split()}
