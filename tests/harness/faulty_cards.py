"""Workloads in which one bit goes wrong once."""

from itertools import count
from unittest import mock

import torch

from gpuexp.workloads.burn import Burn
from gpuexp.workloads.gemm import step

_WRONG_CALL = 2


def _faulty(keys, dtype_name, a, b, c, sound=step._multiplication):
    multiply, calls = sound(keys, dtype_name, a, b, c), count()

    def faulty():
        multiply()
        if next(calls) == _WRONG_CALL:
            c.view(torch.int8).view(-1)[1000:1001].bitwise_xor_(1)

    return faulty


class FlipsOneBit(Burn):
    def build(self, context):
        with mock.patch.object(step, "_multiplication", _faulty):
            return super().build(context)
