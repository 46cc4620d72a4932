"""Calls a step once, and shows each of its operators to the counters."""

import gc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch

from gpuexp.counting.accesses import accesses_of, allocated_by
from gpuexp.counting.attention_calls import SDPA
from gpuexp.counting.call import Call, UncountableError, tensors_in, values_in
from gpuexp.counting.operations import FORMULAS, Operations
from gpuexp.counting.own_kernels import OwnKernels
from gpuexp.counting.recomputation import is_recomputing
from gpuexp.counting.traffic import Traffic
from gpuexp.counting.values import Values, is_other_array, what_is_not_finite
from gpuexp.hardware.cuda.private_torch import DispatchMode, is_compiler_loaded, storage_id

_PLAIN_TYPES = (torch.Tensor, torch.nn.Parameter)
_MAX_NAME_LENGTH = 60
# Is given each call with its operations, its bytes if they are known, and the dtype of a product.
OnCall = Callable[[Call, int, int | None, str | None], None]


@dataclass
class Observation:
    operations: Operations
    least_bytes: int = 0
    unfused_bytes: int = 0
    # Where inf or NaN was seen, as in "the step's result holds NaN".
    non_finite: str | None = None
    are_products_constant: bool = False
    # Where operators ran, apart from the CPU.
    devices: set[str] = field(default_factory=set)
    # Of the results of its operators.
    dtypes: set[torch.dtype] = field(default_factory=set)
    # Of the arrays in its result that are not torch's, as NumPy names them.
    other_dtypes: set[str] = field(default_factory=set)
    # It launched kernels that belong to no operator.
    has_own_kernels: bool = False
    # Under "flops" or "bytes": why that amount is not known.
    unknown: dict[str, str] = field(default_factory=dict)


def observe(
    run: Callable[[], object], device: torch.device, on_call: OnCall | None = None
) -> Observation:
    """A compiled step runs eagerly here, since its kernels could not be counted."""
    observer = _Observer(device, on_call)
    seen = observer.observation
    try:
        with _collector_paused():
            returned = observer.watch(run)
            # Dropping the result frees what only its autograd graph kept.
            gc.collect(0)
    except Exception as error:  # the step ran well while it was timed
        problem = f"Counting the step failed ({type(error).__name__}: {_first_line(error)})."
        seen.unknown = {"flops": problem, "bytes": problem} | seen.unknown
        return seen
    finally:
        # Beside real work, a tensor without data only carries a shape.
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
        problem = f"No torch operator launches the step's kernel '{kernel}', so its work is unseen."
        seen.unknown = {"flops": problem, "bytes": problem} | seen.unknown
    return seen


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


@contextmanager
def _collector_paused() -> Iterator[None]:
    """All garbage then stays in the youngest generation, which is quick to collect."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Observer(DispatchMode):
    supports_higher_order_operators = True

    def __init__(self, device: torch.device, on_call: OnCall | None) -> None:
        super().__init__()
        self._device, self._on_call = device, on_call
        self._operations = Operations(device)
        self.observation = Observation(self._operations)
        self.traffic, self.values, self.own_kernels = Traffic(), Values(), OwnKernels(device)

    def watch(self, run: Callable[[], object]) -> set[int]:
        """Returns the ids of the storages in the step's result."""
        with ExitStack() as stack:
            if is_compiler_loaded():
                stack.enter_context(torch.compiler.set_stance("force_eager"))
            stack.enter_context(torch.autograd.set_multithreading_enabled(False))
            stack.enter_context(self._operations.attention_calls.watching())
            stack.enter_context(self.own_kernels.watching())
            with self:
                result = run()
        self.observation.non_finite = what_is_not_finite(result)
        self.observation.other_dtypes = {
            str(getattr(value, "dtype", None))
            for value in values_in(result)
            if is_other_array(value)
        }
        plain = (t for t in tensors_in(result) if t.layout == torch.strided and not t.is_nested)
        return set(map(storage_id, plain))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if not hasattr(func, "overloadpacket"):  # flex_attention would hold every score in memory
            problem = f"The work in {func.name()} is not known."
            self.observation.unknown = {"flops": problem, "bytes": problem}
            raise UncountableError(problem)
        if any(kind not in _PLAIN_TYPES for kind in types):
            return NotImplemented  # the subclass then calls the operators that really run
        if func.namespace == "aten" and func.overloadpacket.__name__ not in FORMULAS:
            take_apart = self._operations.attention_calls.run if func is SDPA else func.decompose
            with self:  # under inference_mode, linear and matmul arrive whole
                if (result := take_apart(*args, **kwargs)) is not NotImplemented:
                    return result
        with self.own_kernels.within_operator():
            result = func(*args, **kwargs)
            call = Call.of(func, args, kwargs, result, is_recomputing())
            self.observation.devices.update(str(tensor.device) for tensor in tensors_in(result))
            self.observation.dtypes.update(tensor.dtype for tensor in tensors_in(result))
            flops, dtype, moved_bytes = 0, None, None
            with self._counting("flops", call):
                flops, dtype = self._operations.add(call, func)
                if flops and not call.is_recomputation:
                    self.values.add_product(call, flops)
            with self._counting("bytes", call):
                moved_bytes = self._add_accesses(call)
            if self._on_call:
                self._on_call(call, flops, moved_bytes, dtype)
        return result

    def _add_accesses(self, call: Call) -> int:
        """Returns the bytes that the call moves."""
        accesses = list(accesses_of(call, self._device))
        self.traffic.add_allocated(allocated_by(call, self._device))
        self.traffic.add(accesses, call.is_recomputation)
        self.values.add_written(accesses)
        if accesses and call.namespace not in ("aten", "prims"):
            raise UncountableError(f"Which bytes {call.label} touches is not known.")
        return sum(access.region.size_bytes for access in accesses)

    @contextmanager
    def _counting(self, amount: str, call: Call) -> Iterator[None]:
        """An operand that a formula cannot read costs that amount, and lets the step go on."""
        try:
            yield
        except UncountableError as error:
            self.observation.unknown.setdefault(amount, str(error))
        except Exception as error:
            problem = (
                f"Counting {call.label} failed ({type(error).__name__}: {_first_line(error)})."
            )
            self.observation.unknown.setdefault(amount, problem)
