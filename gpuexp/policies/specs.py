"""Each policy's keys, and what the planner and the reports must know of it without torch."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import ClassVar

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.components import BASE_KEY
from gpuexp.support.keys import ComponentSchema, at_least, between, key, one_of, positive
from gpuexp.support.units import format_seconds, without_trailing_zeros

# A GPU's power controller overshoots for about a second; a CPU only needs its threads awake.
_GPU_SETTLE_S, _GPU_WINDOW_S = 1.2, 2.0
_CPU_SETTLE_S, _CPU_WINDOW_S = 0.2, 1.0
# Two samples that are 1% apart give an interval of ±12%, so a slow step's window is stretched.
_FEWEST_SAMPLES, WANTED_SAMPLES, _LONGEST_STRETCH_S = 2, 5, 10.0
# Their log takes 80 bytes a step.
MAX_PACED_STEPS = 10**8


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


@dataclass(kw_only=True)
class PolicySpec(ComponentSchema):
    """A policy extends its spec, whose fields are its keys. This class stands for a plugin's."""

    # It keeps the device busy for a window, which monitors then watch.
    is_continuous: ClassVar[bool] = False
    needs_own_process: ClassVar[bool] = False
    # Modules that the fork server imports, since an import must not fall between two samples.
    preload: ClassVar[Sequence[str]] = ("scipy.special",)
    against_noise: ClassVar[str] = ""

    cache: str = key(
        "hot, or cold to flush the cache before each call", one_of("hot", "cold"), default="hot"
    )

    def runs_back_to_back(self) -> bool:
        """Whether it queues calls without waiting for each."""
        return False

    def check(self, timeout_s: float) -> None:
        """Raises ConfigError if its keys contradict each other, or the point's timeout_s."""

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        """Roughly how long it measures."""
        return 0.0

    def conditions(self) -> dict[str, tuple[str, str]]:
        """By key, what stands above the table: a phrase, and the value for its {}."""
        return {}

    def remedies(self) -> dict[str, str]:
        """By a finding's code: what to try under this policy."""
        return {"noisy": self.against_noise}


@dataclass
class SustainedSpec(PolicySpec):
    against_noise = "a longer policy.window_s"
    is_continuous, preload = True, ()

    settle_s: float | None = key(
        "Untimed load first; null is 1.2 (CPU: 0.2)", at_least(0), is_open=True
    )
    window_s: float | None = key("Timed load; null is 2 (CPU: 1)", positive, is_open=True)
    sample_s: float | None = key(
        "Length of a sample; null is a 50th of the window",
        positive,
        default=None,
        follows="window_s",
        is_open=True,
    )
    duty_cycle: float = key(
        "Share of each sample under load; the rest is idle", between(0.001, 1), default=1.0
    )

    def runs_back_to_back(self) -> bool:
        return self.cache != "cold"  # a flush before each call keeps the calls apart

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        settle_s, window_s = default_durations_s(on_gpu, self.settle_s, self.window_s)
        return settle_s + max(window_s, (1 + least_window_samples(step_s)) * step_s)

    def conditions(self) -> dict[str, tuple[str, str]]:
        is_partial = (self.duty_cycle or 1) < 1
        return {"duty_cycle": ("duty cycle {}", f"{self.duty_cycle:g}")} if is_partial else {}


@dataclass
class BurstSpec(PolicySpec):
    against_noise = "a longer policy.time_limit_s"

    load_s: float = key("Load per burst, at least one call", positive)
    idle_s: float = key("Idle gap before each burst", at_least(0))
    min_bursts: int = key("Bursts before the interval is trusted", at_least(2))
    target_ci: float = key("Stop once the 95% interval is within this share", positive)
    time_limit_s: float = key("Stop in time for the point to take about this long", positive)

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        return self.min_bursts * (self.idle_s + max(self.load_s, step_s))


@dataclass
class FixedSpec(PolicySpec):
    against_noise = "more policy.iterations and policy.warmup"

    warmup: int = key("Untimed calls", at_least(0))
    iterations: int = key("Timed calls", positive)
    sync: str = key("Wait for the device after each call, or at the end", one_of("each", "end"))
    pause_s: float = key("Idle gap between the warm-up and the timed calls", at_least(0), default=0)
    warmup_s: float | None = key("Further untimed calls, for this long", positive, default=None)
    use_mean: bool = key("time_s is the mean of the samples, and not their median", default=False)

    def runs_back_to_back(self) -> bool:
        return self.sync == "end"

    def check(self, timeout_s: float) -> None:
        if self.sync == "end" and self.cache == "cold":
            raise ConfigError(
                "policy.sync=end times all calls as one, so it would time the flushes of "
                "policy.cache=cold too. Use policy.sync=each."
            )

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        return (self.warmup + self.iterations) * step_s + self.pause_s + (self.warmup_s or 0)


@dataclass
class PacedSpec(PolicySpec):
    against_noise = "more policy.iterations"
    # An earlier point's profiler would leave every launch slower.
    needs_own_process = True

    period_us: float | None = key(
        "From one step's start to the next's; null or 0 is back to back", at_least(0)
    )
    iterations: int = key("Timed calls, each a sample", between(1, MAX_PACED_STEPS))
    warmup: int = key("Untimed calls, back to back", between(0, MAX_PACED_STEPS))
    wait: str = key("Until a step is due: spin or sleep", one_of("spin", "sleep"))
    disable_gc: bool = key("Switch Python's garbage collection off meanwhile")
    spike_factor: float = key("A spike takes this many times the median", between(1.1, 1e6))

    @property
    def period_s(self) -> float:
        return (self.period_us or 0) / 1e6

    def check(self, timeout_s: float) -> None:
        if (schedule_s := self.iterations * self.period_s) >= timeout_s:
            raise ConfigError(
                f"{self.iterations:,} steps, one every {self.period_us:g} µs, take {schedule_s:g} "
                f"s, and timeout_s is {timeout_s:g}. Raise it, or lower policy.iterations."
            )

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        return (self.warmup + self.iterations) * max(step_s, self.period_s)

    def conditions(self) -> dict[str, tuple[str, str]]:
        if not self.period_s:
            return {}
        return {"period_us": ("every {}", without_trailing_zeros(format_seconds(self.period_s)))}

    def remedies(self) -> dict[str, str]:
        spin = {"latency_spikes": "policy.wait=spin, since a CPU that has slept is slow to wake"}
        return super().remedies() | (spin if self.wait == "sleep" else {})


@dataclass
class TurnsSpec(PolicySpec):
    against_noise = "a longer policy.time_limit_s"

    min_turns: int = key("Calls of each side before the interval is trusted", at_least(4))
    target_ci: float = key("Stop once the speed-up's 95% interval is within this share", positive)
    time_limit_s: float = key("Or stop after this long, but not before min_turns", positive)

    def duration_s(self, on_gpu: bool, step_s: float) -> float:
        return self.time_limit_s


POLICY_SPECS: dict[str, type[PolicySpec]] = {
    "policy/sustained": SustainedSpec,
    "policy/burst": BurstSpec,
    "policy/fixed": FixedSpec,
    "policy/paced": PacedSpec,
    "policy/turns": TurnsSpec,
}


def policy_spec(option: Option) -> PolicySpec:
    """Of the built-in that the option is or extends, with the option's values."""
    kind = POLICY_SPECS.get(str(option.get(BASE_KEY)), PolicySpec)
    # A plugin may lack some of the keys, which then count for nothing.
    values: Option = {one.name: option.get(one.name, 0) for one in fields(kind)}
    return kind(**values)
