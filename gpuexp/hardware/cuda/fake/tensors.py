"""Meta tensors that pass for a GPU's. It logs their operators, and adds up their memory.

torch's own fake tensors would not do: libraries see them and take their paths for tracing, and
they have no values, which a model needs for its masks and positions.
"""

import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils import _device

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.cuda.private_torch import DispatchMode, flatten_tree, map_tensors, storage_id

GPU, CPU, META = torch.device("cuda", 0), torch.device("cpu"), torch.device("meta")
# Smaller tensors are computed on the CPU as well, by whether they hold floats.
_MAX_KNOWN_ELEMENTS = {True: 2**14, False: 2**22}
# A larger host tensor is not allocated either, as a model is often built there first.
_MAX_HOST_BYTES = 2**20
# torch's allocator rounds each tensor up to this.
_BLOCK_BYTES = 512
_ITEM = torch.ops.aten._local_scalar_dense.default


@dataclass
class _Storage:
    device: torch.device
    size_bytes: int = 0
    values: torch.UntypedStorage | None = None


class FakeGpu(DispatchMode):
    """`describe` is given an operator, its arguments and its result, and returns log entries."""

    def __init__(self, describe: Callable[..., list[Any]]) -> None:
        super().__init__()
        self._describe, self._storages = describe, dict[int, _Storage]()
        # torch's meta kernels are slow, and a model's layers repeat the same calls.
        self.seen: dict[Any, tuple[Callable[[Any], Any] | None, list[Any]]] = {}
        self.log: list[Any] = []
        self.allocated_bytes = self.peak_bytes = 0
        self.is_within_operator = self.is_capturing = False
        # Cards before Ampere have no FlashAttention.
        self.has_flash = True
        # How many of the log's entries a CUDA graph replayed.
        self.replayed = 0
        # The mode in which torch.compile was asked for, if it was.
        self.compile_mode: str | None = None
        # Gives what is read from a tensor whose values are not known.
        self.guess: Callable[[torch.Tensor], Any] = torch.Tensor.is_floating_point

    def device_of(self, tensor: torch.Tensor) -> torch.device:
        with torch._C.DisableTorchFunction():
            actual = torch._C.TensorBase.device.__get__(tensor)  # type: ignore[attr-defined]
            if actual != META or not torch._C._has_storage(tensor):
                return torch.device(actual)
            while hasattr(tensor, "__tensor_flatten__"):  # such as a DTensor
                tensor = getattr(tensor, tensor.__tensor_flatten__()[0][0])
            return self._storages.get(storage_id(tensor), _Storage(META)).device

    def values_of(self, tensor: torch.Tensor) -> torch.Tensor | None:
        if not tensor.is_meta:
            return tensor
        if (values := self._storages.get(storage_id(tensor), _Storage(META)).values) is None:
            return None
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        return torch.empty(0, dtype=tensor.dtype, device=CPU).set_(values, *layout)

    def resize(self, key: int, size_bytes: int) -> None:
        if (storage := self._storages.get(key)) and storage.device == GPU:
            size_bytes += -size_bytes % _BLOCK_BYTES
            self.allocated_bytes += size_bytes - storage.size_bytes
            self.peak_bytes = max(self.peak_bytes, self.allocated_bytes)
            storage.size_bytes = size_bytes

    def _free(self, key: int) -> None:
        self.resize(key, 0)
        del self._storages[key]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if any(kind not in (torch.Tensor, torch.nn.Parameter) for kind in types):
            return NotImplemented  # the subclass then calls the operators that really run
        if func.has_kernel_for_dispatch_key("CompositeImplicitAutograd"):
            with self:  # under inference_mode, linear and matmul arrive undecomposed
                return func._op_dk(
                    torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs or {}
                )
        self.is_within_operator = True
        try:
            with torch._C.DisableTorchFunction():
                return self._call(func, args, dict(kwargs or {}))
        finally:
            self.is_within_operator = False

    def _call(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func.is_view or func.namespace == "profiler":
            return func(*args, **kwargs)
        leaves = flatten_tree((args, kwargs))[0]
        tensors = [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]
        places = list(map(self.device_of, tensors))
        device = self._place(kwargs.get("device"), tensors, places)
        kwargs.pop("pin_memory", None)
        if device == CPU and tensors and not any(tensor.is_meta for tensor in tensors):
            return func(*args, **kwargs)
        inputs = list(map(self.values_of, tensors))
        on_meta = kwargs | {"device": META} if "device" in kwargs else kwargs
        key = func, device, *places, *map(_signature, leaves)

        def compute() -> Any:
            if any(values is None for values in inputs):
                raise UnsupportedError(f"The result of {func.name()} depends on a tensor's values")
            real, named = map_tensors(self.values_of, (args, kwargs))
            return func(*real, **(named | {"device": CPU} if "device" in named else named))

        if func is _ITEM:
            return self.guess(args[0]) if inputs[0] is None else compute()
        real = None
        repeat, entries = self.seen.get(key, (None, None))
        try:
            result = repeat(args) if repeat else func(*map_tensors(_as_meta, args), **on_meta)
        except (NotImplementedError, RuntimeError) as error:
            if {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}.isdisjoint(
                func.tags
            ):
                raise error
            real, entries = compute(), None
            result = map_tensors(_as_meta, real)
        given = {storage_id(tensor) for tensor in tensors}
        results = [leaf for leaf in flatten_tree(result)[0] if isinstance(leaf, torch.Tensor)]
        new = [tensor for tensor in results if storage_id(tensor) not in given]
        if entries is None:
            is_idle = GPU not in (device, *places)
            entries = [] if is_idle else self._describe(func, args, kwargs, result, places, device)
            if real is None:
                self.seen[key] = _repeater(func, args, result, len(new) == len(results)), entries
        self.log += entries
        written = _written(func, args, kwargs)
        is_random = torch.Tag.nondeterministic_seeded in func.tags
        if device != META and all(_is_small(t, device, is_random) for t in [*new, *written]):
            with suppress(RuntimeError, IndexError):
                real, written = compute() if real is None else real, []
        if device == CPU and real is not None:
            return result if func._schema.is_mutable else real
        self._keep(results, written, real, device)
        return args[0] if written and written[0] is args[0] and len(results) == 1 else result

    def _place(self, asked: Any, tensors: list[Any], places: list[torch.device]) -> torch.device:
        if asked is not None and asked.type != "meta":
            return GPU if asked.type == "cuda" else CPU
        if GPU in places or asked is None:
            return GPU if GPU in places else META if META in places else CPU
        # torch's C++ sees the meta device behind the disguise, and asks for that.
        behind = (place for tensor, place in zip(tensors, places, strict=True) if tensor.is_meta)
        return next(behind, META if _device.CURRENT_DEVICE == META else GPU)

    def _keep(self, results: list[Any], unknown: list[Any], real: Any, place: torch.device) -> None:
        reals = [leaf for leaf in flatten_tree(real)[0] if isinstance(leaf, torch.Tensor)]
        for position, tensor in enumerate(results):
            memory, key = tensor.untyped_storage(), storage_id(tensor)
            if key not in self._storages:
                self._storages[key] = _Storage(place)
                weakref.finalize(memory, self._free, key)
                if len(reals) == len(results):
                    self._storages[key].values = torch.UntypedStorage(memory.nbytes())
                    self.values_of(tensor).copy_(reals[position])  # type: ignore[union-attr]
            self.resize(key, memory.nbytes())
        for tensor in unknown:
            self._storages.get(storage_id(tensor), _Storage(META)).values = None


def _signature(leaf: Any) -> Any:
    if isinstance(leaf, torch.Tensor):
        return leaf.shape, leaf.stride(), leaf.dtype
    is_plain = isinstance(leaf, int | float | str | torch.dtype | torch.memory_format)
    return (type(leaf), leaf) if is_plain else type(leaf)


def _as_meta(tensor: torch.Tensor) -> torch.Tensor:
    """A scalar stays on the host, as the GPU's operators take it there."""
    return tensor if tensor.is_meta or not tensor.ndim else tensor.to(META)


def _written(func: Any, args: Any, kwargs: dict[str, Any]) -> list[torch.Tensor]:
    if not func._schema.is_mutable or func.name().startswith("aten::_amp_"):  # nothing overflows
        return []
    parameters = func._schema.arguments
    given = dict(zip((p.name for p in parameters), args, strict=False)) | kwargs
    changed = [given.get(p.name) for p in parameters if p.alias_info and p.alias_info.is_write]
    return [leaf for leaf in flatten_tree(changed)[0] if isinstance(leaf, torch.Tensor)]


def _is_small(tensor: torch.Tensor, device: torch.device, is_random: bool) -> bool:
    """Random floats on the GPU count as unknown: they stand in for data and for weights."""
    is_float, size_bytes = tensor.is_floating_point(), tensor.untyped_storage().nbytes()
    if device == CPU and is_float:
        return size_bytes <= _MAX_HOST_BYTES
    is_few = size_bytes <= _MAX_KNOWN_ELEMENTS[is_float] * tensor.itemsize
    return is_few and not (is_random and is_float)


def _repeater(func: Any, args: Any, result: Any, is_new: bool) -> Callable[[Any], Any] | None:
    """A function of the arguments that gives an equal result without the meta kernel."""
    if torch.Tag.inplace_view in func.tags or not (is_new or (args and result is args[0])):
        return None
    if not is_new:
        return lambda later: later[0]
    leaves, nest = flatten_tree(result)
    if not all(isinstance(leaf, torch.Tensor | None) for leaf in leaves):
        return None
    forms = [None if leaf is None else _signature(leaf) for leaf in leaves]
    return lambda _: nest(
        [form and torch.empty_strided(*form[:2], dtype=form[2], device=META) for form in forms]
    )
