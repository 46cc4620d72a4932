"""Selections: mappings from a config key, or `arm`, to the values that it may have."""

from collections.abc import Collection, Iterable, Mapping
from functools import cache
from typing import Any

from gpuexp.errors import ConfigError
from gpuexp.policies.specs import POLICY_SPECS
from gpuexp.results.labels import value_text
from gpuexp.results.sizes import parse_bytes
from gpuexp.support.keys import keys_with
from gpuexp.support.words import did_you_mean
from gpuexp.workloads.lookup import built_in_workloads

Selection = Mapping[str, list[Any]]


def selects(selection: Selection, *settings: Mapping[str, Any]) -> bool:
    """Whether a point is selected. It may have two sets of settings: as planned, and as run."""
    return all(
        any(key in known and known[key] in values for known in settings)
        for key, values in selection.items()
    )


def may_select(selection: Selection, planned: Iterable[Mapping[str, Any]]) -> bool:
    """Whether any planned point is selected, or may be once its null and auto keys are resolved."""

    def may_have(settings: Mapping[str, Any], key: str) -> bool:
        return key in settings and (settings[key] in selection[key] or _is_open(settings, key))

    return any(all(may_have(settings, key) for key in selection) for settings in planned)


def _is_open(settings: Mapping[str, Any], key: str) -> bool:
    """Whether the key's value leaves the choice to the workload or the policy."""
    if key.startswith("shape."):
        return settings[key] is None and key != "shape.size"
    return settings[key] in (None, "auto") and key in _open_keys()


@cache
def _open_keys() -> set[str]:
    kinds = [*built_in_workloads().items(), *POLICY_SPECS.items()]
    return {f"{b.split('/')[0]}.{k}" for b, kind in kinds for k in keys_with(kind, "open", True)}


def selection_text(selection: Selection) -> str:
    parts = (f"{key}={','.join(map(value_text, values))}" for key, values in selection.items())
    return " ".join(parts) or "every point"


def canonical_values(key: str, values: list[Any], arms: Collection[str] = ()) -> list[Any]:
    """Converts an axis's values to their form in a point's config."""
    if key == "shape.bytes":
        return [value and parse_bytes(str(value)) for value in values]
    if key != "arm":
        return values
    for name in map(str, values):
        if name not in arms:
            known = f"The arms are {', '.join(arms)}." if arms else "The study has none."
            raise ConfigError(f"There is no arm '{name}'.{did_you_mean(name, arms)} {known}")
    return list(map(str, values))
