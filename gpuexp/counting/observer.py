"""Calls a step once under a dispatch mode, and passes each operator call to the counters."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import torch

from gpuexp.counting.accesses import MinBytes, accesses_of, allocated_by
from gpuexp.counting.call import Call, UncountableError, tensors_in, values_in
from gpuexp.counting.mode import CountingMode, is_recomputing
from gpuexp.counting.operations import DISTRIBUTED_NAMESPACES, FORMULAS, Operations
from gpuexp.counting.values import Values, is_other_array, what_is_not_finite
from gpuexp.errors import TimerRefusedError
from gpuexp.hardware.cuda.kernels import Kernel
from gpuexp.hardware.cuda.private_torch import eagerly, storage_id
from gpuexp.timers.activity import BEGIN, END, split_into_brackets
from gpuexp.timers.cupti import recording

# Their operators touch the whole of each argument.
_KNOWN_NAMESPACES = ("aten", "prims", *DISTRIBUTED_NAMESPACES)
_MAX_NAME_LENGTH = 60
# Receives each call with its FLOPs, its bytes if known, and its dtype if it is a product.
OnCall = Callable[[Call, int, int | None, str | None], None]


@dataclass
class StepCounts:
    operations: Operations
    least_bytes: int = 0
    unfused_bytes: int = 0
    # Where inf or NaN was seen, as in "the step's result holds NaN".
    non_finite: str | None = None
    are_products_constant: bool = False
    # Where operators ran, apart from the CPU.
    devices: set[str] = field(default_factory=set)
    # The dtypes of its operators' results.
    dtypes: set[torch.dtype] = field(default_factory=set)
    # The dtypes of the non-torch arrays in its result, as NumPy names them.
    other_dtypes: set[str] = field(default_factory=set)
    # It launched kernels that belong to no operator.
    has_own_kernels: bool = False
    is_out_of_memory: bool = False
    # Under "flops" or "bytes": why that amount is not known.
    unknown: dict[str, str] = field(default_factory=dict)

    def give_up(self, reason: str) -> None:
        self.unknown = {"flops": reason, "bytes": reason} | self.unknown


def observe(
    run: Callable[[], object], device: torch.device, on_call: OnCall | None = None
) -> StepCounts:
    """A compiled step runs eagerly here, since its kernels could not be counted."""
    observer = _Observer(device, on_call)
    seen = observer.observation
    was_collecting = gc.isenabled()
    gc.disable()  # all garbage then stays in the youngest generation, which is quick to collect
    try:
        returned = observer.watch(run)
        gc.collect(0)  # frees the tensors that only the result's autograd graph kept alive
    except Exception as error:  # the timing succeeded, and must not be lost
        seen.give_up(_failure("the step", error))
        seen.is_out_of_memory = isinstance(error, torch.OutOfMemoryError)
        return seen
    finally:
        if was_collecting:
            gc.enable()
        if observer.refusal:
            seen.unknown = {"flops": observer.refusal, "bytes": observer.refusal}
        # If the step also did real work, its meta tensors only carried shapes.
        seen.devices -= {"cpu", "meta"} if observer.traffic.unfused_bytes else {"cpu"}
    results = observer.traffic.results(returned)
    seen.least_bytes = observer.traffic.least_bytes(results)
    seen.unfused_bytes = observer.traffic.unfused_bytes
    seen.non_finite = seen.non_finite or observer.values.where_not_finite(results)
    seen.are_products_constant = observer.values.are_products_constant
    if names := seen.operations.without_formula:
        seen.unknown.setdefault("flops", f"There is no formula for {', '.join(sorted(names))}.")
    if names := set(observer.own_kernels.names):
        seen.has_own_kernels = True
        kernel = min(names)[:_MAX_NAME_LENGTH]
        seen.give_up(f"No torch operator launches the kernel '{kernel}', so its work is unknown.")
    return seen


def _failure(what: str, error: Exception) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"Counting {what} failed ({type(error).__name__}: {first_line})."


class _Observer(CountingMode):
    def __init__(self, device: torch.device, on_call: OnCall | None) -> None:
        super().__init__(device)
        self._device, self._on_call = device, on_call
        self.observation = StepCounts(self.operations)
        self.traffic, self.values, self.own_kernels = MinBytes(), Values(), _OwnKernels(device)

    def watch(self, run: Callable[[], object]) -> set[int]:
        """Returns the ids of the storages in the step's result."""
        with eagerly(), self.own_kernels.watching(), self.counting():
            result = run()
        self.observation.non_finite = what_is_not_finite(result)
        arrays = filter(is_other_array, values_in(result))
        self.observation.other_dtypes = {str(getattr(array, "dtype", None)) for array in arrays}
        plain = (t for t in tensors_in(result) if t.layout == torch.strided and not t.is_nested)
        return set(map(storage_id, plain))

    def run_operator(self, func: Any, args: Any, kwargs: Any) -> Any:
        if func.is_view and func.namespace == "aten":  # half of all calls, and they do no work
            result = func(*args, **kwargs)
            if self._on_call:
                self._on_call(Call.of(func, args, kwargs, result, False), 0, 0, None)
            return result
        with self.own_kernels.within_operator():
            result = func(*args, **kwargs)
            call = Call.of(func, args, kwargs, result, is_recomputing())
            self.observation.devices.update(str(tensor.device) for tensor in tensors_in(result))
            self.observation.dtypes.update(tensor.dtype for tensor in tensors_in(result))
            flops, dtype, moved_bytes = 0, None, None
            with self._noting_failure("flops", call):
                flops, dtype = self.operations.add(call, func)
                if flops and not call.is_recomputation:
                    self.values.add_product(call, flops)
            with self._noting_failure("bytes", call):
                moved_bytes = self._add_accesses(call)
            if self._on_call:
                self._on_call(call, flops, moved_bytes, dtype)
        return result

    def _add_accesses(self, call: Call) -> int:
        """Returns the bytes that the call moves."""
        accesses = list(accesses_of(call, self._device))
        self.traffic.add(allocated_by(call, self._device), accesses, call.is_recomputation)
        self.values.add_written(accesses)
        if accesses and call.namespace not in _KNOWN_NAMESPACES and call.label not in FORMULAS:
            raise UncountableError(f"Which bytes {call.label} touches is not known.")
        return sum(access.region.size_bytes for access in accesses)

    @contextmanager
    def _noting_failure(self, amount: str, call: Call) -> Iterator[None]:
        """An error in a formula makes that amount unknown, but does not stop the step."""
        try:
            yield
        except UncountableError as error:
            self.observation.unknown.setdefault(amount, str(error))
        except Exception as error:
            self.observation.unknown.setdefault(amount, _failure(call.label, error))


class _OwnKernels:
    """Finds GPU kernels that no torch operator launched: Triton's, an extension's, or a graph's.

    It launches marker kernels around each gap between operators, to see what runs there.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._markers: tuple[Kernel, Kernel] | None = None
        self._gaps = 1
        # It stays empty on a CPU, or if CUPTI is not available.
        self.names: list[str] = []

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._device.type == "cuda":
                with suppress(TimerRefusedError):
                    activities = stack.enter_context(recording(self._device))
                    self._markers = Kernel(BEGIN, self._device), Kernel(END, self._device)
                    self._markers[0]()
                    stack.callback(self._markers[1])
            yield
        if self._markers:
            with suppress(TimerRefusedError):  # its buffers overflowed
                gaps = split_into_brackets(activities, self._gaps)
                names = dict.fromkeys(activity.name for gap in gaps for activity in gap.work)
                self.names = [name for name in names if not name.startswith(("Memcpy", "Memset"))]

    @contextmanager
    def within_operator(self) -> Iterator[None]:
        if self._markers is None:
            yield
            return
        begin_gap, end_gap = self._markers
        end_gap()
        try:
            yield
        finally:
            self._gaps += 1
            begin_gap()
