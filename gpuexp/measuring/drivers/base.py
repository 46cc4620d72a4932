"""The driver that runs a step alone in this process. Every other driver extends it."""

import pkgutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from gpuexp.errors import UnsupportedError
from gpuexp.measuring.monitoring import Monitors
from gpuexp.measuring.task import CheckedTask
from gpuexp.measuring.timing import TimerChoice, Timing, time_task
from gpuexp.policies.base import Policy
from gpuexp.results.record import RawData, Record
from gpuexp.results.stored import Config
from gpuexp.support.components import build_component
from gpuexp.timers.auto import AutoTimer
from gpuexp.timers.base import traits_of
from gpuexp.timers.wall import WallTimer
from gpuexp.workloads.base import Group, Step
from gpuexp.workloads.lookup import driver_of

if TYPE_CHECKING:
    from gpuexp.measuring.explaining.operator_pass import OperatorPass


class Driver:
    """Its methods are called in the order of their definition.

    Placement, monitors, disturbances, the step's check and the record are the same for all drivers.
    """

    # Set if other work runs between the step's calls: why monitors that would count it stay off.
    why_not_alone: str | None = None
    # By name, the hash of each of the user's files that `set_up` ran without importing it.
    code: Mapping[str, str] = {}

    @staticmethod
    def launch(record: Record, folder: Path, run_here: Callable[[], None]) -> None:
        """Starts the point's processes, and returns once its record is written."""
        run_here()

    def __init__(
        self,
        config: Config,
        device: torch.device,
        folder: Path | None = None,
        group: Group | None = None,
    ) -> None:
        self.config, self.device, self.folder, self.group = config, device, folder, group
        self.policy: Policy = build_component(config["policy"], "cache")
        self.timers = self.choose_timers()

    def choose_timers(self) -> TimerChoice:
        """Raises UnsupportedError for a timer or a policy that does not suit this driver."""
        option, among_ranks = self.config["timer"], self.group is not None
        if among_ranks and not getattr(self.policy, "agrees", False):
            raise UnsupportedError(
                f"Under policy={self.config['policy']['name']}, ranks would not agree on when to "
                "stop. Use policy=sustained, burst or fixed."
            )
        timer = build_component(option)
        if isinstance(timer, AutoTimer) and among_ranks:
            return TimerChoice({"wall": WallTimer()}, "ranks are timed by the host's clock", True)
        if isinstance(timer, AutoTimer):
            return TimerChoice(*timer.candidates(self.device.type, self.policy.style))
        if traits_of(timer).needs_gpu and self.device.type != "cuda":
            raise UnsupportedError(
                f"timer={option['name']} needs a GPU, and this point runs on a CPU. Use timer=wall."
            )
        return TimerChoice({option["name"]: timer}, "it was asked for", among_ranks)

    def set_up(self, built: Any) -> Step:
        """Turns whatever the workload's `build` returned into a step."""
        step: Step = built
        return step

    def set_up_unchecked(self, built: Any) -> Step:
        """Takes the place of `set_up` under compute-sanitizer, where every kernel is slow."""
        return self.set_up(built)

    def sample(self, task: CheckedTask, monitors: Monitors) -> Timing:
        return time_task(task, self.policy, self.timers, monitors)

    def explain(self, step: Step, task: CheckedTask, timing: Timing) -> "OperatorPass":
        from gpuexp.measuring.explaining.operator_pass import trace_operators  # it imports pandas

        is_first_rank = not (self.group and self.group.rank)
        return trace_operators(step, task, timing, self.folder if is_first_rank else None)

    def gather(self, record: Record, step: Step, raw: RawData) -> tuple[Step, RawData] | None:
        """The whole point's work and samples. None if another process completes the record."""
        return step, raw

    def report(self, record: Record) -> None:
        """Adds to the record, once that has its rates."""

    def tear_down(self) -> None:
        """It is called after an error too, even one before `set_up`. A killed process skips it."""


def driver_class(config: Config) -> type[Driver]:
    found: type[Driver] = pkgutil.resolve_name(name) if (name := driver_of(config)) else Driver
    return found
