"""Adds up a step's FLOPs by dtype, and notes the operators that have no formula."""

import re
import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch

from gpuexp.counting import attention, products
from gpuexp.counting.attention import AttentionCalls
from gpuexp.counting.call import Call, Flops, UncountableError, tensors_in
from gpuexp.hardware.cuda.global_state import measure_float32_mode, read_flags

FORMULAS = products.FORMULAS | attention.FORMULAS
_DTYPE_NAMES = {
    "float64": "fp64",
    "float32": "fp32",
    "float16": "fp16",
    "bfloat16": "bf16",
    "float8_e4m3fn": "fp8",
    "float8_e5m2": "fp8",
    "float4_e2m1fn_x2": "fp4",
}
# If one of these has no formula, the count would be too low.
HEAVY = re.compile(
    r"mm(_|$)|matmul|conv(olution|_|\dd)|attention|transformer|rnn|(?<!fused_)(lstm|gru)"
    r"|(?<!_bi)linear(_|$)|(euclidean_|c|p)dist(_|$)"
    r"|^_?(linalg_(?!vector_norm|cross|check)|fft_|cholesky|triangular_solve|geqrf|ormqr)"
)
DISTRIBUTED_NAMESPACES = ("c10d", "_c10d_functional", "_dtensor", "fsdp")
# Operators in these namespaces compute nothing.
_IDLE_NAMESPACES = ("prim", "prims", "profiler", *DISTRIBUTED_NAMESPACES)
# torchvision's operators on detection boxes, which contain no product.
_ON_BOXES = re.compile(r"torchvision::_?(q?nms|box_iou|(q|ps_)?roi_)")


class Operations:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._float32_modes: dict[bool, str] = {}
        self.attention_calls = AttentionCalls()
        self.flops_by_dtype: Counter[str] = Counter()
        # The same, but attention that torch converts to fp32 counts under its inputs' dtype.
        self.flops_by_given_dtype: Counter[str] = Counter()
        self.masked_flops = 0
        self._unmasked_share = 1.0
        self.without_formula: set[str] = set()
        # Operators that have no formula, so that adding a second call of one changes nothing.
        self.skippable: set[object] = set()

    def add(self, call: Call, operator: Any) -> tuple[int, str | None]:
        """Returns the call's own FLOPs and their dtype. Recomputed FLOPs are not added up."""
        if (own := self._work(call, operator)) is None:
            return 0, None
        work = self.attention_calls.flops_in_place_of(call, own)
        dtype, given = (self._dtype_name(one.dtype, "conv" in call.name) for one in (own, work))
        if not call.is_recomputation:
            self.flops_by_dtype[dtype] += work.flops
            self.flops_by_given_dtype[given] += work.flops
            self.masked_flops += work.masked_flops
        if work is own or "attention" in call.name:
            return work.flops, dtype
        if work.flops:  # the first product of an attention, which sets the share for the rest
            self._unmasked_share = work.flops / (work.flops + work.masked_flops)
        return round(own.flops * self._unmasked_share), dtype

    def _work(self, call: Call, operator: Any) -> Flops | None:
        formula = FORMULAS.get(call.label) or _users_formula(operator)
        if formula is None:
            may_be_heavy = HEAVY.search(call.name) or call.namespace != "aten"
            is_light = call.namespace in _IDLE_NAMESPACES or _ON_BOXES.match(call.label)
            if may_be_heavy and not is_light:
                self.without_formula.add(call.label)
            self.skippable.add(operator)
            return None
        operands = list(tensors_in(call.arguments))
        if any(tensor.is_meta for tensor in operands):  # nothing was computed
            return None
        if any(tensor.is_nested for tensor in operands):
            raise UncountableError(f"The work in {call.label} on nested tensors is not known.")
        return formula(call)

    def _dtype_name(self, dtype: torch.dtype, is_convolution: bool) -> str:
        dtype = dtype.to_real() if dtype.is_complex else dtype
        if dtype != torch.float32:
            return short_dtype_name(dtype)
        if not is_convolution:
            return self.float32_mode()
        has_tf32 = self._device.type == "cuda" and torch.cuda.is_tf32_supported()
        return "tf32" if has_tf32 and read_flags()["cudnn_allow_tf32"] else "fp32"

    def float32_mode(self) -> str:
        """'fp32' or 'tf32', measured under the flags in force, since a step may set its own."""
        allowed = read_flags()["allow_tf32"]
        if allowed not in self._float32_modes:
            self._float32_modes[allowed] = float32_mode(self._device)
        return self._float32_modes[allowed]


def float32_mode(device: torch.device) -> str:
    # oneDNN takes over from 17³, and a larger product would start the CPU's threads.
    size = 256 if device.type == "cuda" else 32
    a, b = torch.empty(2, size, size, dtype=torch.float32, device=device)
    with torch.autocast(device.type, enabled=False):
        return measure_float32_mode(a, b, lambda: a @ b)


def _users_formula(operator: Any) -> Callable[[Call], Flops] | None:
    """Finds a user's register_flop_formula. torch's own ignore masks and sparsity."""
    counter = sys.modules.get("torch.utils.flop_counter")
    formula = counter.flop_registry.get(operator.overloadpacket) if counter else None
    if formula is None or formula.__module__.startswith("torch."):
        return None

    def work(call: Call) -> Flops:
        operands = list(tensors_in(call.arguments))
        dtype = operands[min(1, len(operands) - 1)].dtype  # the first may be a bias
        return Flops(formula(*call.args, **call.kwargs, out_val=call.result), dtype)

    return work


def short_dtype_name(dtype: torch.dtype | str) -> str:
    """Of one of torch's dtypes, or of one as NumPy names it."""
    return _DTYPE_NAMES.get(name := str(dtype).removeprefix("torch."), name)
