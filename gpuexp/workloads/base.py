"""The workload protocol. A workload declares its work; the harness owns the loop."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from gpuexp.results.metrics.own import require_count
from gpuexp.results.sizes import own_size_names
from gpuexp.results.stored import Option, Settings

if TYPE_CHECKING:
    import torch

    from gpuexp.results.metrics.own import Value
    from gpuexp.results.record import Record
    from gpuexp.results.tables import Table

GPU_SIZE, CPU_SIZE = 8192, 512


@dataclass(frozen=True)
class Shape:
    m: int
    n: int
    k: int
    batch: int = 1
    size: int | None = None
    bytes: int | None = None
    # Sizes of the user's own, by name. They read as attributes too: `shape.seq_len`.
    own: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __getitem__(self, name: str) -> Any:
        return self.own[name] if name in self.own else vars(self)[name]

    def __getattr__(self, name: str) -> Any:
        own = vars(self).get("own", {})  # which is unset while a copy is being made
        if name not in own:
            raise AttributeError(f"The shape has no size '{name}'. Set one with +shape.{name}=N.")
        return own[name]


def shape_for(
    requested: Option, on_gpu: bool, gpu_size: int = GPU_SIZE, cpu_size: int = CPU_SIZE
) -> Shape:
    m, n, k = (requested.get(name) or (gpu_size if on_gpu else cpu_size) for name in "mnk")
    own = {name: requested[name] for name in own_size_names(requested)}
    size = m if m == n == k else None
    return Shape(m, n, k, requested.get("batch") or 1, size, requested.get("bytes"), own)


@dataclass(frozen=True)
class Arithmetic:
    """What a step was seen to compute. `unavailable` gives the reason for a missing metric."""

    dtype: str | None = None
    flops: float | None = None
    unavailable: dict[str, str] = field(default_factory=dict)
    # Matrix products, convolutions or attention: the work that tensor cores can take.
    has_products: bool = True
    # The least that the step must read and write.
    bytes: float | None = None
    # Where inf or NaN was seen, as in "the step's result holds NaN".
    non_finite: str | None = None
    # What its operators would move if none of them were fused, and no cache helped.
    unfused_bytes: float | None = None
    # Most of its products gave the same value in every element, as they do on zeros.
    are_products_constant: bool = False
    # Where its operators ran, apart from the CPU.
    devices: frozenset[str] = frozenset()
    # What attention would add to `flops` if it computed the pairs that it masks.
    masked_flops: float = 0
    # The floating-point dtypes in which its products ran, and which its operators wrote.
    float_dtypes: frozenset[str] = frozenset()
    # It computes with another library than torch, such as CuPy or JAX.
    is_outside_torch: bool = False
    # Set if its products run in several dtypes by design, so that its peak is a blend of theirs.
    flops_by_dtype: dict[str, float] | None = None


@dataclass(frozen=True)
class Route:
    """The way that a step's bytes take, if that is not within the device's own memory."""

    # "host_link", "peer", "ranks", or "host_to_host" where a CPU stands in for the GPU.
    kind: str
    both_ways_at_once: bool = False
    pinned: bool = False
    # The step's call itself waits for the GPU.
    blocking: bool = False


@dataclass(frozen=True)
class Step:
    """One unit of work.

    `prepare` runs untimed before each call. After the timing, `check` returns the relative error
    of the last call's result or raises WrongResultError; then `observe` may call the step again.
    An error above `tolerance` fails the point. By default that is one which no rounding explains.
    `resolved` holds the final value of each config key that the workload chose, by dotted name.
    The record says on which NUMA nodes the `buffers` in host memory lie.

    `metrics` adds numbers of your own. Each key is a Metric, or a plain name. Each value is a
    number, or a function that is given the record's metrics when all is measured. `tables` adds
    rows by a table's name, or a function that returns them.

    `items` (sequences or images) and `tokens` say how many one call handles. Results then lead
    with that rate.
    """

    run: Callable[[], object]
    flops: float | None = None
    bytes: float | None = None
    prepare: Callable[[], object] | None = None
    check: Callable[[], float] | None = None
    observe: Callable[[], Arithmetic] | None = None
    resolved: Settings = field(default_factory=dict)
    buffers: Sequence[torch.Tensor] = ()
    route: Route | None = None
    metrics: Mapping[Any, Value] = field(default_factory=dict)
    tables: Mapping[str, Table] = field(default_factory=dict)
    tolerance: float | None = None
    items: float | None = None
    tokens: float | None = None
    # Of the sizes in `resolved`, those that have no effect on the step.
    unused_sizes: Collection[str] = ()
    # If `run` replays a CUDA graph: the same work, operator by operator, for `explain`.
    uncaptured: Callable[[], object] | None = None
    # Adds to the record, once that has its time and its rates.
    report: Callable[[Record], None] | None = None
    # Each reads the finished record, and returns a message or None. Its name is the finding's code.
    findings: Sequence[Callable[[Record], str | None]] = ()
    # Runs last, after an error too. A killed process skips it.
    tear_down: Callable[[], object] | None = None

    def __post_init__(self) -> None:
        require_count("items", self.items)
        require_count("tokens", self.tokens)

    def __call__(self) -> object:
        return self.run()


class Inputs(Protocol):
    def fill(self, tensor: torch.Tensor) -> None:
        """Overwrites a contiguous tensor of any dtype with input values."""


class Group(Protocol):
    """The ranks of a point. torch.distributed's default process group joins them."""

    rank: int
    size: int
    # On this rank's GPU, or on its host if it has none.
    ranks_on_device: int
    shares_a_device: bool

    def agree(self, value: float) -> float:
        """Waits for every rank, and returns the largest of their values."""

    def line_up(self) -> None:
        """Returns on every rank at the same time, as nearly as can be, with the devices idle."""


@dataclass(frozen=True)
class Context:
    """What a workload builds its step from. torch's generators are seeded already."""

    device: torch.device
    dtype: torch.dtype
    dtype_name: str
    inputs: Inputs
    requested_shape: Option
    group: Group | None = None
    seed: int = 0

    def shape(self, gpu_size: int = GPU_SIZE, cpu_size: int = CPU_SIZE) -> Shape:
        """The requested shape, with a default that suits the device for each size left out."""
        return shape_for(self.requested_shape, self.on_gpu, gpu_size, cpu_size)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def size(self, name: str, on_gpu: int, on_cpu: int | None = None) -> int:
        """The requested shape.NAME, or else its default."""
        default = on_gpu if self.on_gpu or on_cpu is None else on_cpu
        return int(self.requested_shape.get(name) or default)

    def input(self, *sizes: int, dtype: torch.dtype | None = None) -> torch.Tensor:
        """A new tensor on the device, filled as `inputs` says."""
        import torch  # not at the top, since the planner reads this module too

        tensor = torch.empty(sizes, dtype=dtype or self.dtype, device=self.device)
        self.inputs.fill(tensor)
        return tensor


def resolved_shape(shape: Shape) -> Settings:
    return {f"shape.{name}": shape[name] for name in ("m", "n", "k", "batch")}


class Workload(Protocol):
    def build(self, context: Context) -> Step:
        """Allocates what the step needs, without calling it."""
