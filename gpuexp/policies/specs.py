"""Each policy's description of itself, for the planner and the reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.keys import (
    ComponentSchema,
    at_least,
    between,
    key,
    one_of,
    optional_key,
    positive,
)
from gpuexp.support.units import format_seconds, without_trailing_zeros

# A GPU's power controller overshoots for about a second; a CPU only needs its threads awake.
_GPU_SETTLE_S, _GPU_WINDOW_S = 1.2, 2.0
_CPU_SETTLE_S, _CPU_WINDOW_S = 0.2, 1.0
# Two samples that are 1% apart give an interval of ±12%, so a slow step's window is stretched.
_FEWEST_SAMPLES, WANTED_SAMPLES, _LONGEST_STRETCH_S = 2, 5, 10.0
# Their log takes 80 bytes a step.
MAX_PACED_STEPS = 10**8


@dataclass(frozen=True, kw_only=True)
class PolicySpec:
    """Each function takes the point's `policy` option first."""

    # Of a built-in policy: its schema's name in conf/, and its typed keys.
    name: str = ""
    keys: type = ComponentSchema
    # An option that has this key is this policy, or a plugin that extends it.
    mark: str = ""
    # Keys that the policy chooses itself if they are None.
    open_keys: Sequence[str] = ()
    # For a key, the keys that follow from it. `compare --ignore` leaves those out with it.
    derived_keys: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # It keeps the device fed for a window, which monitors then watch.
    is_continuous: bool = False
    needs_own_process: bool = False
    # Modules that the fork server imports, since an import must not fall between two samples.
    preload: Sequence[str] = ("scipy.special",)

    # It queues calls without waiting for each.
    queues_calls: Callable[[Option], bool] = lambda _: False
    # Raises ConfigError if its keys contradict each other, or the point's timeout_s.
    check: Callable[[Option, float], None] = lambda *_: None
    # Roughly how long it measures, given whether there is a GPU and how long a step takes.
    duration_s: Callable[[Option, bool, float], float] = lambda *_: 0.0
    # By key, what a table says of how the numbers were taken: a phrase, and the value for its {}.
    conditions: Callable[[Option], Mapping[str, tuple[str, str]]] = lambda _: {}
    # By a finding's code: what to try under this policy.
    remedies: Callable[[Option], Mapping[str, str]] = lambda _: {}


@dataclass
class PolicySchema(ComponentSchema):
    cache: str = key("hot, or cold to flush the cache before each call", one_of("hot", "cold"))


@dataclass
class SustainedSchema(PolicySchema):
    settle_s: float | None = key("Untimed load first; null is 1.2 (CPU: 0.2)", at_least(0))
    window_s: float | None = key("Timed load; null is 2 (CPU: 1)", positive)
    sample_s: float | None = key("Length of a sample; null is a 50th of the window", positive)
    duty_cycle: float = key("Share of each sample under load; the rest is idle", between(0.001, 1))


def default_durations_s(
    on_gpu: bool, settle_s: float | None, window_s: float | None
) -> tuple[float, float]:
    """The two durations, with the device's default for each that is None."""
    if settle_s is None:
        settle_s = _GPU_SETTLE_S if on_gpu else _CPU_SETTLE_S
    return settle_s, window_s or (_GPU_WINDOW_S if on_gpu else _CPU_WINDOW_S)


def least_window_samples(sample_s: float) -> int:
    """How many samples of this length a window holds, however short it was asked to be."""
    if sample_s * WANTED_SAMPLES <= _LONGEST_STRETCH_S:
        return WANTED_SAMPLES
    return max(_FEWEST_SAMPLES, int(_LONGEST_STRETCH_S / sample_s))


def _sustained_s(option: Option, on_gpu: bool, step_s: float) -> float:
    settle_s, window_s = default_durations_s(on_gpu, option.get("settle_s"), option["window_s"])
    return settle_s + max(window_s, (1 + least_window_samples(step_s)) * step_s)


def _sustained_conditions(option: Option) -> dict[str, tuple[str, str]]:
    duty_cycle = option.get("duty_cycle", 1)
    return {"duty_cycle": ("duty cycle {}", f"{duty_cycle:g}")} if duty_cycle < 1 else {}


@dataclass
class BurstSchema(PolicySchema):
    load_s: float = key("Load per burst, at least one call", positive)
    idle_s: float = key("Idle gap before each burst", at_least(0))
    min_bursts: int = key("Bursts before the interval is trusted", at_least(2))
    target_ci: float = key("Stop once the 95% interval is within this share", positive)
    time_limit_s: float = key("Stop in time for the point to take about this long", positive)


def _burst_s(option: Option, _: bool, step_s: float) -> float:
    one_burst_s = option.get("idle_s", 0) + max(option.get("load_s", 0), step_s)
    return float(option["min_bursts"] * one_burst_s)


def _burst_remedies(option: Option) -> dict[str, str]:
    is_brief = option["name"] == "search"
    return {"noisy": "policy=burst" if is_brief else "a longer policy.time_limit_s"}


@dataclass
class FixedSchema(PolicySchema):
    warmup: int = key("Untimed calls", at_least(0))
    warmup_s: float | None = optional_key(None, "Further untimed calls, for this long", positive)
    iterations: int = key("Timed calls", positive)
    pause_s: float = key("Idle gap between the warm-up and the timed calls", at_least(0))
    sync: str = key("Wait for the device after each call, or at the end", one_of("each", "end"))
    use_mean: bool = optional_key(False, "time_s is the mean of the samples, and not their median")


def _check_fixed(option: Option, _: float) -> None:
    if option.get("sync") == "end" and option.get("cache") == "cold":
        raise ConfigError(
            "policy.sync=end times all calls as one, so it would time the flushes of "
            "policy.cache=cold too. Use policy.sync=each."
        )


def _fixed_s(option: Option, _: bool, step_s: float) -> float:
    waits_s = (option.get("pause_s") or 0) + (option.get("warmup_s") or 0)
    return _calls(option) * step_s + waits_s


def _calls(option: Option) -> int:
    return int(option.get("warmup", 0) + option.get("iterations", 0))


@dataclass
class PacedSchema(PolicySchema):
    period_us: float | None = key(
        "From one step's start to the next's; null or 0 is back to back", at_least(0)
    )
    iterations: int = key("Timed calls, each a sample", between(1, MAX_PACED_STEPS))
    warmup: int = key("Untimed calls, back to back", between(0, MAX_PACED_STEPS))
    wait: str = key("Until a step is due: spin or sleep", one_of("spin", "sleep"))
    disable_gc: bool = key("Switch Python's garbage collection off meanwhile")
    spike_factor: float = key("A spike takes this many times the median", between(1.1, 1e6))


def period_s(option: Option) -> float:
    """From one paced step's start to the next's. 0 if they run back to back."""
    return (option.get("period_us") or 0) / 1e6


def _check_paced(option: Option, timeout_s: float) -> None:
    steps = option.get("iterations", 0)
    if (schedule_s := steps * period_s(option)) >= timeout_s:
        raise ConfigError(
            f"{steps:,} steps, one every {option['period_us']:g} µs, take {schedule_s:g} s, "
            f"and timeout_s is {timeout_s:g}. Raise it, or lower policy.iterations."
        )


def _paced_conditions(option: Option) -> dict[str, tuple[str, str]]:
    if not period_s(option):
        return {}
    return {"period_us": ("every {}", without_trailing_zeros(format_seconds(period_s(option))))}


def _paced_remedies(option: Option) -> dict[str, str]:
    remedies = {"noisy": "more policy.iterations"}
    if option.get("wait") == "sleep":
        remedies["latency_spikes"] = "policy.wait=spin, since a CPU that has slept is slow to wake"
    return remedies


@dataclass
class TurnsSchema(PolicySchema):
    min_turns: int = key("Calls of each side before the interval is trusted", at_least(4))
    target_ci: float = key("Stop once the speed-up's 95% interval is within this share", positive)
    time_limit_s: float = key("Or stop after this long, but not before min_turns", positive)


# An option that has the marks of several is the first.
BUILT_IN = (
    PolicySpec(
        name="paced",
        keys=PacedSchema,
        mark="spike_factor",
        # An earlier point's profiler would leave every launch slower.
        needs_own_process=True,
        check=_check_paced,
        duration_s=lambda option, _, step_s: _calls(option) * max(step_s, period_s(option)),
        conditions=_paced_conditions,
        remedies=_paced_remedies,
    ),
    PolicySpec(
        name="sustained",
        keys=SustainedSchema,
        mark="window_s",
        open_keys=("settle_s", "window_s", "sample_s"),
        derived_keys={"window_s": ("sample_s",)},
        is_continuous=True,
        preload=(),
        queues_calls=lambda _: True,
        duration_s=_sustained_s,
        conditions=_sustained_conditions,
        remedies=lambda _: {"noisy": "a longer policy.window_s"},
    ),
    PolicySpec(
        name="fixed",
        keys=FixedSchema,
        mark="iterations",
        queues_calls=lambda option: option.get("sync") == "end",
        check=_check_fixed,
        duration_s=_fixed_s,
        remedies=lambda _: {"noisy": "more policy.iterations and policy.warmup"},
    ),
    PolicySpec(
        name="burst",
        keys=BurstSchema,
        mark="min_bursts",
        duration_s=_burst_s,
        remedies=_burst_remedies,
    ),
    PolicySpec(
        name="turns",
        keys=TurnsSchema,
        mark="min_turns",
        duration_s=lambda option, *_: float(option.get("time_limit_s", 0)),
        remedies=lambda _: {"noisy": "a longer policy.time_limit_s"},
    ),
)
_UNKNOWN = PolicySpec()


def policy_spec(option: Option) -> PolicySpec:
    return next((spec for spec in BUILT_IN if spec.mark in option), _UNKNOWN)


def runs_back_to_back(option: Option) -> bool:
    """A cold cache is flushed before each call, and so keeps the calls apart."""
    return policy_spec(option).queues_calls(option) and option.get("cache") != "cold"
