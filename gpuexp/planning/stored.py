"""Builds the plan for `rerun` or `resume` from stored configs, without applying new defaults."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from gpuexp.config.axes import override_keys
from gpuexp.config.catalog import Catalog
from gpuexp.config.launcher import take_launcher
from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError, located
from gpuexp.planning import building
from gpuexp.planning.expansion import Variant
from gpuexp.planning.plan import Plan, Point
from gpuexp.planning.rules import finish_point, require_installed
from gpuexp.planning.secrets import with_secrets
from gpuexp.results.folder.jobs import last_launcher
from gpuexp.results.folder.sweep import SweepFolder, local_store, unused_store_notes
from gpuexp.results.repeats import AUTO
from gpuexp.results.stored import SWEEP_WIDE, Config, StoredPoint, as_parts, sweep_settings
from gpuexp.results.tuning import Tuning

# These only say where and how often points run. Any other key would change what is measured.
ADJUSTABLE = (*SWEEP_WIDE, "timeout_s", "explain", "placement.device", "hydra/launcher")
ADJUSTABLE_ON_RESUME = ("timeout_s", "points_per_job", "placement.devices", "hydra/launcher")


def plan_from_stored(
    sweep: SweepFolder, variants: list[Variant], overrides: list[str], config_dirs: list[str]
) -> Plan:
    launcher, overrides = take_launcher(overrides, Catalog(config_dirs))
    keys = override_keys(overrides)
    for key in keys:
        if key not in ADJUSTABLE and not key.startswith("tracking."):
            raise ConfigError(
                f"rerun takes the stored value of '{key}'. It can change {', '.join(ADJUSTABLE)}; "
                "for anything else, run the command in the sweep's report."
            )
    fresh = building.build_plan(overrides, config_dirs, multirun=False)
    folders = list(dict.fromkeys([*fresh.import_folders, *_stored_folders(sweep)]))
    targets, adjusted = TargetChecker(folders), []
    for variant in variants:
        config = building.with_experiment_from_environment(variant.config)
        # The old sweep keeps its name, since it may be someone's baseline.
        config = {**config, "output_dir": str(sweep.path.parent), "sweep_name": None}
        if config["tracking"].get("uri"):
            config["tracking"] = config["tracking"] | {"uri": local_store(config["tracking"])}
        adjusted.append(replace(variant, config=_runnable(config, keys, fresh, targets, sweep)))
    return Plan(
        sweep.plan["overrides"],
        sweep.plan["swept_keys"],
        folders,
        sweep_settings(adjusted[0].config),
        building.with_repeats(adjusted),
        config_dirs=sweep.plan["config_dirs"],
        rerun_of=sweep.path.name,
        launcher=launcher,
        notices=[] if "tracking.uri" in keys or "tracking" in keys else unused_store_notes(sweep),
    )


def plan_to_resume(
    sweep: SweepFolder,
    left_folders: Collection[str],
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
    has_ended: bool = False,
) -> Plan:
    """The plan of the points in `left_folders`. They run where the sweep ran, unless overridden.

    A tuned sweep then continues its search, unless the search `has_ended`.
    """
    launcher, rest = take_launcher(overrides, Catalog(config_dirs), last_launcher(sweep))
    keys = override_keys(rest)
    for key in keys:
        if key not in ADJUSTABLE_ON_RESUME:
            raise ConfigError(
                f"resume takes the stored value of '{key}', so that all points belong together. "
                f"It can change {', '.join(ADJUSTABLE_ON_RESUME)}."
            )
    fresh = building.build_plan(rest, config_dirs, multirun=False)
    folders = list(dict.fromkeys([*_stored_folders(sweep), *fresh.import_folders]))
    targets = TargetChecker(folders)

    def adjusted(stored: StoredPoint) -> Point:
        config = _runnable(stored["config"], keys, fresh, targets, sweep)
        return replace(Point(**stored), config=config)

    points = [adjusted(point) for point in sweep.plan["points"] if point["folder"] in left_folders]
    settings = sweep_settings(points[0].config) if points else sweep.settings
    plan = Plan([], sweep.plan["swept_keys"], folders, settings, points, launcher=launcher)
    if points and settings["repeats"] == AUTO:
        return replace(plan, pending=[adjusted(p) for p in sweep.plan["points"] if not p["repeat"]])
    if not (tuning := sweep.plan["tuning"]) or (has_ended and not points):
        return plan
    choices = list(map(adjusted, sweep.read_choices()))
    return replace(plan, points=choices, tuning=Tuning(**tuning), pending=points)


def _stored_folders(sweep: SweepFolder) -> list[str]:
    return [folder for folder in sweep.plan["import_folders"] if Path(folder).is_dir()]


def _runnable(
    stored: Config, keys: Sequence[str], fresh: Plan, targets: TargetChecker, sweep: SweepFolder
) -> Config:
    """Takes the values of `keys` from the `fresh` plan, and checks the config as a new one."""
    config = copy.deepcopy(stored)
    parts, fresh_parts = as_parts(config), as_parts(fresh.points[0].config)
    for key in sorted(keys):
        group, _, name = key.partition(".")
        if not name:
            parts[group] = fresh_parts[group]
        elif name in parts[group] or key in SWEEP_WIDE:
            parts[group][name] = fresh_parts[group][name]
        else:
            option = fresh_parts[group]["name"]
            raise ConfigError(f"The sweep ran without '{key}'. Add {group}={option}.")
    with located(str(sweep.path)):
        config = with_secrets(config)
        finish_point(config, targets)
        require_installed(config)
    return config
