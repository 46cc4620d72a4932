"""Makes torch.cuda, and each tensor's device, answer for the fake GPU. There is no way back."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch.autograd.graph import register_multi_grad_hook
from torch.utils import _device
from torch.utils._python_dispatch import _disable_current_modes

from gpuexp.hardware.cuda import kernels
from gpuexp.hardware.cuda.fake import operators
from gpuexp.hardware.cuda.fake.tensors import CPU, GPU, META, FakeGpu
from gpuexp.hardware.cuda.private_torch import flatten_tree, map_tensors

# An H100 of any size, since whether a step fits is judged afterwards.
_CARD = SimpleNamespace(name="GPU", major=9, minor=0, total_memory=2**60, multi_processor_count=132)
_CARD.memory_clock_rate, _CARD.memory_bus_width = 2_619_000, 5120
_BASE: Any = torch._C.TensorBase
_ENGINE: Any = torch.autograd.Variable._execution_engine
BRANCHES = "It branches on a tensor's value, or takes a size from it"


class _UnknownNumber(float):
    """What item() reads from a tensor of unknown values. It may be logged, but not compared."""

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __bool__ = partial(operators.refuse, BRANCHES)


class _Inert:
    """Stands in for a stream, an event, a device guard, or a function that returns one."""

    def __init__(self, *_: Any, **__: Any) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *_: object) -> None: ...
    def __call__(self, *_: Any, **__: Any) -> Any:
        return self

    __getattr__ = __call__


class _HostGenerator(torch.Generator):
    def __new__(cls, device: Any = None) -> "_HostGenerator":
        return super().__new__(cls)


class _Graph(_Inert):
    """A CUDA graph: it logs again what was captured, and holds the memory that this needed."""

    gpu: FakeGpu

    @contextmanager
    def capturing(self, *_: Any, **__: Any) -> Iterator[None]:
        gpu = self.gpu
        earlier, gpu.log, gpu.peak_bytes, gpu.is_capturing = gpu.log, [], 0, True
        yield
        self._log = [entry._replace(is_replayed=True) for entry in gpu.log]
        gpu.log, gpu.is_capturing = earlier, False
        self._pool_bytes = gpu.peak_bytes - gpu.allocated_bytes

    def replay(self) -> None:
        self.gpu.log += self._log
        self.gpu.peak_bytes = max(self.gpu.peak_bytes, self.gpu.allocated_bytes + self._pool_bytes)


def install(gpu: FakeGpu) -> FakeGpu:
    """Call it in a process of its own, and then enter `gpu`."""
    torch._C._ensureCUDADeviceGuardSet()  # or a build for CUDA would ask the driver
    torch._C._set_only_lift_cpu_tensors(True)  # or torch.tensor() would copy beneath the mode
    torch.jit._state.disable()  # TorchScript cannot compile the stand-ins, so its code stays Python
    _Graph.gpu, vars(gpu)["_library"] = gpu, operators.install(gpu)
    _disguise_tensors(gpu)
    inert = "_lazy_init init set_device empty_cache reset_peak_memory_stats stream "
    inert += "current_stream default_stream set_stream get_rng_state set_rng_state"
    answers = {
        **dict.fromkeys(inert.split(), _Inert()),
        **dict.fromkeys(("is_available", "is_bf16_supported", "device_count"), True),
        **dict.fromkeys(("current_device", "memory_allocated", "max_memory_allocated"), 0),
        "mem_get_info": (_CARD.total_memory, _CARD.total_memory),
        "get_device_capability": (_CARD.major, _CARD.minor),
        "get_device_properties": _CARD,
    }
    cuda = vars(torch.cuda)
    cuda |= {name: partial(lambda a, *_, **__: a, answer) for name, answer in answers.items()}
    cuda.update(synchronize=lambda *_, **__: gpu.wait_for(GPU))
    cuda.update(Stream=_Inert, Event=_Inert, device=_Inert, CUDAGraph=_Graph)
    cuda.update(graph=_Graph.capturing, is_current_stream_capturing=lambda: gpu.is_capturing)
    vars(torch.cuda.nvtx).update(range_push=_Inert(), range_pop=_Inert())
    vars(torch).update(clear_autocast_cache=operators.cast_weights.clear, Generator=_HostGenerator)
    vars(torch).update(compile=partial(_marked_as_compiled, gpu))
    for name in ("tensor", "as_tensor"):  # a build without CUDA refuses their device
        setattr(torch, name, partial(_from_data, getattr(torch, name)))
    own_kernel = partial(operators.refuse, "It launches a kernel that is no operator of torch's")
    vars(kernels).update(upload_graph=_Inert(), Kernel=own_kernel)
    if importlib.util.find_spec("triton"):
        importlib.import_module("triton").KernelInterface.__getitem__ = own_kernel
    return gpu


def _from_data(make: Any, data: Any, *args: Any, device: Any = None, **kwargs: Any) -> Any:
    is_leaf = kwargs.pop("requires_grad", False)
    data = map_tensors(torch.Tensor.tolist, data) if isinstance(data, list | tuple) else data
    made = make(data, *args, **kwargs, **({} if torch.is_tensor(data) else {"device": CPU}))
    made = made.to(device or _device.CURRENT_DEVICE or made.device)
    return made.requires_grad_() if is_leaf else made


def _marked_as_compiled(gpu: FakeGpu, function: Any = None, **options: Any) -> Any:
    """Stands in for torch.compile. The function stays eager."""
    if function is None:
        return partial(_marked_as_compiled, gpu, **options)
    if isinstance(function, torch.nn.Module):
        function.forward = _marked_as_compiled(gpu, function.forward, **options)
        return function
    importlib.import_module("torch._dynamo.utils").counters["stats"]["unique_graphs"] += 1
    has_graphs = options.get("mode") in ("reduce-overhead", "max-autotune")

    def mark(start: int) -> None:
        gpu.log[start:] = [
            e._replace(is_compiled=True, is_replayed=has_graphs) for e in gpu.log[start:]
        ]

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        start, result = len(gpu.log), function(*args, **kwargs)
        mark(start)
        if torch.is_grad_enabled():  # the backward pass is compiled too
            at_end = partial(_ENGINE.queue_callback, partial(mark, len(gpu.log)))
            trained = [t for t in flatten_tree(result)[0] if getattr(t, "grad_fn", None)]
            register_multi_grad_hook(trained, lambda _: at_end(), mode="any")
        return result

    return call


def _disguise_tensors(gpu: FakeGpu) -> None:
    def device(tensor: torch.Tensor) -> Any:
        return _BASE.device.__get__(tensor) if gpu.is_within_operator else gpu.device_of(tensor)

    def to(tensor: torch.Tensor, *args: Any, copy: bool = False, **kwargs: Any) -> Any:
        if args and isinstance(args[0], int | torch.Tensor):
            args = (GPU,) if isinstance(args[0], int) else (args[0].device, args[0].dtype)
        place, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        place = GPU if place and place.type == "cuda" else place
        target: Any = None if place == device(tensor) else place
        return _BASE.to(tensor, target, dtype, copy=copy, memory_format=layout)

    def read(name: str, tensor: torch.Tensor, **kwargs: Any) -> Any:
        gpu.wait_for(device(tensor))
        with _disable_current_modes():
            if not gpu.is_known(tensor):
                tensor = torch.tensor(gpu.guess(tensor), dtype=tensor.dtype).expand(tensor.shape)
            return getattr(_BASE, name)(gpu.values_of(tensor), **kwargs)

    def item(tensor: torch.Tensor) -> Any:
        if gpu.guess is torch.Tensor.is_floating_point or gpu.is_known(tensor):
            return _BASE.item(tensor)
        gpu.wait_for(device(tensor))
        return _UnknownNumber(gpu.guess(torch.empty(0, device=CPU)))

    replacements = {
        "item": item,
        "device": property(device),
        "is_cuda": property(lambda tensor: device(tensor) == GPU),
        "is_meta": property(lambda tensor: device(tensor).type == "meta"),
        "fake_device": META,  # which some meta kernels read
        "to": to,
        "cuda": lambda tensor, *_, **__: to(tensor, GPU),
        "cpu": lambda tensor: to(tensor, CPU),
        "pin_memory": lambda tensor: tensor,
        "record_stream": _Inert(),
        "tolist": lambda tensor: read("tolist", tensor),
        "numpy": lambda tensor, **kwargs: read("numpy", tensor, **kwargs),
    }
    for name, replacement in replacements.items():
        setattr(torch.Tensor, name, replacement)

    def resize(storage: torch.UntypedStorage, size_bytes: int) -> Any:
        gpu.resize(storage._cdata, size_bytes)  # FSDP frees its weights in this way
        return torch._C.StorageBase.resize_(storage, size_bytes)  # type: ignore[attr-defined]

    torch.UntypedStorage.resize_ = resize  # type: ignore[method-assign,assignment]
