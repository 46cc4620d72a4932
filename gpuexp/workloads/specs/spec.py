"""A workload's description of itself, for the processes that must not import torch.

The planner, the runner and the reports ask this, and never look at a workload's name or keys.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gpuexp.results.record import Record
from gpuexp.results.stored import Option
from gpuexp.support.keys import ComponentSchema
from gpuexp.workloads.base import CPU_SIZE, GPU_SIZE, Shape, shape_with_defaults

PAIRED_DRIVER = "gpuexp.measuring.drivers.paired.PairedDriver"
RANKS_DRIVER = "gpuexp.measuring.drivers.ranks.RanksDriver"
# Reads a record, and returns a finding's message or None. Its name is the finding's code.
Rule = Callable[[Record], str | None]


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
    """Roughly what one step takes, for a dry run: a time, or else its operations."""

    time_s: float | None = None
    flops: float | None = None


def _usual_shape(asked: Option, on_gpu: bool) -> Shape:
    return shape_with_defaults(asked, GPU_SIZE if on_gpu else CPU_SIZE)


@dataclass(frozen=True, kw_only=True)
class WorkloadSpec:
    """Each function but `shape` takes the point's `workload` option first."""

    # Of a built-in workload: its schema's name in conf/, its class, and its typed keys.
    name: str = ""
    target: str = ""
    keys: type = ComponentSchema
    # A plugin whose option has all of these keys extends this workload, and inherits its spec.
    marks: Sequence[str] = ()

    # Its own sizes. None means that they are not stated, so that any may be in use.
    sizes: Mapping[str, Size] | None = field(default_factory=dict)
    # The names of the metrics that its step adds, which a study may then refer to.
    metrics: Sequence[str] = ()
    # The rate that the atlas keeps of it, if its config alone says what was measured.
    atlas_metric: str | None = None
    # The key that says which variant ran. Tables show its value.
    variant_key: str | None = None
    # The key that names what is measured, for a report's title.
    subject_key: str | None = None
    # Points that differ in this key do different jobs, so an answer does not rank them together.
    job_key: str | None = None
    # Keys that do not change what is measured. `compare` matches points whatever their values.
    incidental_keys: Sequence[str] = ()
    # For a key, the keys that follow from it. `compare --ignore` leaves those out with it.
    derived_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # For a key, the value that leaves the choice to the workload, such as None or "auto".
    open_values: Mapping[str, Any] = field(default_factory=dict)
    # Keys that name a user's function. Planning checks that it exists.
    code_keys: Sequence[str] = ()
    # Keys that may name a user's file. Points with different ones share no process.
    file_keys: Sequence[str] = ()
    # Modules that the fork server imports once, and not each point.
    preload: Sequence[str] = ()
    # Its step leaves nothing that could change a later point, even one of another dtype.
    is_stateless: bool = False
    # It can compute in fp8, so that advice may name it.
    has_fp8: bool = False
    # The values of `inputs` reach its arithmetic.
    uses_input_values: bool = True
    # A missing operation count deserves a note under the table.
    expects_flops: bool = False
    # Its check raises by itself, under a tolerance that follows from its sizes and its dtype.
    judges_its_error: bool = False
    rules: Sequence[Rule] = ()
    # The class that runs and samples its step. None runs it alone, or on its `ranks`.
    driver: str | None = None
    # By group, the option that it takes unless the user chooses one.
    default_options: Mapping[str, str] = field(default_factory=dict)

    # Returns the option with the keys that follow from others, or raises ConfigError. The second
    # argument says whether the policy queues calls without waiting for each.
    complete: Callable[[Option, bool], Option] = lambda option, _: option
    # The keys that each of its points changes, where a key such as a folder stands for several.
    # The second argument lists the folders in which the user's files are looked for.
    cases: Callable[[Option, Sequence[str]], list[Option]] = lambda *_: [{}]
    # Raises ConfigError for a file that is missing, given those folders and the option as typed.
    check_files: Callable[[Option, Sequence[str], Option | None], None] = lambda *_: None
    # Further modules for the fork server, which only some of its points need.
    preload_for: Callable[[Option], Sequence[str]] = lambda _: ()
    # Modules of optional libraries, for the fork server too. Importing them may fail.
    libraries: Callable[[Option], Sequence[str]] = lambda _: ()
    # Raises ConfigError if one of those is missing. Only the points that will run are checked.
    check_installed: Callable[[Option], None] = lambda _: None
    # By key, a module.function that it names at this point, beyond its `code_keys`.
    user_modules: Callable[[Option], Mapping[str, str]] = lambda _: {}
    # By key, what a table says of how the numbers were taken: a phrase, and the value for its {}.
    conditions: Callable[[Option], Mapping[str, tuple[str, str]]] = lambda _: {}
    needs_own_process: Callable[[Option], bool] = lambda _: False
    ranks: Callable[[Option], Ranks | None] = lambda _: None
    # A second GPU that it uses, given the number of its own and how many there are.
    peer_gpu: Callable[[Option, int, int], int | None] = lambda *_: None
    # The sizes that it takes from the `shape` option, given whether there is a GPU.
    shape: Callable[[Option, bool], Shape] = _usual_shape
    cost: Callable[[Option, Shape], Cost | None] = lambda *_: None
    # The least that it holds on its device, given the point's sizes and the bytes of an element.
    memory_bytes: Callable[[Option, Shape, int], int | None] = lambda *_: None
    # By a finding's code: a remedy that suits this workload better than the usual one.
    remedies: Callable[[Option], Mapping[str, str]] = lambda _: {}

    def functions_named(self, option: Option) -> dict[str, str]:
        """Each module.function of the user's that the option names, by its key."""
        return {key: str(option.get(key)) for key in self.code_keys} | {**self.user_modules(option)}
