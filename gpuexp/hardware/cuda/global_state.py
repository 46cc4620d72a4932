"""Sets and restores the global state that affects a step: precision flags and random seeds."""

import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import numpy
import torch

_MATMUL: Any = torch.backends.cuda.matmul
_CUDNN: Any = torch.backends.cudnn
_MKLDNN: Any = torch.backends.mkldnn
_PLAIN_FLAGS = {
    "allow_fp16_reduced_precision_reduction": (_MATMUL, "allow_fp16_reduced_precision_reduction"),
    "allow_bf16_reduced_precision_reduction": (_MATMUL, "allow_bf16_reduced_precision_reduction"),
    "allow_fp16_accumulation": (_MATMUL, "allow_fp16_accumulation"),
    "cudnn_benchmark": (_CUDNN, "benchmark"),
    "cudnn_deterministic": (_CUDNN, "deterministic"),
}
# Exact in fp32, and 1 in TF32 whether the hardware rounds or truncates.
_FINER_THAN_TF32 = 1 + 2**-13


def set_flags(flags: Mapping[str, Any]) -> None:
    # torch has two interfaces for TF32. After the older setters, used here, both can still be read.
    torch.set_float32_matmul_precision("high" if flags["allow_tf32"] else "highest")
    _CUDNN.allow_tf32 = flags["cudnn_allow_tf32"]
    for name, (owner, attribute) in _PLAIN_FLAGS.items():
        setattr(owner, attribute, flags[name])


def read_flags() -> dict[str, bool]:
    # Unlike allow_tf32, fp32_precision can be read whichever interface set it.
    return {
        "allow_tf32": _MATMUL.fp32_precision == "tf32",
        "cudnn_allow_tf32": _CUDNN.conv.fp32_precision == "tf32",
        **{name: getattr(owner, attribute) for name, (owner, attribute) in _PLAIN_FLAGS.items()},
    }


@contextmanager
def flags_restored() -> Iterator[None]:
    owners = (_MATMUL, _MKLDNN.matmul, _CUDNN.conv, _CUDNN.rnn)
    precisions, flags = [owner.fp32_precision for owner in owners], read_flags()
    matmul_precision = None
    with suppress(RuntimeError):  # raised once the two interfaces disagree
        matmul_precision = torch.get_float32_matmul_precision()
    try:
        yield
    finally:
        set_flags(flags)
        if matmul_precision is not None:
            torch.set_float32_matmul_precision(matmul_precision)
        for owner, precision in zip(owners, precisions, strict=True):
            if owner.fp32_precision != precision:
                owner.fp32_precision = precision


def measure_float32_mode(
    a: torch.Tensor, b: torch.Tensor, multiply: Callable[[], torch.Tensor]
) -> str:
    """Returns 'fp32' or 'tf32': the precision in which `multiply` computes a·b.

    It overwrites `a` and `b`. Each element of the product is then a single term, so no summation
    error can blur the answer at any size.
    """
    a.zero_()[..., 0] = _FINER_THAN_TF32
    b.fill_(1)
    return "fp32" if multiply().min().item() > 1 else "tf32"


def seed_generators(seed: int, device: torch.device) -> None:
    """Seeds Python, NumPy and torch. torch.manual_seed would spend 1 ms on unused devices."""
    random.seed(seed)
    numpy.random.seed(seed % 2**32)
    for generator in torch_generators(device):
        generator.manual_seed(seed)


@contextmanager
def generators_restored(device: torch.device) -> Iterator[None]:
    states = [(generator, generator.get_state()) for generator in torch_generators(device)]
    of_python, of_numpy = random.getstate(), numpy.random.get_state()
    try:
        yield
    finally:
        random.setstate(of_python)
        numpy.random.set_state(of_numpy)
        for generator, state in states:
            generator.set_state(state)


def torch_generators(device: torch.device) -> list[torch.Generator]:
    if device.type != "cuda":
        return [torch.default_generator]
    torch.cuda.init()
    return [torch.default_generator, torch.cuda.default_generators[device.index]]
