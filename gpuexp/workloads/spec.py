"""How a workload describes itself to the planner and the reports, which must not import torch."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, field
from inspect import isfunction
from types import ModuleType
from typing import Any, ClassVar, dataclass_transform

from gpuexp.referee.loading.nvcc import CudaFile
from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import ComponentSchema
from gpuexp.workloads.base import Context

# Reads a record, and returns a finding's message or None. Its name is the finding's code.
Rule = Callable[[Record], str | None]


def rules_in(*modules: ModuleType) -> list[Rule]:
    """Their public functions that return `str | None`, in the order of definition."""
    return [
        rule
        for module in modules
        for name, rule in vars(module).items()
        if isfunction(rule) and rule.__module__ == module.__name__ and not name.startswith("_")
        if rule.__annotations__["return"] == str | None
    ]


@dataclass(frozen=True)
class Size:
    """A whole number under `shape`, beside m, n, k, batch and bytes."""

    meaning: str = ""
    # None leaves it to the workload.
    default: int | None = None


@dataclass(frozen=True)
class Ranks:
    """The several processes that one point runs as."""

    # None is torchrun's number, or else one for each GPU and two at least.
    count: int | None = None
    share_gpu: bool = False
    # "back_to_back", or "single" if the ranks line up before each call.
    mode: str | None = None
    # The collective by whose formula nccl-tests would count the bandwidth.
    op: str | None = None
    # Environment variables for NCCL or Gloo.
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Cost:
    """For a dry run: roughly a step's time or its operations, and the least memory it holds."""

    time_s: float | None = None
    flops: float | None = None
    memory_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    """A built-in computes it from its keys. A plugin writes the same fields under `_spec_`."""

    # Its own keys under `shape`. None means that they are not stated, so that any may be in use.
    sizes: dict[str, Size | None] | None = field(default_factory=dict)
    # Any shape.NAME is accepted without a +.
    takes_any_size: bool = False
    # The names of the metrics that its step adds, which a study may then refer to.
    metrics: list[str] = field(default_factory=list)
    # The key that says which variant ran. Its value stands above the table.
    variant_key: str | None = None
    # Keys that do not change what is measured. `compare` matches points whatever their values.
    incidental_keys: list[str] = field(default_factory=list)
    # By key, the user's module.function that it names. Planning checks that it exists.
    functions: dict[str, str] = field(default_factory=dict)
    # Modules that the fork server imports once for all points. They must be installed.
    preload: list[str] = field(default_factory=list)
    # By key, what stands above the table: a phrase, and the value for its {}.
    conditions: dict[str, tuple[str, str]] = field(default_factory=dict)
    # By a finding's code: advice that suits this workload better than the usual.
    remedies: dict[str, str] = field(default_factory=dict)
    # The policy that it takes unless the user chooses one.
    default_policy: str | None = None
    # The values of `inputs` reach its arithmetic.
    uses_inputs: bool = True
    # Under share_process: it leaves state behind; or it leaves none, even for another dtype.
    needs_own_process: bool = False
    is_stateless: bool = False
    # Unless placement.device names one, it chooses its GPUs itself, so all are locked for it.
    may_use_all_gpus: bool = False
    ranks: Ranks | None = None
    # The class that runs and samples its step. None runs it alone, or on its `ranks`.
    driver: str | None = None
    # Takes the place of the class's `cost`.
    cost: Cost | None = None


@dataclass_transform(kw_only_default=True)
@dataclass
class BuiltInWorkload(ComponentSchema):
    """Its fields are the workload's keys, with their help. One without a default is null."""

    # The step.py of its folder, which may import torch. Its `build(keys, context)` makes the step.
    step_module: ClassVar[str] = ""
    findings: ClassVar[Sequence[Rule]] = ()

    def __init_subclass__(cls) -> None:
        for one in vars(cls).values():
            if isinstance(one, Field) and one.default is one.default_factory is MISSING:
                one.default = None
        if cls.__module__.startswith("gpuexp."):  # a plugin's class stays as it is written
            dataclass(cls, kw_only=True)
            if "build" not in vars(cls):
                cls.step_module = f"{cls.__module__}.step"

    def build(self, context: Context) -> Any:
        return importlib.import_module(self.step_module).build(self, context)

    def spec(self) -> WorkloadSpec:
        return WorkloadSpec(sizes=None)

    def cases(self, folders: Sequence[str]) -> list[Option]:
        """The keys that each point changes, if one value stands for several, as a folder does.

        `folders` are where the user's files are looked for.
        """
        return [{}]

    def complete(self, folders: Sequence[str], typed: Option | None, back_to_back: bool) -> Option:
        """Returns the keys that follow from others. Raises ConfigError for what cannot run.

        `typed` is the option before it was split into cases, and None for a stored config.
        `back_to_back` says whether the policy queues calls without waiting for each.
        """
        return {}

    def keeps_cudnn_tf32(self, folders: Sequence[str]) -> bool:
        """Whether convolutions keep torch's default of TF32, whatever the dtype."""
        return False

    def cuda_file(self, folders: Sequence[str]) -> CudaFile | None:
        """The file that its point builds with nvcc. The runner builds it ahead."""
        return None

    def cost(self, shape: Option, on_gpu: bool, element_bytes: int) -> Cost:
        return Cost()

    def peer_gpu(self, own: int, count: int) -> int | None:
        """A second GPU that it uses, given the number of its own and how many there are."""
        return None
