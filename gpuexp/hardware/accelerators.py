"""Finds the other accelerators that this process uses, so that a timer can wait for them.

A call returns once its work is queued, so without that wait only the launch would be timed.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch

from gpuexp.hardware.cuda.driver import gpus_with_context, synchronize_gpu


@dataclass(frozen=True)
class Accelerator:
    # As torch writes it, such as "cuda:1" or "xpu:0". ROCm's GPUs are "cuda" too.
    device: str
    # The product's name, or else `device`.
    name: str
    # Returns once all the work that is queued on it has ended.
    wait: Callable[[], object] = field(compare=False, repr=False)


def other_accelerators(own: torch.device) -> list[Accelerator]:
    """The accelerators in use so far, other than `own`. Looking does not initialize any.

    A step may first use one when it is called, so look after its first call.
    """
    # The driver also knows of GPUs that only another library uses, such as CuPy.
    by_driver = [
        Accelerator(f"cuda:{index}", name, partial(synchronize_gpu, index))
        for index, name in gpus_with_context().items()
    ]
    found = {accelerator.device: accelerator for accelerator in by_driver + _found_by_torch()}
    return [accelerator for device, accelerator in sorted(found.items()) if device != str(own)]


def other_backend() -> str | None:
    """The backend that torch was built for, such as "ROCm" or "xpu". None for CUDA or the CPU."""
    if torch.version.hip:
        return "ROCm"
    kind = torch.accelerator.current_accelerator()
    return kind.type if kind and kind.type != "cuda" else None


def available_other_backend() -> str | None:
    """That backend, if this machine has a device for it."""
    if (kind := other_backend()) is None:
        return None
    return kind if torch.get_device_module(kind.replace("ROCm", "cuda")).is_available() else None


def _found_by_torch() -> list[Accelerator]:
    kinds, found = {"cuda"}, []
    if built_for := torch.accelerator.current_accelerator():
        kinds.add(built_for.type)
    for kind in kinds:
        module = torch.get_device_module(kind)
        for index in _indices_in_use(module):
            device = f"{kind}:{index}"
            name = module.get_device_name(index) if hasattr(module, "get_device_name") else device
            # A back end with a single device may take no index.
            wait = partial(module.synchronize, *([index] if module.device_count() > 1 else []))
            found.append(Accelerator(device, name, wait))
    return found


def _indices_in_use(module: Any) -> list[int]:
    """The devices that may be in use. If the backend cannot tell, that is all of them."""
    if not getattr(module, "is_initialized", module.is_available)():
        return []
    indices = range(module.device_count())
    if not hasattr(module, "memory_reserved"):
        return list(indices)
    return [index for index in indices if module.memory_reserved(index)]
