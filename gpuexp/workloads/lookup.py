"""Finds the description of a point's workload. It imports none of the user's code."""

import pkgutil
from dataclasses import fields, replace
from functools import cache
from typing import Any

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Config, Option
from gpuexp.support.components import BASE_KEY, BUILT_IN_CLASSES, SPEC_KEY, TARGET_KEY
from gpuexp.support.keys import keys_with
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.spec import BuiltInWorkload, Cost, Ranks, Size, WorkloadSpec

_RANKS_DRIVER = "gpuexp.measuring.drivers.ranks.RanksDriver"


@cache
def built_in_workloads() -> dict[str, type[BuiltInWorkload]]:
    """By their `_base_`."""
    paths = BUILT_IN_CLASSES.items()
    return {base: pkgutil.resolve_name(p) for base, p in paths if base.startswith("workload/")}


def workload_of(option: Option) -> BuiltInWorkload:
    """The built-in that the option is or extends, with the option's values."""
    kind = built_in_workloads().get(str(option.get(BASE_KEY)), BuiltInWorkload)
    return kind(**{one.name: option[one.name] for one in fields(kind) if one.name in option})


def workload_spec(option: Option) -> WorkloadSpec:
    spec = workload_of(option).spec()
    if option.get(TARGET_KEY):  # a plugin's code may use other sizes than the built-in's
        spec = replace(spec, sizes=None, is_stateless=False)
    return spec if option.get(SPEC_KEY) is None else _with_declared(spec, option)


def settings_with_role(option: Option, role: str) -> dict[str, Any]:
    return {key: option.get(key) for key in keys_with(workload_of(option), "role", role)}


def subjects_of(option: Option) -> dict[str, Any]:
    """By key: the user's function, files or model that the workload measures."""
    return settings_with_role(option, "subject")


def functions_of(option: Option) -> dict[str, str]:
    """By key, each module.function or class of the user's that the workload names."""
    driver = (option.get(SPEC_KEY) or {}).get("driver")
    return workload_spec(option).functions | ({f"{SPEC_KEY}.driver": driver} if driver else {})


def ranks_of(config: Config) -> Ranks | None:
    """None for a point that is one process."""
    return workload_spec(config["workload"]).ranks


def driver_of(config: Config) -> str | None:
    """None for the driver that runs a step alone."""
    spec = workload_spec(config["workload"])
    return _RANKS_DRIVER if spec.ranks else spec.driver


def _with_declared(inherited: WorkloadSpec, option: Option) -> WorkloadSpec:
    """Lays a plugin's `_spec_` over the spec of what it extends. A null keeps that one's value."""
    data, where = option[SPEC_KEY], f"workload.{SPEC_KEY}"
    if isinstance(data, dict):
        data = {name: value for name, value in data.items() if value is not None}
    try:
        own = msgspec.convert(data, WorkloadSpec)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{where} is not valid: {error}.") from error
    _require_known(data, WorkloadSpec, where)
    _require_known(data.get("ranks"), Ranks, f"{where}.ranks")
    _require_known(data.get("cost"), Cost, f"{where}.cost")
    for name, size in (own.sizes or {}).items():
        if not (name.isidentifier() and name[0].isalpha()):
            raise ConfigError(f"{where}.sizes: '{name}' must be letters, digits and '_'.")
        _require_known(data["sizes"][name], Size, f"{where}.sizes.{name}")
        if size and size.default is not None and size.default < 1:
            raise ConfigError(f"{where}.sizes.{name}.default must be 1 or more.")
    if own.ranks and own.ranks.count is not None and own.ranks.count < 2:
        raise ConfigError(f"{where}.ranks.count must be 2 or more.")
    if own.ranks and own.driver:
        raise ConfigError(f"{where} has ranks and a driver. Ranks have their own, so drop one.")
    for name in filter(None, (own.variant_key, *own.incidental_keys)):
        if name not in option:
            hint = did_you_mean(name, option)
            raise ConfigError(f"{where} names '{name}', which is no key of this workload.{hint}")
    return replace(inherited, **{name: getattr(own, name) for name in data})


def _require_known(section: dict[str, Any] | None, kind: type, where: str) -> None:
    known = [field.name for field in fields(kind)]
    for name in section or {}:
        if name not in known:
            hint = did_you_mean(name, known) or f" The keys are {', '.join(known)}."
            raise ConfigError(f"{where} has no key '{name}'.{hint}")
