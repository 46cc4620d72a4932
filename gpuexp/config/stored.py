"""A plan from the configs that a sweep stored, whatever today's defaults are."""

import copy
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpuexp.config.axes import override_keys
from gpuexp.config.expansion import Variant
from gpuexp.config.plan import Plan, build_plan, with_repeats
from gpuexp.config.rules import finish_point
from gpuexp.config.study import Study
from gpuexp.config.targets import TargetChecker
from gpuexp.errors import ConfigError, located
from gpuexp.results.folder import SweepFolder

# Where and how often the points run. Anything else would make them other points.
ADJUSTABLE = ("output_dir", "repeats", "timeout_s", "tracking", "placement.device")
_REDACTED = re.compile(r"://\*\*\*@|=\*\*\*")


def plan_from_stored(
    sweep: SweepFolder,
    variants: Sequence[Variant],
    study: Study | None,
    overrides: Sequence[str],
    config_dirs: Sequence[str | Path],
) -> Plan:
    keys = override_keys(overrides)
    for key in keys:
        if key not in ADJUSTABLE and not key.startswith("tracking."):
            raise ConfigError(
                f"rerun takes the stored value of '{key}'. It can change {', '.join(ADJUSTABLE)}; "
                "for anything else, run the command in the sweep's report."
            )
    fresh = build_plan(overrides, config_dirs, multirun=False)
    stored_folders = [folder for folder in sweep.plan["import_folders"] if Path(folder).is_dir()]
    folders = list(dict.fromkeys([*fresh.import_folders, *stored_folders]))
    targets, adjusted = TargetChecker(folders), []
    for variant in variants:
        config = _adjusted(variant.config, keys, fresh.points[0].config, sweep.path.parent)
        with located(str(sweep.path)):
            finish_point(config, targets)
            if _REDACTED.search(json.dumps(config)):
                raise ConfigError(
                    "A config holds credentials, which are not stored. Put them in the command "
                    "in the sweep's report, and run that."
                )
        adjusted.append(replace(variant, config=config))
    return Plan(
        sweep.plan["overrides"],
        sweep.plan["swept_keys"],
        folders,
        with_repeats(adjusted),
        study,
        sweep.config_dirs,
        rerun_of=sweep.path.name,
    )


def _adjusted(
    stored: dict[str, Any], keys: Sequence[str], fresh: dict[str, Any], beside: Path
) -> dict[str, Any]:
    config = copy.deepcopy(stored)
    config["output_dir"] = str(beside)
    if _REDACTED.search(str(config["tracking"].get("uri"))):
        config["tracking"]["uri"] = None  # then MLFLOW_TRACKING_URI names it
    for key in sorted(keys):
        group, _, name = key.partition(".")
        if not name:
            config[group] = fresh[group]
        elif name in config[group]:
            config[group][name] = fresh[group][name]
        else:
            raise ConfigError(f"The sweep ran without '{key}'. Add {group}={fresh[group]['name']}.")
    return config
