"""Reads the settings of an atlas's rate into the form that a point's config has."""

from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

from gpuexp.config.shipped import BUILT_IN_DIR
from gpuexp.config.words import canonical_dtype, read_all
from gpuexp.errors import ConfigError
from gpuexp.planning.shapes import parse_bytes
from gpuexp.policies import specs as policies
from gpuexp.results.record import flat_keys
from gpuexp.results.sizes import STANDARD_SIZES
from gpuexp.results.stored import Settings
from gpuexp.support.suggest import did_you_mean
from gpuexp.workloads.specs import lookup as workloads

_OPTIONS_OF_GPUEXP = ("workload", "dtype")
# A plugin may add options to these.
_OPEN_GROUPS = ("policy", "inputs", "precision", "timer")
_RATES = {spec.name: spec for spec in workloads.BUILT_IN if spec.atlas_metric}


def read_settings(typed: dict[str, Any], metric: str) -> Settings:
    settings = {key: read_all(key, value) for key, value in flat_keys(typed).items()}
    for group in settings.keys() & {*_OPTIONS_OF_GPUEXP, *_OPEN_GROUPS}:
        settings[group] = _option(group, str(settings[group]))
    specs = [spec for name, spec in _RATES.items() if settings.get("workload", name) == name]
    if metric not in (metrics := sorted({str(spec.atlas_metric) for spec in specs})):
        raise ConfigError(f"metric is '{metric}', and must be {' or '.join(metrics)}.")
    schemas = [("workload", spec.keys) for spec in specs]
    schemas += [("policy", spec.keys) for spec in policies.BUILT_IN]
    checks = {
        f"{group}.{field.name}": field.metadata.get("check")
        for group, schema in schemas
        if schema
        for field in fields(schema)
    }
    checks |= {f"shape.{name}": _whole_number for name in (*STANDARD_SIZES, "size")}
    if "shape.bytes" in settings:
        settings["shape.bytes"] = parse_bytes(str(settings["shape.bytes"]))
    for key in settings.keys() - {*_OPTIONS_OF_GPUEXP, *_OPEN_GROUPS}:
        if key not in checks:
            hint = did_you_mean(key, [*checks, *_OPTIONS_OF_GPUEXP, *_OPEN_GROUPS])
            raise ConfigError(f"No point has the key '{key}'.{hint}")
        if isinstance(settings[key], str):
            settings[key] = settings[key].lower()
        expected: str | None = "a number"
        with suppress(TypeError):
            expected = check(settings[key]) if (check := checks[key]) else None
        if expected:
            raise ConfigError(f"{key} is {settings[key]}, and must be {expected}.")
    # A point has its three sizes whether or not it was given shape.size.
    size = settings.pop("shape.size", None)
    return {f"shape.{name}": size for name in "mnk" if size} | settings


def _whole_number(value: Any) -> str | None:
    return None if value > 0 and value == int(value) else "a whole number above 0"


def _option(group: str, typed: str) -> str:
    name = canonical_dtype(typed) if group == "dtype" else typed.lower()
    options = list(_RATES) if group == "workload" else _built_in_options(group)
    if name in options:
        return name
    if (hint := did_you_mean(name, options)) or group in _OPTIONS_OF_GPUEXP:
        raise ConfigError(f"{group} is '{typed}', and must be one of {', '.join(options)}.{hint}")
    return typed


@cache
def _built_in_options(group: str) -> list[str]:
    return sorted(path.stem for path in (BUILT_IN_DIR / group).glob("*.yaml"))
