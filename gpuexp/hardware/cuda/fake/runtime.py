"""Makes torch.cuda, and each tensor's device, answer for the fake GPU. There is no way back."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from types import SimpleNamespace
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda import kernels
from gpuexp.hardware.cuda.fake import operators
from gpuexp.hardware.cuda.fake.tensors import CPU, GPU, FakeGpu

# Whether a step fits is judged afterwards, for each card.
_MEMORY_BYTES = 2**60


class _Inert:
    """Stands in for a stream, an event or a device guard."""

    def __init__(self, *_: Any, **__: Any) -> None: ...
    def __call__(self, *_: Any, **__: Any) -> "_Inert":
        return self

    def __getattr__(self, name: str) -> "_Inert":
        return self

    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...


class _Graph(_Inert):
    """A CUDA graph: it logs again what was captured, and holds the memory that this needed."""

    _gpu: FakeGpu

    @contextmanager
    def capturing(self, *_: Any, **__: Any) -> Iterator[None]:
        gpu = self._gpu
        start, gpu.peak_bytes, gpu.is_capturing = len(gpu.log), 0, True
        yield
        self._log, gpu.is_capturing = gpu.log[start:], False
        self._pool_bytes = gpu.peak_bytes - gpu.allocated_bytes
        del gpu.log[start:]

    def replay(self) -> None:
        self._gpu.log += self._log
        self._gpu.replayed += len(self._log)
        self._gpu.peak_bytes = max(
            self._gpu.peak_bytes, self._gpu.allocated_bytes + self._pool_bytes
        )


def install(gpu: FakeGpu) -> None:
    """Call it in a process of its own, and then enter `gpu`."""
    torch._C._ensureCUDADeviceGuardSet()
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor() would copy beneath the mode
    vars(gpu)["_replacements"] = operators.install(gpu)
    _Graph._gpu = gpu
    _disguise_tensors(gpu)
    card = SimpleNamespace(name="GPU", major=9, minor=0, total_memory=_MEMORY_BYTES)
    answers = {
        **dict.fromkeys(("is_available", "is_bf16_supported", "device_count"), True),
        **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated"), 0),
        **dict.fromkeys(("_lazy_init", "init", "synchronize", "set_device", "empty_cache"), None),
        **dict.fromkeys(("stream", "current_stream", "default_stream", "set_stream"), _Inert()),
        **dict.fromkeys(("get_rng_state", "set_rng_state", "reset_peak_memory_stats"), None),
        "mem_get_info": (_MEMORY_BYTES, _MEMORY_BYTES),
        "get_device_capability": (card.major, card.minor),
        "get_device_properties": card,
    }
    replacements = {name: partial(_answer, answer) for name, answer in answers.items()}
    vars(torch.cuda).update(replacements, Stream=_Inert, Event=_Inert, device=_Inert)
    vars(torch.cuda).update(CUDAGraph=_Graph, graph=_Graph.capturing)
    vars(torch.cuda).update(is_current_stream_capturing=lambda: gpu.is_capturing)
    vars(torch.cuda.nvtx).update(range_push=_Inert(), range_pop=_Inert())
    vars(kernels).update(upload_graph=_Inert(), Kernel=_refuse_own_kernel)
    vars(torch).update(clear_autocast_cache=operators.cast_weights.clear)
    vars(torch).update(compile=partial(_leave_eager, gpu))


def _answer(answer: Any, *_: Any, **__: Any) -> Any:
    return answer


def _refuse_own_kernel(*_: Any, **__: Any) -> None:
    raise UnsupportedError("It launches a kernel that is no operator of torch's")


def _leave_eager(gpu: FakeGpu, function: Any = None, **options: Any) -> Any:
    gpu.compile_mode = options.get("mode") or "default"
    if utilities := sys.modules.get("torch._dynamo.utils"):
        utilities.counters["stats"]["unique_graphs"] += 1
    return function or (lambda later: later)


def _disguise_tensors(gpu: FakeGpu) -> None:
    base: Any = torch._C.TensorBase
    resize = torch.UntypedStorage.resize_

    def device(tensor: torch.Tensor) -> Any:
        return base.device.__get__(tensor) if gpu.is_within_operator else gpu.device_of(tensor)

    def to(tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
        given = [one for one in args if not isinstance(one, torch.Tensor)]
        place, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        place = place if len(given) == len(args) else args[0].device
        if place is not None and place.type == device(tensor).type:
            place = None
        return base.to(tensor, place, dtype, copy=copy, memory_format=layout)

    def on_host(name: str, tensor: torch.Tensor, **kwargs: Any) -> Any:
        with _disable_current_modes():
            gpu.is_within_operator = True
            values, gpu.is_within_operator = gpu.values_of(tensor), False
            if values is None:
                raise UnsupportedError("It reads a tensor's values")
            return getattr(base, name)(values, **kwargs)

    def resize_storage(storage: torch.UntypedStorage, size_bytes: int) -> Any:
        gpu.resize(storage._cdata, size_bytes)
        return resize(storage, size_bytes)

    replacements = {
        "device": property(device),
        "is_cuda": property(lambda tensor: device(tensor) == GPU),
        "is_meta": property(lambda tensor: device(tensor).type == "meta"),
        "to": to,
        "cuda": lambda tensor, *_, **__: to(tensor, GPU),
        "cpu": lambda tensor: to(tensor, CPU),
        "pin_memory": lambda tensor: tensor,
        "record_stream": lambda *_: None,
        "tolist": lambda tensor: on_host("tolist", tensor),
        "numpy": lambda tensor, **kwargs: on_host("numpy", tensor, **kwargs),
    }
    for name, replacement in replacements.items():
        setattr(torch.Tensor, name, replacement)
    torch.UntypedStorage.resize_ = resize_storage  # type: ignore[assignment]
