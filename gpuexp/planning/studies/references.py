"""Checks what a study's claims, figures and tables refer to, before anything runs."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from gpuexp.config.axes import axes_of_mapping
from gpuexp.config.catalog import Catalog
from gpuexp.config.values import Unquoted, read_unquoted, read_values
from gpuexp.errors import ConfigError, located
from gpuexp.results.labels import setting_text
from gpuexp.results.metrics.metric import SHARE
from gpuexp.results.metrics.own import PER_UNIT
from gpuexp.results.metrics.registry import METRICS, describe
from gpuexp.studies.claim import (
    ATLAS,
    OTHERS,
    Claim,
    Selection,
    as_selection,
    canonical_values,
    may_select,
    selection_text,
    selects,
)
from gpuexp.studies.sections import read_each
from gpuexp.studies.study import Derived, FigureSpec, StudyFile, TableSpec, require_distinct
from gpuexp.support.units import parse_quantity, unit_quantity
from gpuexp.support.words import did_you_mean

# MFU can be slightly above 1. A bound above this was probably meant as a percentage.
_LARGEST_SHARE = 2


@dataclass(frozen=True)
class References:
    catalog: Catalog
    arms: Collection[str]
    own_metrics: Sequence[str]
    # The flat config of each point, with its arm.
    settings: Sequence[dict[str, Any]]
    # False if overrides changed the study, which may then lack points that its file refers to.
    is_whole: bool
    # By name, of the derived quantities checked so far. Each may refer to the ones before it.
    derived_units: dict[str, str] = field(default_factory=dict)

    def checked(self, file: StudyFile) -> StudyFile:
        """Checks every reference, and converts selected values to their form in a config."""
        read_each("derived", self._add_derived, file.derived)
        return replace(
            file,
            claims=read_each("claim", self._claim, file.claims),
            figures=read_each("figure", self._figure, file.figures),
            tables=read_each("table", self._table, file.tables),
            labels=self._labels(file.labels),
            baseline=self._baseline(file.baseline),
        )

    @located("baseline")
    def _baseline(self, typed: dict[str, Any] | str | None) -> dict[str, list[Any]]:
        if selection := self._selection(as_selection(typed) or {}):
            self._require_a_point(selection)
            if self.is_whole and all(selects(selection, one) for one in self.settings):
                raise ConfigError("Every point has that. Name what only the baseline has.")
        return selection

    def _claim(self, claim: Claim) -> Claim:
        against = None if claim.relative_to in (ATLAS, OTHERS) else claim.relative_to
        self._require_metrics(claim.metric or None, claim.to_metric, against)
        self._require_keys(claim.across)
        unit = self._unit_of(claim.bounded)
        if unit is not None and (problem := claim.why_unit_is_wrong(unit)):
            raise ConfigError(problem)
        self._require_number(claim.x)
        stated = [abs(bound) for bound in (claim.near, claim.above, claim.below) if bound]
        if unit == SHARE and not claim.unit and max([0, *stated]) > _LARGEST_SHARE:
            raise ConfigError(f"{claim.bounded} is a share from 0 to 1. Write 50% as 0.5.")
        if claim.kind == "correlation" and max([0, *stated]) > 1:
            raise ConfigError("A correlation runs from -1 to 1. Correct the bound.")
        where, of, to = map(self._selection, (claim.where, claim.of, claim.to))
        through = list(map(self._selection, claim.through))
        claim = replace(claim, where=where, of=of, to=to, through=through)
        for selection in claim.selections:
            self._require_a_point(selection)
        return claim

    def _figure(self, figure: FigureSpec) -> FigureSpec:
        self._require_metrics(*figure.y)
        self._require_number(figure.x)
        is_shade = figure.kind != "bars" and figure.color in self._metrics
        color_key = None if is_shade else figure.color
        self._require_keys(figure.marker, color_key, *figure.rows, *figure.columns)
        self._require_a_point(where := self._selection(figure.where))
        return replace(figure, where=where)

    def _table(self, table: TableSpec) -> TableSpec:
        self._require_metrics(*table.values)
        self._require_keys(*(keys := [*table.rows, *table.columns]))
        self._require_a_point(where := self._selection(table.where))
        with located("published"):
            published = self._published(table.published, keys, where, table.values[0])
        return replace(table, where=where, published=published)

    def _published(self, typed: Any, keys: Sequence[str], where: Selection, metric: str) -> Any:
        """Rewrites `published` with keys as tables print them, and numbers in the metric's unit."""
        if not keys:
            return _published_figure(typed, self._unit_of(metric))
        if not isinstance(typed, dict):
            raise ConfigError(f"Give each value of {keys[0]} its figure, as in '{{a: 1, b: 2}}'.")
        figures = {}
        for text, figure in typed.items():
            selection = self._selection({keys[0]: Unquoted(text)})
            self._require_a_point(narrower := {**where, **selection})
            heading = self._text_in_points(keys[0], selection[keys[0]][0])
            figures[heading] = self._published(figure, keys[1:], narrower, metric)
        return figures

    @located("labels")
    def _labels(self, typed: dict[str, Any]) -> dict[str, str]:
        labels = {}
        for name, label in typed.items():
            if isinstance(label, dict | list):
                raise ConfigError(f"The label of {name} must be text, as in 'dtype=fp16: half'.")
            is_null = read_values("", label) is None
            labels[self._labelled(str(name))] = "" if is_null else str(label)
        require_distinct(labels, [name for name in labels if "=" not in name])
        for key in {name.partition("=")[0] for name in labels if "=" in name}:
            known = (f"{key}={setting_text(key, one[key])}" for one in self.settings if key in one)
            require_distinct(labels, known)
        return labels

    def _labelled(self, name: str) -> str:
        """Converts an arm, a key or a KEY=VALUE to its name in `Labels`."""
        if name in self.arms:
            return f"arm={name}"
        if "=" not in name:
            if not self._is_key(key := name.strip()):
                hint = did_you_mean(key, [*self.arms, *sorted(self._keys)])
                raise ConfigError(f"'{key}' is neither an arm nor a key of any point.{hint}")
            return key
        selection = self._selection(as_selection(name))
        if [len(values) for values in selection.values()] != [1]:
            raise ConfigError(f"{name} has several values. Give each its own label.")
        self._require_a_point(selection)
        [(key, [only])] = selection.items()
        return f"{key}={self._text_in_points(key, only)}"

    def _text_in_points(self, key: str, value: Any) -> str:
        """The value as the points write it: 1e3 selects 1000."""
        own = (one[key] for one in self.settings if key in one and one[key] == value)
        return setting_text(key, next(own, value))

    def _add_derived(self, derived: Derived) -> None:
        if derived.name in self._metrics or derived.name in self._keys:
            raise ConfigError("A metric or a key has that name. Choose another.")
        for name in derived.inputs:
            self._require_number(name, "A factor", "")
        self.derived_units[derived.name] = derived.unit

    @property
    def _metrics(self) -> list[str]:
        return [*METRICS, *PER_UNIT, *self.own_metrics, *self.derived_units]

    def _unit_of(self, name: str | None) -> str | None:
        """None if the unit is known only once there is a record."""
        if name in self.derived_units:
            return self.derived_units[name]
        return None if name in (*PER_UNIT, *self.own_metrics) else describe(name or "").unit

    @cached_property
    def _keys(self) -> set[str]:
        return {key for settings in self.settings for key in settings}

    def _is_key(self, name: str) -> bool:
        in_a_group = name.partition(".")[0] in self.catalog.files
        return name in self._keys or (in_a_group and not self.is_whole)

    def _require_keys(self, *names: str | None) -> None:
        for name in names:
            if name is not None and not self._is_key(name):
                hint = did_you_mean(name, sorted(self._keys)) or " Name a config key, or arm."
                raise ConfigError(f"No point has the key '{name}'.{hint}")

    def _require_metrics(self, *names: str | None) -> None:
        for name in names:
            if name is not None and name not in self._metrics:
                raise ConfigError(
                    f"There is no metric '{name}'.{did_you_mean(name, self._metrics)} 'gpuexp list "
                    "metrics' shows all. Declare a plugin's own under 'metrics:'."
                )

    def _require_number(
        self, name: str | None, role: str = "x", remedy: str = " Use a ratio, or bars."
    ) -> None:
        if name is None or name in self._metrics:
            return
        if not self._is_key(name):
            hint = did_you_mean(name, [*self._metrics, *sorted(self._keys)])
            raise ConfigError(f"'{name}' is neither a metric nor a key of any point.{hint}")
        if any(isinstance(settings.get(name), str | bool) for settings in self.settings):
            raise ConfigError(f"{role} must be a number, and '{name}' is not.{remedy}")

    def _selection(self, typed: dict[str, Any]) -> dict[str, list[Any]]:
        axes = axes_of_mapping(typed, self.catalog)
        self._require_keys(*(axis.key for axis in axes))
        axes = [axis.picking_from([one.get(axis.key) for one in self.settings]) for axis in axes]
        return {axis.key: canonical_values(axis.key, axis.values, self.arms) for axis in axes}

    def _require_a_point(self, selection: Selection) -> None:
        if self.is_whole and not may_select(selection, self.settings):
            raise ConfigError(
                f"No point of the study has {selection_text(selection)}. "
                "Correct the selection, or add the point to the sweep."
            )


def _published_figure(typed: Any, unit: str | None) -> float | str | None:
    """Converts a number to the metric's unit. Anything else stays text."""
    if isinstance(typed, dict | list):
        raise ConfigError("It has more levels than 'rows' and 'columns' have keys. Remove one.")
    quantity = parse_quantity(str(typed))
    if quantity and unit is not None and quantity.unit == (one := unit_quantity(unit)).unit:
        return one.count_in(quantity.value)
    value = read_unquoted("", typed) if isinstance(typed, Unquoted) else typed
    is_number = type(value) in (int, float) and math.isfinite(value)
    return float(value) if is_number else None if value is None else str(typed)
