import pytest
import torch

from gpuexp.counting.call import Call
from gpuexp.counting.products import FORMULAS


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("_cslt_sparse_mm", {"compressed_A": (640,), "dense_B": (64, 8)}),
        ("_sparse_semi_structured_addmm", {"input": (16,), "mat1": (16, 32), "mat2": (64, 8)}),
        ("_sparse_semi_structured_linear", {"input": (8, 64), "weight": (16, 32)}),
        ("semi_structured::cusparselt_mm", {"dense": (8, 64), "should_transpose_dense": True}),
        ("semi_structured::cutlass_mm", {"dense": (64, 8), "should_transpose_dense": False}),
    ],
)
def test_a_2_4_product_counts_its_stored_half(name, arguments):
    """No CPU runs these. The weights are 16 by 64."""
    given = {k: torch.empty(v) if isinstance(v, tuple) else v for k, v in arguments.items()}
    call = Call("aten", name, (), {}, given, frozenset(), torch.empty(16, 8))
    assert FORMULAS[name](call).flops == 2 * 16 * 8 * 32
