"""Turns overrides or a study into a plan, and checks every point before any runs."""

import math
import os
import random
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from gpuexp.config.axes import parse_axes, refuse_above_limit
from gpuexp.config.catalog import Catalog
from gpuexp.config.launcher import asks_for_gpus, take_launcher
from gpuexp.config.targets import TargetChecker, import_folders
from gpuexp.errors import ConfigError, located
from gpuexp.planning.expansion import Grid, Variant, expand
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.rules import require_installed
from gpuexp.planning.secrets import without_secrets
from gpuexp.planning.studies.arms import expand_study
from gpuexp.planning.studies.files import take_study_request
from gpuexp.results.labels import file_name, point_label
from gpuexp.results.metrics.registry import describe
from gpuexp.results.repeats import planned_repeats
from gpuexp.results.sizes import sizes_of
from gpuexp.results.stored import DEFAULT_EXPERIMENT, Config, as_parts, sweep_settings
from gpuexp.results.tuning import Tuning

# Findings suggest these overrides, unless the sweep already has them.
_ADVISED = {"dtype=tf32", "policy=burst", "workload.candidate=compile"}
_FINALIST_REPEATS = 3
_MIN_TRIALS, _SHARE_TRIED = 20, 0.25
_PROBLEM_KEYS = ("workload.problem", "workload.task", "workload.op")
# An argument is taken for a problem size only if no block or tile size would have its name.
_SIZE_KEY = re.compile(
    r"(shape|workload\.sizes)\..*|workload\.args\."
    r"(size|[mnk]|batch(_size)?|tokens|seq(_?len)?|length|rows|cols|columns|elements|width|dim)"
)
_RATE = re.compile(r"_per_|mfu|^mbu$|^roofline_share$")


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
        variants = [replace(v, config=with_experiment_from_environment(v.config)) for v in variants]
    tuning = _read_tuning(variants)
    # Each trial runs once. `repeats` says how often the best are measured again.
    once = {"repeats": 1} if tuning else {}
    for index, variant in enumerate(variants):
        config = {name: part for name, part in variant.config.items() if name != "tune"} | once
        variants[index] = replace(variant, config=cast(Config, config))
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
        notices=list(dict.fromkeys(notice for axis in axes for notice in axis.notices)),
    )


def with_experiment_from_environment(config: Config) -> Config:
    """MLFLOW_EXPERIMENT_NAME replaces the default, and is stored like any other value."""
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
            context = (repeat, arm, index in largest, also_swept)
            points.append(Point(index, label, folder, swept, config, *context))
    return points


def _largest(variants: Sequence[Variant]) -> set[int]:
    """The index of the largest among each set of points that differ only in their sizes."""
    volumes = defaultdict[str, dict[int, float]](dict)
    for index, variant in enumerate(variants):
        others = {k: v for k, v in variant.swept.items() if not k.startswith("shape.")}
        sizes = sizes_of(variant.config["shape"]).values()
        volume = math.prod(size for size in sizes if isinstance(size, int | float))
        volumes[point_label(others, variant.arm)][index] = volume
    ranges = ((each, min(each.values()), max(each.values())) for each in volumes.values())
    return {i for each, least, most in ranges for i in each if least < each[i] == most}


def _read_tuning(variants: Sequence[Variant]) -> Tuning | None:
    config = variants[0].config
    keys = as_parts(config)["tune"]
    goals = [name for name in ("minimize", "maximize") if keys[name] is not None]
    if len(goals) > 1:
        raise ConfigError(
            "Give tune.minimize or tune.maximize, and not both. To hold the other metric within a "
            "bound, write tune.at_most.METRIC=VALUE or tune.at_least.METRIC=VALUE."
        )
    if not goals:
        if given := [name for name, value in keys.items() if value not in (None, {})]:
            raise ConfigError(f"tune.{given[0]} needs a goal, such as tune.minimize=time_s.")
        return None
    if len(variants) < 2:
        raise ConfigError(
            f"tune.{goals[0]} searches the swept keys, and this run has one point. Give a key "
            "several values, as in workload.args.block=32,64,128, and add -m."
        )
    for side in ("at_most", "at_least"):
        for name, bound in keys[side].items():
            if type(bound) not in (int, float):
                raise ConfigError(
                    f"tune.{side}.{name}={bound}: it must be a number, in the metric's own unit."
                )
    metric = keys[goals[0]]
    tuning = Tuning(
        metric,
        maximizes=goals == ["maximize"],
        trials=0,
        at_most=keys["at_most"],
        at_least=keys["at_least"],
        repeats=_FINALIST_REPEATS if config["repeats"] == 1 else config["repeats"],
        seed=config["seed"] if keys["seed"] is None else keys["seed"],
        choices=len(variants),
        size_keys=_size_keys(metric, variants),
    )
    sizes = Counter(tuning.size_of(variant.swept) for variant in variants)
    most = max(sizes.values())
    trials = keys["trials"] or max(_MIN_TRIALS, math.ceil(_SHARE_TRIED * most))
    by_size = dict(sizes) if tuning.size_keys else {}
    return replace(tuning, trials=min(trials, most), choices_by_size=by_size)


def _size_keys(metric: str, variants: Sequence[Variant]) -> list[str]:
    """A smaller problem always takes less time, so only a rate can be compared across sizes."""
    is_rate = "/" in describe(metric).unit or bool(_RATE.search(metric))
    swept = dict.fromkeys(key for variant in variants for key in variant.swept)
    return [k for k in swept if k in _PROBLEM_KEYS or (not is_rate and _SIZE_KEY.fullmatch(k))]
