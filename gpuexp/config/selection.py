"""Selections: mappings from a config key, or `arm`, to the values that it may have."""

from collections.abc import Collection, Mapping
from typing import Any

from gpuexp.config.axes import option_named
from gpuexp.config.catalog import Catalog
from gpuexp.config.labels import value_text
from gpuexp.config.shapes import parse_bytes
from gpuexp.config.suggest import did_you_mean
from gpuexp.errors import ConfigError

Selection = Mapping[str, list[Any]]


def selects(selection: Selection, *settings: Mapping[str, Any]) -> bool:
    """A point may be known by several settings: as it was planned, and as it ran."""
    return all(
        any(key in known and known[key] in values for known in settings)
        for key, values in selection.items()
    )


def selection_text(selection: Selection) -> str:
    parts = (f"{key}={','.join(map(value_text, values))}" for key, values in selection.items())
    return " ".join(parts) or "every point"


def canonical_values(key: str, typed: Any, catalog: Catalog, arms: Collection[str]) -> list[Any]:
    """The values as a point's config holds them, however they were typed."""
    values = typed if isinstance(typed, list) else [typed]
    if key == "arm" or key in catalog.files:
        values = [name.strip() for value in values for name in str(value).split(",")]
    if key == "arm":
        for name in values:
            if name not in arms:
                known = f"The arms are {', '.join(arms)}." if arms else "The study has none."
                raise ConfigError(f"There is no arm '{name}'.{did_you_mean(name, arms)} {known}")
    elif key in catalog.files:
        return [option_named(catalog, key, value) for value in values]
    elif key == "shape.bytes":
        return [value and parse_bytes(str(value)) for value in values]
    return values
