"""Reads the settings of an atlas's rate into the form that a point's config has."""

from contextlib import suppress
from dataclasses import fields
from functools import cache
from typing import Any

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.values import canonical_dtype, read_values
from gpuexp.errors import ConfigError
from gpuexp.policies.specs import POLICY_SPECS
from gpuexp.results.record import flat_keys
from gpuexp.results.sizes import STANDARD_SIZES, parse_bytes
from gpuexp.results.stored import Settings
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import built_in_workloads

# These must name a built-in option. The other groups may name a plugin's.
_BUILT_IN_ONLY = ("workload", "dtype")
_GROUPS = (*_BUILT_IN_ONLY, "policy", "inputs", "precision", "timer")
# The workloads whose config alone says what was measured, and the rate that the atlas keeps.
RATES = {
    "collective": "busbw_gb_s",
    "gemm": "tflops",
    "copy": "bandwidth_gb_s",
    "stream": "bandwidth_gb_s",
}


def read_settings(typed: dict[str, Any], metric: str) -> Settings:
    """Checks the settings of a rate, and converts them to their form in a point's config."""
    settings = {key: read_values(key, value) for key, value in flat_keys(typed).items()}
    for group in settings.keys() & set(_GROUPS):
        settings[group] = _option(group, str(settings[group]))
    names = [name for name in RATES if settings.get("workload", name) == name]
    if metric not in (metrics := sorted({RATES[name] for name in names})):
        raise ConfigError(f"metric is '{metric}', and must be {' or '.join(metrics)}.")
    schemas: list[tuple[str, type]] = [("policy", spec) for spec in POLICY_SPECS.values()]
    schemas += [("workload", built_in_workloads()[f"workload/{name}"]) for name in names]
    checks = {
        f"{group}.{field.name}": field.metadata.get("check")
        for group, schema in schemas
        for field in fields(schema)
    }
    checks |= {f"shape.{name}": _whole_number for name in (*STANDARD_SIZES, "size")}
    if "shape.bytes" in settings:
        settings["shape.bytes"] = parse_bytes(str(settings["shape.bytes"]))
    for key in settings.keys() - set(_GROUPS):
        if key not in checks:
            hint = did_you_mean(key, [*checks, *_GROUPS])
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
    options = list(RATES) if group == "workload" else _built_in_options(group)
    if name in options:
        return name
    if (hint := did_you_mean(name, options)) or group in _BUILT_IN_ONLY:
        raise ConfigError(f"{group} is '{typed}', and must be one of {', '.join(options)}.{hint}")
    return typed


@cache
def _built_in_options(group: str) -> list[str]:
    return sorted(path.stem for path in (BUILT_IN_DIR / group).glob("*.yaml"))
