"""The private parts of torch that gpuexp relies on. Look here first after an upgrade of torch.

Those that need torch.distributed are in private_distributed.py. traces/injected/ has its own, since
it runs in programs that may lack gpuexp.
"""

import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import torch
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

# Aliases and not wrappers, because a wrapper would add a Python call to every timed step.
int8_mm = torch._int_mm
scaled_mm = torch._scaled_mm
copy_each = torch._foreach_copy_
map_leaves = _pytree.tree_map
is_profiler_running = torch.autograd._profiler_enabled
running_backward_id = torch._C._current_graph_task_id
# Returns None outside a backward pass.
running_autograd_node: Callable[[], Any] = torch._C._current_autograd_node
# Bound at import, before a user's code can replace it. A build without CUDA lacks it.
synchronize_current_gpu = getattr(torch._C, "_cuda_synchronize", torch.cuda.synchronize)
# The namespaces of the native functions that torch's public ones call.
CORE_NAMESPACES = (torch._C, torch._C._nn, torch._C._linalg)  # type: ignore[attr-defined]


class DispatchMode(TorchDispatchMode):
    """While it is entered, every operator goes through a subclass's `__torch_dispatch__`."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        # Otherwise torch wraps `__torch_dispatch__` in a function that imports the compiler.
        return False


def eagerly() -> AbstractContextManager[object]:
    """Without this, torch.compile permanently skips a function that ran under a dispatch mode."""
    is_compiler_loaded = "torch._dynamo" in sys.modules
    return torch.compiler.set_stance("force_eager") if is_compiler_loaded else nullcontext()


def has_cupti() -> bool:
    return torch.autograd.ProfilerActivity.CUDA in torch.autograd._supported_activities()


@cache
def operator_parameters(operator: Any) -> tuple[dict[str, Any], frozenset[str]]:
    """Each parameter's default, in order, and the names of those that the operator writes to."""
    parameters = operator._schema.arguments
    written = (p.name for p in parameters if p.alias_info and p.alias_info.is_write)
    return {p.name: p.default_value for p in parameters}, frozenset(written)


@cache
def is_composite(operator: Any) -> bool:
    """Whether it only calls other operators. Some, such as silu_backward, have a kernel as well."""
    has_kernel = partial(torch._C._dispatch_has_kernel_for_dispatch_key, operator.name())
    return has_kernel("CompositeImplicitAutograd") and not has_kernel("CPU")


@contextmanager
def intercepted(operator: Any, replacement: Callable[..., Any]) -> Iterator[None]:
    """Calls of a composite operator go to `replacement`, before autograd records anything."""
    with torch.library._scoped_library(operator.namespace, "IMPL") as library:
        for key in ("AutogradCPU", "AutogradCUDA"):
            library.impl(operator, replacement, key)
        yield


def storage_id(tensor: torch.Tensor) -> int:
    """An id that all views of a tensor share. An address would not do, since it is soon reused."""
    return int(tensor.untyped_storage()._cdata)


def inner_tensors(tensor: Any) -> list[torch.Tensor]:
    """The plain tensors that hold a subclass's data, such as a quantized weight's or a shard's."""
    if not hasattr(tensor, "__tensor_flatten__"):
        return [tensor]
    parts = (getattr(tensor, name) for name in tensor.__tensor_flatten__()[0])
    return [one for part in parts if isinstance(part, torch.Tensor) for one in inner_tensors(part)]


def newest_node_number() -> int:
    """The number of autograd's newest node. Within an operator that needs one, it is that one's."""
    return int(torch.autograd._get_sequence_nr()) - 1


def running_node_number() -> int | None:
    """The number of the node whose backward pass is running."""
    return int(node._sequence_nr()) if (node := running_autograd_node()) else None


def mark_static_address(tensor: torch.Tensor) -> None:
    """Lets torch.compile's CUDA graphs write to the tensor in place."""
    torch._dynamo.mark_static_address(tensor)


def compiled_for(device: torch.device, function: Any, mode: str | None = None) -> Any:
    if device.type == "cpu":
        # Inductor's cache would hand loops written for one vector width to a CPU with another.
        torch.compiler.config.cache_key_tag += torch.backends.cpu.get_cpu_capability()
    return torch.compile(function, mode=mode)


def allow_recompilations(count: int) -> None:
    torch._dynamo.config.recompile_limit = max(count, torch._dynamo.config.recompile_limit)


def sparse_parts(tensor: torch.Tensor) -> list[torch.Tensor]:
    """A sparse tensor's stored values, and then its indices."""
    if tensor.layout == torch.sparse_coo:
        return [tensor._values(), tensor._indices()]
    if tensor.layout in (torch.sparse_csr, torch.sparse_bsr):
        return [tensor.values(), tensor.crow_indices(), tensor.col_indices()]
    return [tensor.values(), tensor.ccol_indices(), tensor.row_indices()]


def is_implicit_zero(tensor: torch.Tensor) -> bool:
    """Whether it is one of forward-mode autograd's zero tensors. Reading one crashes."""
    return tensor._is_zerotensor()


def version_of(tensor: torch.Tensor) -> int:
    """Counts the writes that torch's operators have made to a tensor and its views."""
    return int(tensor._version)


def flatten_tree(tree: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """The leaves of nested tuples, lists and dicts, and a function that nests them again."""
    leaves, structure = _pytree.tree_flatten(tree)
    return leaves, structure.unflatten


def map_tensors(function: Callable[[torch.Tensor], Any], tree: Any) -> Any:
    return _pytree.tree_map_only(torch.Tensor, function, tree)


def active_mode_count() -> int:
    return torch._C._len_torch_function_stack() + torch._C._len_torch_dispatch_stack()


def compiled_frame_count() -> int:
    """How many functions torch.compile has compiled in this process."""
    utilities = sys.modules.get("torch._dynamo.utils")
    return int(utilities.counters["frames"]["ok"]) if utilities else 0


@dataclass(frozen=True)
class CompilerCounts:
    """What torch.compile has done in this process."""

    graphs: int
    # How many of those graphs came from the cache on disk.
    cache_hits: int
    # The number of graph breaks, by the first line of their reason.
    breaks: dict[str, int]


def has_compiled() -> bool:
    return "torch._dynamo.utils" in sys.modules and compiler_counts().graphs > 0


def compiler_counts() -> CompilerCounts:
    counters = sys.modules["torch._dynamo.utils"].counters
    breaks = Counter[str]()
    for reason, count in counters["graph_break"].items():
        breaks[str(reason).strip().partition("\n")[0]] += count
    graphs, hits = counters["stats"]["unique_graphs"], counters["inductor"]["fxgraph_cache_hit"]
    return CompilerCounts(graphs, hits, dict(breaks.most_common()))


@contextmanager
def pretending_to_capture() -> Iterator[None]:
    """Makes torch report that a CUDA graph is being captured, to any library that asks."""
    ask_driver = torch.cuda.is_current_stream_capturing
    torch.cuda.is_current_stream_capturing = lambda: True
    try:
        yield
    finally:
        torch.cuda.is_current_stream_capturing = ask_driver
