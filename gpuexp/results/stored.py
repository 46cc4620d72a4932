"""The form of the dicts in result.json and plan.json.

They are TypedDicts, so that they read the same in Python as in their files. A key that is not
required is absent where it does not apply.
"""

from typing import Any, NotRequired, TypedDict, cast

from gpuexp.hardware.gpu import DeviceInfo

FORMAT = 3
DEFAULT_EXPERIMENT = "gpuexp"
# One group's part of a config: the chosen option's `name` and its keys, which a plugin may add to.
Option = dict[str, Any]
# Values by dotted key, as they are typed in overrides: {"dtype": "bf16", "shape.m": 64}.
Settings = dict[str, Any]
Cell = str | float | bool | None
# The rows of a table, each by column name.
Rows = list[dict[str, Cell]]


class SweepWideKeys(TypedDict):
    """The keys that hold for a whole sweep. Each config repeats them, to be complete by itself."""

    output_dir: str
    sweep_name: str | None
    # A count, or "auto".
    repeats: int | str
    tracking: Option
    report: bool
    share_process: bool
    skip_after_oom: bool
    points_per_job: int | None


class Config(SweepWideKeys):
    """All the settings of a point. A user may add labels of their own beside these keys."""

    workload: Option
    shape: Option
    dtype: Option
    precision: Option
    inputs: Option
    policy: Option
    timer: Option
    monitor: Option
    placement: Option
    disturbance: Option
    peaks: Option
    seed: int
    timeout_s: float
    rest_s: float | None
    explain: str | None


def disturbance_of(config: Config) -> Option | None:
    """The disturbance's option, or None for disturbance=none."""
    return config["disturbance"] if config["disturbance"].keys() - {"name"} else None


def components_of(config: Config) -> dict[str, Option]:
    """Every option that names a class to build, by its dotted key."""
    options = {g: as_parts(config)[g] for g in ("workload", "inputs", "policy", "timer")}
    options |= {f"monitor.{k}": v for k, v in config["monitor"].items() if isinstance(v, dict)}
    return options | ({"disturbance": config["disturbance"]} if disturbance_of(config) else {})


def as_parts(config: Config) -> dict[str, Any]:
    """The same dict without its type, for code that looks up a key by a variable."""
    return cast(dict[str, Any], config)


class Finding(TypedDict):
    code: str
    message: str
    # Only if the finding itself makes the record invalid: why, and the metrics that stay valid.
    invalid: NotRequired[str]
    valid_metrics: NotRequired[list[str]]


class Display(TypedDict, total=False):
    """How to show a record, where the usual choice of metrics does not suit it."""

    # The metric by which answers rank it.
    lead: str
    # The metrics with which its table begins.
    columns: list[str]
    # Metrics that get no column, and whose absence gets no note.
    omitted: list[str]


class HostInfo(TypedDict):
    name: str
    platform: str
    cpu: str
    cpu_count: int | None


class GitState(TypedDict, total=False):
    commit: str
    dirty: bool


class Environment(TypedDict, total=False):
    """Where and when a point ran."""

    started: str
    ended: str
    host: HostInfo
    device: DeviceInfo
    versions: dict[str, str | None]
    git: GitState
    variables: dict[str, str]
    # The start of the SHA-256 of each module of the user's that the point imported, by name.
    code: dict[str, str]


class StoredPhase(TypedDict):
    name: str
    start_s: float
    end_s: float
    steps: int


class ProcessInfo(TypedDict, total=False):
    shared: bool
    # How many points this process had run already.
    points_before: int
    gpus_in_use: int
    slurm_job: str


class AskedPlacement(TypedDict, total=False):
    cpus: str | None
    memory_node: int | None


class AchievedPlacement(TypedDict, total=False):
    asked: AskedPlacement
    cpus: str
    threads: int
    cpu_nodes: list[int]
    l3_domains: list[int]
    node_nearest_gpu: int | None
    # The share of the step's host buffers on each NUMA node.
    buffer_nodes: dict[str, float]
    why_no_buffer_nodes: str


class RankInfo(TypedDict):
    rank: int
    host: str
    device: str
    uuid: str | None
    time_s: float
    # With nothing sent.
    compute_time_s: NotRequired[float]
    peak_memory_bytes: NotRequired[int]
    power_w: NotRequired[float]
    sm_clock_mhz: NotRequired[float]
    placement: AchievedPlacement
    transports: list[str]
    lined_up_share: float | None


class CollectiveInfo(TypedDict, total=False):
    backend: str
    transports: list[str]
    gpus: int
    ranks: list[RankInfo]


class KernelInfo(TypedDict):
    # "float64", "float32" or "the reference".
    judged_against: str
    why_not_float64: str | None
    is_in_eval_mode: bool
    are_inputs_fixed: bool
    # Those of torch's global settings that the candidate changed.
    changed_settings: list[str]
    # The reference's kernels or operators, if they did all of the candidate's work.
    borrowed: list[str]
    reference_kernels: int | None
    reference_unfused_bytes: float
    # Why the candidate's time is its whole call's, although the timer gives the GPU's.
    host_work: str | None
    # The reference gave the same results in every trial.
    is_constant: bool
    # The results that are zero but for rounding.
    true_zeros: list[str]


ModelInfo = TypedDict(
    "ModelInfo",
    {
        "class": str,
        # Of a model of transformers: "folder", "gpuexp" or "hub", the hub's commit, the config as
        # JSON, and the attention that the library chose.
        "config_from": str,
        "revision": str,
        "config": str,
        "attention": str,
        "loss": str,
        # What a vision-language model's images take of a sequence, or why it ran on text alone.
        "image_tokens": int,
        "why_text_only": str,
        # Its state-space layers ran as plain torch operators.
        "lacks_scan_kernels": bool,
        "graph_break_reasons": list[str],
        "graphs_from_cache": int,
    },
    total=False,
)


class ProgramInfo(TypedDict):
    # "optimizer", "forward", "pattern" or "run".
    step: str
    # How its steps and their work were found.
    description: str
    # The UUIDs of the cards that it used.
    gpus: list[str]


class Loss(TypedDict):
    """What a known fault costs one step."""

    # The code of its finding.
    code: str
    # The estimated saving from fixing it, and the time that the affected calls take now.
    time_s: float
    spent_s: float
    count: int
    # The operators or the places concerned.
    names: list[str]
    size: NotRequired[int]
    # In a whole trace: the time of which it is a share, if that includes the idle time.
    of_s: NotRequired[float]


class ExplainInfo(TypedDict, total=False):
    # The path of the profiler's trace, from the point's folder.
    trace: str
    steps: int
    # One step under the profiler, gaps included.
    traced_step_s: float
    # The factor on the traced times. It is 1 on a GPU.
    scale: float
    losses: list[Loss]
    # Under Nsight Compute: the kernels that were measured, of those that a step launches.
    counted_kernels: int
    kernels: int


class Method(TypedDict, total=False):
    """How the numbers were taken. A monitor may add an entry of its own."""

    process: ProcessInfo
    placement: AchievedPlacement
    timer: str
    timer_reason: str
    streams_unchecked: bool
    stop_reason: str
    precision: dict[str, bool]
    # The dtype and the flags are the program's own, whatever the config says.
    chooses_precision: bool
    dtype_ran: str | None
    # "declared" or "counted".
    flops_source: str | None
    bytes_source: str | None
    # Where inf or NaN was seen.
    non_finite: str
    are_products_constant: bool
    # The step computes with another library, such as CuPy or JAX.
    is_outside_torch: bool
    # The accelerators that a point on the CPU waited for after its calls.
    waited_for: list[str]
    # The bytes that the operators would move without fusion. Counted bytes are the minimum.
    unfused_bytes: float
    # The relative error above which the point would have failed, if gpuexp judged it.
    tolerance: float
    is_tolerance_default: bool
    # For each module that was edited during the sweep, the hash that earlier points had.
    code_before: dict[str, str]
    has_products: bool
    # A suite's problem fixes them, so the default of `dtype` asks for nothing.
    has_own_dtypes: bool
    # The sizes that the step used.
    shape_keys: list[str]
    # It has the largest sizes among the points of its sweep that are otherwise equal.
    is_largest: bool
    # Overrides that findings should not suggest, because the sweep already has them.
    also_swept: list[str]
    phases: list[StoredPhase]
    monitors: list[str]
    collective: CollectiveInfo
    kernel: KernelInfo
    # Set if the step's products run in several dtypes, whose peaks are then blended.
    flops_by_dtype: dict[str, float]
    # Why the point failed, in fields: `kind`, and as far as they are known `source` and others.
    fault: dict[str, Any]
    # The tools of compute-sanitizer that found no error.
    sanitizer: list[str]
    model: ModelInfo
    program: ProgramInfo
    explain: ExplainInfo
    # Sizes outside `shape` that an override could change, by key.
    adjustable_sizes: dict[str, int]
    # Each of these holds the fields of a dataclass: Route, Inspection, Peak and Spikes.
    route: dict[str, Any]
    gpu_step: dict[str, Any]
    peak: dict[str, Any]
    spikes: dict[str, Any]
    # From the built-in monitors of these names.
    energy: dict[str, Any]
    polled_power: dict[str, Any]
    # The fields of each Metric that the step or a plugin declared, by its name.
    metrics: dict[str, dict[str, Any]]
    tables: dict[str, Rows]
    # Only from gpuexp.measure, which writes no samples.csv.
    samples_s: list[float]


class SweepSettings(SweepWideKeys):
    # The value of placement.devices.
    devices: Any


_TOP_LEVEL = list(SweepWideKeys.__annotations__)
# The config keys that hold for a whole sweep, and not for one point.
SWEEP_WIDE = (*_TOP_LEVEL, "placement.devices")


def is_sweep_wide(key: str) -> bool:
    return key in SWEEP_WIDE or key.partition(".")[0] in (*SWEEP_WIDE, "tune")


def sweep_settings(config: Config) -> SweepSettings:
    settings = {name: as_parts(config)[name] for name in _TOP_LEVEL}
    return cast(SweepSettings, settings | {"devices": config["placement"].get("devices")})


class StoredPoint(TypedDict):
    index: int
    label: str
    folder: str
    swept: Settings
    config: Config
    repeat: int
    arm: str | None
    is_largest: bool
    also_swept: list[str]


class StoredPlan(TypedDict):
    format: int
    id: str
    created: str
    overrides: list[str]
    swept_keys: list[str]
    import_folders: list[str]
    settings: SweepSettings
    points: list[StoredPoint]
    # The fields of a Study.
    study: dict[str, Any] | None
    config_dirs: list[str]
    rerun_of: str | None
    launcher: Option | None
    # The fields of a Tuning. `points` then holds those that were tried so far.
    tuning: dict[str, Any] | None
    # The relative difference that repeats=auto must be able to resolve.
    threshold: float
