"""A plan: every point of a sweep, and where they are to run."""

from dataclasses import asdict, dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.hardware.host.locality import binds_host, require_existing
from gpuexp.hardware.host.topology import Topology
from gpuexp.planning.devices import position_in_sweep
from gpuexp.results.repeats import AUTO, DEFAULT_THRESHOLD
from gpuexp.results.stored import Config, Option, Settings, SweepSettings
from gpuexp.results.tuning import Tuning
from gpuexp.studies.study import Study

_NOT_STORED = ("notices", "pending")


@dataclass(frozen=True)
class Point:
    """One run of one config. The repeats of a point share its index and label."""

    index: int
    label: str
    folder: str
    swept: Settings
    config: Config
    repeat: int = 0
    arm: str | None = None
    # It has the largest sizes among points that are otherwise equal.
    is_largest: bool = False
    # Overrides that findings should not suggest, because the sweep already has them.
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
    # Under `rerun`: the name of the sweep whose stored configs are used.
    rerun_of: str | None = None
    # The settings of Slurm's jobs. None runs the points on this machine.
    launcher: Option | None = None
    # Notices about values that may have been read in an unintended way. They are not stored.
    notices: list[str] = field(default_factory=list)
    # If this is set, `points` are the candidates that the search chooses from.
    tuning: Tuning | None = None
    # Only when resuming. For a tuned sweep: the points that were chosen and have not run yet.
    # Under repeats=auto: the first repeat of each point, since any may need more.
    pending: list[Point] = field(default_factory=list)
    # The relative difference that repeats=auto must be able to resolve.
    threshold: float = DEFAULT_THRESHOLD

    def __post_init__(self) -> None:
        configs = [point.config for point in self.points]
        if self.tuning:
            if find_spec("optuna") is None:
                raise ConfigError(
                    "tune.* needs Optuna. Install it with: pip install 'gpuexp[tune]'"
                )
            why = "tune.* chooses each trial from those before it, on one device, so it cannot"
            if self.launcher:
                raise ConfigError(f"{why} submit jobs. Run it within one, as with srun gpuexp ...")
            if configs[0]["placement"].get("devices") is not None:
                raise ConfigError(f"{why} use placement.devices. Name one with placement.device.")
            if position_in_sweep(configs):
                raise ConfigError(f"{why} run under torchrun. Let gpuexp start the ranks.")
        if self.settings["repeats"] == AUTO and (self.launcher or position_in_sweep(configs)):
            raise ConfigError(
                "repeats=auto needs the results of each round before the next, so it cannot submit "
                "jobs or run under torchrun. Give a count, or run it in one job: srun gpuexp ..."
            )
        if self.launcher is None:  # a login node says nothing of the nodes that measure
            topology = Topology()
            for placement in filter(binds_host, (config["placement"] for config in configs)):
                require_existing(placement, topology)

    def to_dict(self) -> dict[str, Any]:
        """Unlike asdict, it copies no config."""
        study = self.study and asdict(self.study)
        points = [vars(point) for point in self.points]
        stored = {name: value for name, value in vars(self).items() if name not in _NOT_STORED}
        stored["tuning"] = self.tuning and asdict(self.tuning)
        return stored | {"points": points, "study": study}

    @property
    def output_dir(self) -> Path:
        return Path(self.settings["output_dir"]).expanduser().absolute()
