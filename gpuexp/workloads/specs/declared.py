"""The spec that a plugin declares as data, under `_spec_` in its option's file.

It is stored with the config, so the runner and the reports read it without the plugin's code.
"""

from dataclasses import fields, replace
from typing import Annotated, Any

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.results.stored import Option
from gpuexp.support.components import SPEC_KEY
from gpuexp.support.suggest import did_you_mean
from gpuexp.workloads.specs.spec import Cost, Ranks, Size, WorkloadSpec

_SizeName = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z]\w*$")]


class _Declared(msgspec.Struct):
    """None keeps what the plugin inherits."""

    sizes: dict[_SizeName, Size | None] | None = None
    metrics: list[str] | None = None
    variant_key: str | None = None
    incidental_keys: list[str] | None = None
    needs_own_process: bool | None = None
    ranks: Ranks | None = None
    cost: Cost | None = None
    driver: str | None = None


def with_declared(inherited: WorkloadSpec, option: Option) -> WorkloadSpec:
    declared = _read(option)
    changes: dict[str, Any] = {
        name: getattr(declared, name) for name in ("metrics", "variant_key", "incidental_keys")
    }
    if declared.sizes is not None:
        changes["sizes"] = {name: size or Size() for name, size in declared.sizes.items()}
    if declared.needs_own_process is not None:
        changes["needs_own_process"] = lambda _: declared.needs_own_process
    if declared.ranks is not None:
        changes["ranks"] = lambda _: declared.ranks
    if driver := declared.driver:
        changes["driver"] = driver
        changes["user_modules"] = lambda one: {
            **inherited.user_modules(one),
            f"{SPEC_KEY}.driver": driver,
        }
    if declared.cost is not None:
        changes["cost"] = lambda *_: declared.cost
    return replace(inherited, **{name: new for name, new in changes.items() if new is not None})


def _read(option: Option) -> _Declared:
    data, where = option[SPEC_KEY], f"workload.{SPEC_KEY}"
    try:
        declared = msgspec.convert(data, _Declared)
    except msgspec.ValidationError as error:
        raise ConfigError(f"{where} is not valid: {error}.") from error
    _require_known(data, list(_Declared.__struct_fields__), where)
    for name, kind in (("ranks", Ranks), ("cost", Cost)):
        _require_known(data.get(name), _field_names(kind), f"{where}.{name}")
    for name, size in (declared.sizes or {}).items():
        _require_known(data["sizes"][name], _field_names(Size), f"{where}.sizes.{name}")
        if size and size.default is not None and size.default < 1:
            raise ConfigError(f"{where}.sizes.{name}.default must be 1 or more.")
    if declared.ranks and declared.ranks.count is not None and declared.ranks.count < 2:
        raise ConfigError(f"{where}.ranks.count must be 2 or more.")
    if declared.ranks and declared.driver:
        raise ConfigError(
            f"{where} has both ranks and a driver. Ranks have their own, so drop one."
        )
    for name in filter(None, (declared.variant_key, *(declared.incidental_keys or ()))):
        if name not in option:
            raise ConfigError(
                f"{where} names '{name}', which is no key of this workload."
                f"{did_you_mean(name, option)}"
            )
    return declared


def _field_names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def _require_known(section: dict[str, Any] | None, known: list[str], where: str) -> None:
    for name in section or {}:
        if name not in known:
            hint = did_you_mean(name, known) or f" The keys are {', '.join(known)}."
            raise ConfigError(f"{where} has no key '{name}'.{hint}")
