"""The atlas: the rates that healthy cards were measured to reach."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from gpuexp.config import BUILT_IN_DIR
from gpuexp.config.values import canonical_dtype, read_values
from gpuexp.config.yaml_text import parse_yaml, read_text
from gpuexp.errors import ConfigError, located
from gpuexp.hardware.peaks import cards, product_name
from gpuexp.policies.specs import POLICY_SPECS
from gpuexp.results.record import flat_keys
from gpuexp.results.sizes import STANDARD_SIZES, parse_bytes
from gpuexp.results.stored import Settings
from gpuexp.studies.sections import read_each, read_section
from gpuexp.support.keys import must_be
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import built_in_workloads

FOLDER, SUFFIX = "atlas", ".atlas.yaml"
_SHIPPED_DIR = BUILT_IN_DIR.parent / FOLDER
_RATES_KEY = re.compile(rb"^rates:", re.MULTILINE)
# These must name a built-in option. The other groups may name a plugin's.
_BUILT_IN_ONLY = ("workload", "dtype")
_GROUPS = (*_BUILT_IN_ONLY, "policy", "inputs", "precision", "timer")
_whole_number = must_be("a whole number above 0", lambda value: value > 0 and value == int(value))
# The workloads whose config alone says what was measured, and the rate that the atlas keeps.
RATES = {
    "collective": "busbw_gb_s",
    "gemm": "tflops",
    "copy": "bandwidth_gb_s",
    "stream": "bandwidth_gb_s",
}


@dataclass(frozen=True)
class Rate:
    """A measured rate, which applies to every point that has all of these settings."""

    settings: dict[str, Any]
    metric: str
    value: float

    def __post_init__(self) -> None:
        if self.value <= 0:
            raise ConfigError("value must be above 0.")


@dataclass(frozen=True)
class Entry:
    """One card's results."""

    card: str
    sms: int
    rates: list[Rate]
    power_limit_w: float | None = None
    measured: str | None = None
    source: str | None = None
    software: dict[str, Any] = field(default_factory=dict)
    # It comes from the user's ./atlas, and not from the one that gpuexp ships.
    is_own: bool = False


def read_atlas() -> list[Entry]:
    own_dir = Path.cwd() / FOLDER
    folders = {own_dir.resolve(): True} | {_SHIPPED_DIR.resolve(): False}
    return [
        replace(_read_entry(path), is_own=is_own)
        for folder, is_own in folders.items()
        for path in sorted(folder.glob("[!.]*"))
        if _is_entry(path)
    ]


def _is_entry(path: Path) -> bool:
    """The folder's name is a common one, so it may hold other YAML files too."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    return path.stem.lower().endswith("atlas") or bool(_RATES_KEY.search(path.read_bytes()))


def _read_entry(path: Path) -> Entry:
    """Refuses any mistake, since ignoring it would silently use gpuexp's rate for the user's."""
    with located(str(path)):
        entry = read_section(Entry, parse_yaml(read_text(path)))
        rates = read_each(
            "rate", lambda r: replace(r, settings=read_settings(r.settings, r.metric)), entry.rates
        )
        return replace(entry, card=_card_name(entry), rates=rates)


def _card_name(entry: Entry) -> str:
    """The card's name as the driver gives it. An entry from `gpuexp atlas` has it already."""
    typed = product_name(entry.card)
    named = [
        card for card in cards() if typed in map(product_name, [*card.names, card.alias or ""])
    ]
    variants = [card for card in cards() if product_name(card.variant_of or "") == typed]
    if named and entry.sms not in [card.sms for card in (*named, *variants)]:
        raise ConfigError(f"sms is {entry.sms}, and {entry.card} has {named[0].sms}. Correct it.")
    if named:
        is_drivers_name = typed in map(product_name, named[0].names) and not named[0].variant_of
        return entry.card if is_drivers_name else named[0].variant_of or named[0].names[0]
    alike = [name for card in cards() if card.sms == entry.sms for name in card.names]
    if not entry.software and (hint := did_you_mean(typed, alike)):
        raise ConfigError(
            f"No known card is named '{entry.card}'.{hint} To add a new one, use gpuexp atlas."
        )
    return entry.card


def expected_rate(
    atlas: Sequence[Entry], card: str, sms: int | None, settings: Settings, metric: str
) -> float | None:
    """The lowest rate of a healthy card of this model. The user's entries replace the shipped."""
    found = [
        (not entry.is_own, rate.value)
        for entry in atlas
        if product_name(entry.card) == product_name(card) and entry.sms == sms
        for rate in entry.rates
        if rate.metric == metric
        and all(settings.get(key) == value for key, value in rate.settings.items())
    ]
    return min(found)[1] if found else None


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
