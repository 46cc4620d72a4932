"""Builds the step of workload=burn."""

from dataclasses import replace

import torch

from gpuexp.errors import WrongResultError
from gpuexp.hardware.cuda.device import require_memory
from gpuexp.referee.judging.accuracy import as_bits
from gpuexp.support.units import counted
from gpuexp.workloads.base import Context, Step
from gpuexp.workloads.burn import Burn
from gpuexp.workloads.gemm.step import build as build_product

# The first result, and the comparison's mask with its sum.
_SCRATCH_BYTES_PER_ELEMENT = 9


def build(keys: Burn, context: Context) -> Step:
    product = build_product(keys, context)
    bits = as_bits(product.buffers[-1])
    require_memory(context.device, bits.nbytes + _SCRATCH_BYTES_PER_ELEMENT * bits.numel())
    product.run()
    first = bits.clone()
    # Counted on the device, so that the load never waits for the host.
    wrong_elements = torch.zeros((), dtype=torch.int64, device=context.device)

    def run() -> None:
        product.run()
        wrong_elements.add_(torch.count_nonzero(bits != first))

    def check() -> float:
        if count := int(wrong_elements):
            raise WrongResultError(
                "The same product gave different bits from one call to another, in "
                f"{counted(count, 'element')}."
            )
        assert product.check
        return product.check()

    return replace(product, run=run, check=check)
