"""Turns overrides or a study into a plan, and checks every point before any runs."""

import math
import os
import random
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gpuexp.config.axes import parse_axes, refuse_above_limit
from gpuexp.config.catalog import Catalog
from gpuexp.config.launcher import asks_for_gpus, take_launcher
from gpuexp.config.targets import TargetChecker, import_folders
from gpuexp.errors import located
from gpuexp.planning.expansion import Grid, Variant, expand
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.rules import require_installed
from gpuexp.planning.secrets import without_secrets
from gpuexp.planning.studies.arms import expand_study
from gpuexp.planning.studies.files import take_study_request
from gpuexp.planning.tuning import take_tuning
from gpuexp.results.labels import file_name, point_label
from gpuexp.results.plan import sweep_settings
from gpuexp.results.repeats import planned_repeats
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import DEFAULT_EXPERIMENT, Config

_ADVISED = {"dtype=tf32", "policy=burst", "workload.candidate=compile"}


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
        jobs_get_gpus = asks_for_gpus(launcher)
        study, variants, own_axes = expand_study(request, axes, catalog, targets, jobs_get_gpus)
        axes += own_axes
        swept_keys = []
    else:
        study, variants = None, expand([Grid(axes)], catalog, targets)
        swept_keys = [axis.key for axis in axes if axis.is_swept]
    for variant in variants:
        with located(variant.arm and f"arm {variant.arm}"):
            require_installed(variant.config)
    variants = without_secrets(variants)
    swept_keys += (key for variant in variants for key in variant.swept)
    if "tracking.experiment" not in {axis.key for axis in axes}:
        variants = [
            replace(one, config=with_experiment_from_environment(one.config)) for one in variants
        ]
    tuning, variants = take_tuning(variants, launcher)
    return Plan(
        list(overrides),
        list(dict.fromkeys(swept_keys)),
        folders,
        sweep_settings(variants[0].config),
        with_repeats(variants),
        study,
        list(map(str, config_dirs)),
        launcher=launcher,
        tuning=tuning,
        doubts=list(dict.fromkeys(doubt for axis in axes for doubt in axis.doubts)),
    )


def with_experiment_from_environment(config: Config) -> Config:
    """MLFLOW_EXPERIMENT_NAME takes the place of the default, and is stored like any other value."""
    name, tracking = os.environ.get("MLFLOW_EXPERIMENT_NAME", "").strip(), config["tracking"]
    if not name or tracking.get("experiment") != DEFAULT_EXPERIMENT:
        return config
    return {**config, "tracking": tracking | {"experiment": name}}


def with_repeats(variants: list[Variant]) -> list[Point]:
    settings = variants[0].config
    repeats = planned_repeats(settings["repeats"])
    refuse_above_limit(len(variants) * repeats)
    width = max(3, len(str(len(variants) - 1)))
    shuffler = random.Random(settings["seed"])
    points, largest = [], _largest(variants)
    advisable = (f"{k}={value}" for one in variants for k, value in one.swept.items())
    also_swept = sorted({*advisable} & _ADVISED)
    for repeat in range(repeats):
        order = list(enumerate(variants))
        # Drift in the machine should not always favour the same point.
        if repeat > 0:
            shuffler.shuffle(order)
        for index, variant in order:
            swept, config, arm = variant.swept, variant.config, variant.arm
            label = point_label(swept, arm) or config["workload"]["name"]
            folder = f"{index:0{width}}_{file_name(label)}"
            if repeats > 1:
                folder += f"_r{repeat}"
            points.append(
                Point(
                    index, label, folder, swept, config, repeat, arm, index in largest, also_swept
                )
            )
    return points


def _largest(variants: Sequence[Variant]) -> set[int]:
    """The index of the largest among each set of points that differ only in their sizes."""
    volumes = defaultdict[str, dict[int, float]](dict)
    for index, variant in enumerate(variants):
        others = {
            key: value for key, value in variant.swept.items() if not key.startswith("shape.")
        }
        sizes = sizes_of(variant.config["shape"]).values()
        volume = math.prod(size for size in sizes if isinstance(size, int | float))
        volumes[point_label(others, variant.arm)][index] = volume
    ranges = ((each, min(each.values()), max(each.values())) for each in volumes.values())
    return {i for each, least, most in ranges for i in each if least < each[i] == most}
