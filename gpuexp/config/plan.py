"""Turns overrides or a study into a plan: every point of a sweep, validated before any runs."""

import math
import random
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, cast

from gpuexp.config.arms import expand_study
from gpuexp.config.axes import parse_axes, refuse_above_limit
from gpuexp.config.catalog import Catalog
from gpuexp.config.expansion import Grid, Variant, expand
from gpuexp.config.labels import file_name, point_label
from gpuexp.config.launcher import asks_for_gpus, take_launcher
from gpuexp.config.rules import require_placeable_here
from gpuexp.config.study import Study
from gpuexp.config.study_files import take_study_request
from gpuexp.config.targets import TargetChecker, import_folders

# Slurm's default MaxArraySize is 1,001.
_MAX_JOBS = 1000


@dataclass(frozen=True)
class Point:
    """One process's worth of work. Repeats of a point share its index and label."""

    index: int
    label: str
    folder: str
    swept: dict[str, Any]
    config: dict[str, Any]
    repeat: int = 0
    arm: str | None = None


@dataclass(frozen=True)
class Plan:
    overrides: list[str]
    swept_keys: list[str]
    import_folders: list[str]
    points: list[Point]
    study: Study | None = None
    config_dirs: list[str] = field(default_factory=list)
    # The name of the sweep whose stored configs these are.
    rerun_of: str | None = None
    # The settings of Slurm's jobs. None runs the points on this machine.
    launcher: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.launcher is None:  # a login node says nothing of the nodes that measure
            require_placeable_here(point.config for point in self.points)

    def to_dict(self) -> dict[str, Any]:
        """Unlike asdict, it copies no config."""
        study = self.study and asdict(self.study)
        return vars(self) | {"points": [vars(point) for point in self.points], "study": study}

    @property
    def output_dir(self) -> Path:
        return Path(self.points[0].config["output_dir"]).expanduser().absolute()

    @property
    def points_per_job(self) -> int:
        return self.points[0].config.get("points_per_job") or math.ceil(
            len(self.points) / _MAX_JOBS
        )

    @property
    def tracking(self) -> dict[str, Any]:
        return cast(dict[str, Any], self.points[0].config["tracking"])


def build_plan(
    overrides: Sequence[str], config_dirs: Sequence[str | Path] = (), multirun: bool = True
) -> Plan:
    catalog = Catalog(config_dirs)
    launcher, rest = take_launcher(overrides, catalog)
    request, rest = take_study_request(rest, catalog)
    axes = parse_axes(rest, catalog, multirun or request is not None)
    folders = import_folders([*catalog.user_dirs, *(request.code_folders if request else [])])
    targets = TargetChecker(folders)
    if request:
        study, variants = expand_study(request, axes, catalog, targets, asks_for_gpus(launcher))
        swept_keys = []
    else:
        study, variants = None, expand([Grid(axes)], catalog, targets)
        swept_keys = [axis.key for axis in axes if axis.is_swept]
    swept_keys += (key for variant in variants for key in variant.swept)
    return Plan(
        list(overrides),
        list(dict.fromkeys(swept_keys)),
        folders,
        with_repeats(variants),
        study,
        list(map(str, config_dirs)),
        launcher=launcher,
    )


def with_repeats(variants: list[Variant]) -> list[Point]:
    settings = variants[0].config
    refuse_above_limit(len(variants) * settings["repeats"])
    width = max(3, len(str(len(variants) - 1)))
    shuffler = random.Random(settings["seed"])
    points = []
    for repeat in range(settings["repeats"]):
        order = list(enumerate(variants))
        # Drift in the machine should not always favour the same point.
        if repeat > 0:
            shuffler.shuffle(order)
        for index, variant in order:
            swept, config, arm = variant.swept, variant.config, variant.arm
            label = point_label(swept, arm) or config["workload"]["name"]
            folder = f"{index:0{width}}_{file_name(label)}"
            if settings["repeats"] > 1:
                folder += f"_r{repeat}"
            points.append(Point(index, label, folder, swept, config, repeat, arm))
    return points
