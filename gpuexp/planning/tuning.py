"""Reads the tune.* keys, which hold for a whole sweep and stay out of its points' configs."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, cast

from gpuexp.errors import ConfigError
from gpuexp.planning.expansion import Variant
from gpuexp.planning.ranks import position_in_sweep
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.stored import Config, Option, as_parts
from gpuexp.results.tuning import Tuning

_REPEATS = 3
_LEAST_TRIALS, _SHARE_TRIED = 20, 0.25
_PROBLEM_KEYS = ("workload.problem", "workload.task", "workload.op")
# An argument counts as a size only under a name that no block or tile would have.
_SIZE_KEY = re.compile(
    r"(shape|workload\.sizes)\..*|workload\.args\."
    r"(size|[mnk]|batch(_size)?|tokens|seq(_?len)?|length|rows|cols|columns|elements|width|dim)"
)
_RATE = re.compile(r"_per_|mfu|^mbu$|^roofline_share$")


def take_tuning(
    variants: Sequence[Variant], launcher: Option | None
) -> tuple[Tuning | None, list[Variant]]:
    first = variants[0].config
    keys = as_parts(first)["tune"]
    tuning = _read(keys, first, variants)
    if tuning:
        require_tunable([variant.config for variant in variants], launcher)
    # Each trial runs once. `repeats` says how often the best are measured again.
    once = {"repeats": 1} if tuning else {}
    return tuning, [replace(one, config=_without_tune(one.config, once)) for one in variants]


def _without_tune(config: Config, changes: dict[str, Any]) -> Config:
    return cast(Config, {key: part for key, part in config.items() if key != "tune"} | changes)


def _read(keys: Option, config: Config, variants: Sequence[Variant]) -> Tuning | None:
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
    metric = keys[goals[0]]
    tuning = Tuning(
        metric,
        maximizes=goals == ["maximize"],
        trials=0,
        at_most=_bounds(keys, "at_most"),
        at_least=_bounds(keys, "at_least"),
        repeats=_REPEATS if config["repeats"] == 1 else config["repeats"],
        seed=config["seed"] if keys["seed"] is None else keys["seed"],
        choices=len(variants),
        size_keys=_size_keys(metric, variants),
    )
    sizes = Counter(tuning.size_of(variant.swept) for variant in variants)
    most = max(sizes.values())
    trials = keys["trials"] or max(_LEAST_TRIALS, math.ceil(_SHARE_TRIED * most))
    by_size = dict(sizes) if tuning.size_keys else {}
    return replace(tuning, trials=min(trials, most), choices_by_size=by_size)


def _size_keys(metric: str, variants: Sequence[Variant]) -> list[str]:
    """A smaller problem always takes less time, so only a rate can be compared across sizes."""
    is_rate = "/" in describe(metric).unit or bool(_RATE.search(metric))
    swept = dict.fromkeys(key for variant in variants for key in variant.swept)
    return [k for k in swept if k in _PROBLEM_KEYS or (not is_rate and _SIZE_KEY.fullmatch(k))]


def _bounds(keys: Option, side: str) -> dict[str, float]:
    for name, bound in keys[side].items():
        if type(bound) not in (int, float):
            raise ConfigError(
                f"tune.{side}.{name}={bound}: it must be a number, in the metric's own unit."
            )
    return dict(keys[side])


def require_tunable(configs: Sequence[Config], launcher: Option | None) -> None:
    if find_spec("optuna") is None:
        raise ConfigError("tune.* needs Optuna. Install it with: pip install 'gpuexp[tune]'")
    why = "tune.* chooses each trial from those before it, on one device, so it cannot"
    if launcher:
        raise ConfigError(f"{why} submit jobs. Run it within one, as with srun gpuexp ...")
    if configs[0]["placement"].get("devices") is not None:
        raise ConfigError(f"{why} use placement.devices. Name one with placement.device.")
    if position_in_sweep(configs):
        raise ConfigError(f"{why} run under torchrun. Let gpuexp start the ranks.")
