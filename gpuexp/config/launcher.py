"""Hydra's launcher selection: this machine, or Slurm with the settings of submitit_slurm."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

from omegaconf import OmegaConf

from gpuexp.config.axes import override_keys
from gpuexp.config.catalog import COMPOSE_ERRORS, Catalog, compose_problem
from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.credentials import holds_credentials
from gpuexp.support.words import did_you_mean

_GROUP, _PREFIX = "hydra/launcher", "hydra.launcher."
_PLUGIN = "hydra_plugins.hydra_submitit_launcher"
_STOCK_OPTION = "submitit_slurm"
_SEVERAL_NODES = "A job is one process. For a collective across nodes, run `srun torchrun`."
# Settings that must keep their value, and what to do instead.
_FIXED = {
    "nodes": (1, _SEVERAL_NODES),
    "tasks_per_node": (1, _SEVERAL_NODES),
    "max_num_timeout": (0, "After a time limit, run `gpuexp resume`."),
    "submitit_folder": (
        "${hydra.sweep.dir}/.submitit/%j",
        "The jobs' logs lie in the sweep's folder. Set output_dir.",
    ),
}


def take_launcher(
    overrides: Sequence[str], catalog: Catalog, stored: Option | None = None
) -> tuple[Option | None, list[str]]:
    """Returns Slurm's settings (None to run on this machine), and the remaining overrides."""
    keyed = list(zip(override_keys(overrides), overrides, strict=True))
    choices = [text.partition("=")[2] for key, text in keyed if key == _GROUP]
    changes = {key: text for key, text in keyed if key.startswith(_PREFIX)}
    rest = [text for key, text in keyed if key != _GROUP and key not in changes]
    if choices[-1:] == ["basic"] or not (choices or stored):
        if changes:
            raise ConfigError(f"'{next(iter(changes.values()))}' needs {_GROUP}=slurm.")
        return None, rest
    if choices:
        return _compose(choices[-1], list(changes.values()), catalog), rest
    return _changed(stored or {}, changes, catalog), rest


def asks_for_gpus(settings: Option | None) -> bool:
    named = (settings or {}) | (settings or {}).get("additional_parameters", {})
    return any(value and ("gpus" in name or name == "gres") for name, value in named.items())


def _changed(stored: Option, changes: dict[str, str], catalog: Catalog) -> Option:
    """A stored sweep's settings, with the overrides in `changes` applied."""
    settings = dict(stored)
    # A nested key, as in additional_parameters, needs ++ because the stock option lacks it.
    forced = [
        f"++{text.lstrip('+')}" if key.count(".") > 2 else text for key, text in changes.items()
    ]
    fresh = _compose(_STOCK_OPTION, forced, catalog) if changes else {}
    for name in {key.split(".")[2] for key in changes} & fresh.keys():
        is_mapping = isinstance(fresh[name], dict)
        settings[name] = settings.get(name, {}) | fresh[name] if is_mapping else fresh[name]
    for name in settings.keys() - {key.split(".")[2] for key in changes}:
        if holds_credentials({name: settings[name]}):
            raise ConfigError(
                f"{_PREFIX}{name} held credentials, which are not stored. Give it again."
            )
    return settings


def _compose(option: str, changes: list[str], catalog: Catalog) -> Option:
    own = [path.stem for d in catalog.user_dirs for path in (d / _GROUP).glob("*.yaml")]
    options = ["basic", "slurm", _STOCK_OPTION, *own]
    not_slurm = (
        f"The launchers are {', '.join(options)}. Others would start points side by side on one "
        "GPU; to use every GPU of this machine, set placement.devices=all."
    )
    if option not in options:
        raise ConfigError(f"{_GROUP}={option}:{did_you_mean(option, options)} {not_slurm}")
    if not (find_spec("hydra_plugins") and find_spec(_PLUGIN)):
        raise ConfigError(
            f"{_GROUP}={option} needs the extra 'slurm'. In a clone: pip install '.[slurm]'"
        )
    try:
        overrides = [f"{_GROUP}={option}", "hydra.job.name=gpuexp", *changes]
        node = catalog.compose_with_hydra(overrides).hydra.launcher
        unresolved: Any = OmegaConf.to_container(node)
        settings: Any = OmegaConf.to_container(node, resolve=True)
    except COMPOSE_ERRORS as error:
        raise ConfigError(f"{_GROUP}={option}: {compose_problem(error)}") from error
    if not str(settings.pop("_target_", "")).endswith(".SlurmLauncher"):
        raise ConfigError(f"{_GROUP}={option} does not build on {_STOCK_OPTION}. {not_slurm}")
    for name, (value, advice) in _FIXED.items():
        if unresolved[name] != value:
            raise ConfigError(f"{_PREFIX}{name} cannot be changed. {advice}")
        del settings[name]
    for name in ("timeout_min", "array_parallelism"):
        if settings[name] < 1:
            raise ConfigError(f"{_PREFIX}{name}={settings[name]}: it must be 1 or more.")
    return dict(settings)
