"""A sweep's points, each with its repeats pooled."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, geometric_mean, stdev
from typing import TypeVar

from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.labels import point_label, setting_text, value_text
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.registry import describe, why_incomparable
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_keys
from gpuexp.results.statistics import confidence_interval, t_quantile
from gpuexp.results.stored import Config, Settings
from gpuexp.results.validity import Flaw, flaw_of
from gpuexp.studies.claim import Selection, selection_text, selects
from gpuexp.studies.study import Labels
from gpuexp.support.words import gist

_Key = TypeVar("_Key")
_Item = TypeVar("_Item")


class TooLittleDataError(Exception):
    """A claim, a table or a figure lacks data. The message says which."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval. If no interval is known, both ends are the value."""

    value: float
    low: float
    high: float
    # Several processes gave exactly this value.
    is_unanimous: bool = False

    @property
    def interval(self) -> list[float] | None:
        return [self.low, self.high] if self.low < self.high else None


@dataclass(frozen=True)
class PooledPoint:
    label: str
    arm: str | None
    swept: Settings
    planned: Config
    finished: list[FinishedPoint]
    # By swept key, a brief KEY=VALUE.
    short_settings: dict[str, str] = field(default_factory=dict)
    label_names_arm: bool = True
    # The study's labels for keys and values. Only figures use them.
    labels: Labels = field(default_factory=dict)

    @cached_property
    def measured(self) -> list[FinishedPoint]:
        return [point for point in self.finished if point.record.status == "ok"]

    @property
    def records(self) -> list[Record]:
        """One for each process that gave numbers."""
        return [point.record for point in self.measured]

    @property
    def failures(self) -> list[str]:
        """The status of each process that crashed, or ran out of memory or time."""
        statuses = (point.record.status for point in self.finished)
        return [status for status in statuses if status in FAILURE_STATUSES]

    def flaw(self, metric: str = "time_s") -> Flaw | None:
        """The finding, in any of its processes, that makes this metric invalid."""
        return flaw_of(self.records, metric)

    def why_invalid(self, metric: str = "time_s") -> str | None:
        return f"{self.label} is invalid: {flaw.text}." if (flaw := self.flaw(metric)) else None

    @property
    def is_sound(self) -> bool:
        """It was measured, and no process failed or is invalid. Only such a point is ranked."""
        return bool(self.records) and not self.failures and not self.flaw()

    @property
    def is_on_gpu(self) -> bool:
        return any(record.environment["device"]["type"] == "cuda" for record in self.records)

    @property
    def is_unsupported(self) -> bool:
        return {point.record.status for point in self.finished} == {"unsupported"}

    @property
    def config(self) -> Config:
        """As it was resolved, or as it was planned if no process gave numbers."""
        return self.records[0].config if self.records else self.planned

    @cached_property
    def settings(self) -> Settings:
        return flat_keys(self.config) | {"arm": self.arm}

    @property
    def device(self) -> DeviceInfo | None:
        devices = (point.record.environment.get("device") for point in self.finished)
        return next(filter(None, devices), None)

    @property
    def shape_text(self) -> str | None:
        return shape_text(self.records[0]) if self.records else None

    @property
    def description(self) -> str:
        dtype = dtype_text(self.records[0]) if self.records else self.settings.get("dtype")
        return " · ".join(filter(None, [self.label, self.shape_text, dtype]))

    def short_label(self, without: Collection[str] = (), only: Collection[str] = ()) -> str:
        """`without` and `only` hold swept keys. The arm is left out under `only`."""
        if only:
            named = ((key, self.settings.get(key)) for key in only)
            return " ".join(
                self.short_settings.get(k, f"{k}={value_text(value)}") for k, value in named
            )
        parts = [
            self.worded(k, text) for k, text in self.short_settings.items() if k not in without
        ]
        arm = self.worded("arm", self.arm) if self.arm and self.label_names_arm else None
        label = (", " if self.labels else " ").join(filter(None, [arm, *_each_file_once(parts)]))
        return label or ("" if without else self.label)

    def text_of(self, key: str) -> str:
        """The key's value as it was swept, since a failed point has no resolved value."""
        return setting_text(key, self.swept.get(key, self.settings.get(key)))

    def worded(self, key: str, otherwise: str) -> str:
        """The study's label for this point's value of the key."""
        return (
            self.labels.get(f"{key}={self.text_of(key)}", otherwise) if self.labels else otherwise
        )

    def label_without(self, *keys: str) -> str:
        return point_label({k: v for k, v in self.swept.items() if k not in keys}, self.arm)

    def is_in(self, selection: Selection) -> bool:
        return not selection or selects(selection, self.settings, self._planned_settings)

    @cached_property
    def _planned_settings(self) -> Settings:
        return flat_keys(self.planned)

    def values(self, metric: str) -> list[float]:
        values = (metric_of(record, metric) for record in self.records)
        return [value for value in values if isinstance(value, int | float)]

    def estimate(self, name: str) -> Estimate | None:
        """A metric or a numeric key. The interval is across repeats, or else within the process."""
        setting, values = self.settings.get(name), self.values(name)
        if isinstance(setting, int | float) and not isinstance(setting, bool):
            return Estimate(setting, setting, setting)
        if not values:
            return None
        metric = describe(name, self.records)
        if len(values) > 1:
            return _across_processes(values, metric.repeats)
        factor = 1 + sum(self.values(metric.interval_from)[:1])
        low, high = sorted([values[0] / factor, values[0] * factor])
        return Estimate(values[0], low, high)

    def required(self, name: str) -> Estimate:
        if (estimate := self.estimate(name)) is None:
            raise TooLittleDataError(self.why_lacking(name))
        if name not in self.settings and (problem := self.why_invalid(name)):
            raise TooLittleDataError(problem)
        return estimate

    def value(self, name: str) -> float:
        """NaN if the point lacks it."""
        estimate = self.estimate(name)
        return estimate.value if estimate else math.nan

    def shown_value(self, name: str) -> float | None:
        """The one value that a table shows for all repeats."""
        if not (values := self.values(name)):
            return None
        return max(values) if describe(name, self.records).shows_worst else self.value(name)

    def metric_text(self, name: str) -> str:
        value = self.shown_value(name)
        return "-" if value is None else describe(name, self.records).text(value, 4)

    def why_lacking(self, name: str) -> str:
        if not self.finished:
            return f"{self.label} did not run."
        if not self.records:
            record = self.finished[0].record
            return f"{self.label} is {record.status}: {gist(record.error)}"
        return f"{self.label} has no {name}. {self.records[0].unavailable.get(name, '')}".strip()


def grouped(pairs: Iterable[tuple[_Key, _Item]]) -> dict[_Key, list[_Item]]:
    """Collects the items of each key, in the order in which the keys first occur."""
    groups: dict[_Key, list[_Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def selected_by(selection: Selection, points: Sequence[PooledPoint]) -> list[PooledPoint]:
    if not (selected := [point for point in points if point.is_in(selection)]):
        raise TooLittleDataError(f"No point of this run has {selection_text(selection)}.")
    return selected


def require_same_units(names: Iterable[str | None], points: Sequence[PooledPoint]) -> None:
    for name in filter(None, names):
        if reason := why_incomparable(name, records_of(points)):
            raise TooLittleDataError(reason)


def swept_keys(points: Iterable[PooledPoint]) -> list[str]:
    return list(dict.fromkeys(key for point in points for key in point.swept))


def records_of(points: Iterable[PooledPoint]) -> list[Record]:
    """One for each process of these points that gave numbers."""
    return [record for point in points for record in point.records]


def _each_file_once(settings: list[str]) -> Iterator[str]:
    """Leaves out a candidate's file if it has the same name as the problem's."""
    values = [setting.partition("=")[2] for setting in settings]
    for place, (setting, value) in enumerate(zip(settings, values, strict=True)):
        if not (value.endswith(".py") and value in values[:place]):
            yield setting


def _across_processes(values: list[float], pooling: str) -> Estimate:
    if pooling in ("min", "max") or min(values) == max(values):
        extreme = min(values) if pooling == "min" else max(values)
        return Estimate(extreme, extreme, extreme, is_unanimous=min(values) == max(values))
    is_geometric = pooling == "geometric" and min(values) > 0
    if is_geometric and (interval := confidence_interval(geometric_mean(values), values)):
        return Estimate(geometric_mean(values), interval.low, interval.high)
    mean = fmean(values)
    margin = t_quantile(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(mean, mean - margin, mean + margin)


def partners_among(
    candidates: Iterable[PooledPoint], point: PooledPoint, named: set[str]
) -> list[PooledPoint]:
    """The candidates that agree with the point on every swept key except the named ones."""
    free = _with_sizes(named)

    def agrees(other: PooledPoint) -> bool:
        keys = _with_sizes({*point.swept, *other.swept}) - free
        shared = keys & point.settings.keys() & other.settings.keys()
        return all(point.settings[key] == other.settings[key] for key in shared)

    return list(filter(agrees, candidates))


def _with_sizes(keys: set[str]) -> set[str]:
    """Shapes are compared by m, n and k, even if they were swept by size or by index."""
    if keys & {"shape.size", "shape.index"}:
        return keys - {"shape.size"} | {"shape.m", "shape.n", "shape.k"}
    return keys
