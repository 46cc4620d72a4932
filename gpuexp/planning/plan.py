"""A plan: every point of a sweep, and where they are to run."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

from gpuexp.errors import ConfigError
from gpuexp.planning.ranks import position_in_sweep
from gpuexp.planning.rules import require_placeable_here
from gpuexp.results.plan import PlanContent, SweepSettings
from gpuexp.results.repeats import AUTO, DEFAULT_THRESHOLD
from gpuexp.results.stored import Config, Option, Settings
from gpuexp.results.tuning import Tuning
from gpuexp.studies.study import Study

# Slurm's default MaxArraySize is 1,001.
_MAX_JOBS = 1000
_NOT_STORED = ("doubts", "pending")


@dataclass(frozen=True)
class Point:
    """One process's worth of work. Repeats of a point share its index and label."""

    index: int
    label: str
    folder: str
    swept: Settings
    config: Config
    repeat: int = 0
    arm: str | None = None
    # Other points differ from it only by being smaller.
    is_largest: bool = False
    # The KEY=VALUE that a finding might advise, and that the sweep has already.
    also_swept: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    overrides: list[str]
    swept_keys: list[str]
    import_folders: list[str]
    settings: SweepSettings
    points: list[Point]
    study: Study | None = None
    config_dirs: list[str] = field(default_factory=list)
    # The name of the sweep whose stored configs these are.
    rerun_of: str | None = None
    # The settings of Slurm's jobs. None runs the points on this machine.
    launcher: Option | None = None
    # A line on each value that the user may have meant otherwise. They are not stored.
    doubts: list[str] = field(default_factory=list)
    # If it is set, `points` are those to choose from.
    tuning: Tuning | None = None
    # Of a sweep that is resumed. If it is tuned: the points that were chosen, and are still to run.
    # Under repeats=auto: one process of each point, any of which may need more.
    pending: list[Point] = field(default_factory=list)
    # The difference that repeats=auto must be able to decide, as a share.
    threshold: float = DEFAULT_THRESHOLD

    def __post_init__(self) -> None:
        configs = [point.config for point in self.points]
        if self.settings["repeats"] == AUTO and (self.launcher or position_in_sweep(configs)):
            raise ConfigError(
                "repeats=auto chooses each round from those before it, so it cannot submit jobs or "
                "run under torchrun. Give a count, or run it within one job: srun gpuexp ..."
            )
        if self.launcher is None:  # a login node says nothing of the nodes that measure
            require_placeable_here(configs)

    def to_dict(self) -> PlanContent:
        """Unlike asdict, it copies no config."""
        study = self.study and asdict(self.study)
        points = [vars(point) for point in self.points]
        stored = {name: value for name, value in vars(self).items() if name not in _NOT_STORED}
        stored["tuning"] = self.tuning and asdict(self.tuning)
        return cast(PlanContent, stored | {"points": points, "study": study})

    @property
    def output_dir(self) -> Path:
        return Path(self.settings["output_dir"]).expanduser().absolute()

    @property
    def points_per_job(self) -> int:
        return self.settings["points_per_job"] or math.ceil(len(self.points) / _MAX_JOBS)
