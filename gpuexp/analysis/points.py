"""A sweep's points, each with its repeats pooled."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from statistics import stdev
from typing import TypeVar

from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.labels import point_label, setting_text, value_text
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.registry import describe, why_incomparable
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_keys
from gpuexp.results.statistics import confidence_interval, t_quantile
from gpuexp.results.stored import Config, Method, Settings
from gpuexp.results.validity import Flaw, flaw_of
from gpuexp.studies.claim import Selection, selection_text, selects
from gpuexp.studies.study import Labels, Setting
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

    def over(self, other: "Estimate") -> "Estimate":
        """The ratio, with the widest interval that the two allow. `other` must lie above 0."""
        ends = [a / b for a in (self.low, self.high) for b in (other.low, other.high)]
        is_unanimous = self.is_unanimous and other.is_unanimous
        return Estimate(self.value / other.value, min(ends), max(ends), is_unanimous)


@dataclass(frozen=True, eq=False)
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

    @cached_property
    def records(self) -> list[Record]:
        """One for each process that gave numbers."""
        return [point.record for point in self.measured]

    @property
    def status(self) -> str:
        """It is ok if any process gave numbers."""
        done = self.measured or self.finished
        return done[0].record.status if done else "not run"

    @property
    def method(self) -> Method:
        """Of the first process that gave numbers. Empty if none did."""
        return self.records[0].method if self.records else {}

    @property
    def finding_codes(self) -> list[str]:
        return list(dict.fromkeys(code for record in self.records for code in record.finding_codes))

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
    def description(self) -> str:
        details = [self.settings.get("dtype")]
        if self.records:
            details = [shape_text(self.records[0]), dtype_text(self.records[0])]
        return " · ".join(filter(None, [self.label, *details]))

    def short_label(self, without: Collection[str] = (), only: Collection[str] = ()) -> str:
        """`without` and `only` hold swept keys. The arm is left out under `only`."""
        if only:
            texts = {key: f"{key}={value_text(self.settings.get(key))}" for key in only}
            return " ".join(self.short_settings.get(key, text) for key, text in texts.items())
        parts = [self.worded("arm", self.arm)] if self.arm and self.label_names_arm else []
        for text in (self.worded(k, t) for k, t in self.short_settings.items() if k not in without):
            value = text.partition("=")[2]
            # A candidate's file is left out if it has the same name as the problem's.
            if not (value.endswith(".py") and any(part.endswith(f"={value}") for part in parts)):
                parts.append(text)
        label = (", " if self.labels else " ").join(filter(None, parts))
        return label or ("" if without else self.label)

    def setting(self, key: str) -> Setting:
        """A swept value is taken from the plan, since a failed point has no resolved value."""
        value = self.swept.get(key, self.settings.get(key))
        in_config = self._planned_settings.get(key, value) if key in self.swept else value
        return Setting(key, setting_text(key, value), setting_text(key, in_config))

    def worded(self, key: str, otherwise: str) -> str:
        """The study's label for this point's value of the key."""
        label = self.setting(key).label(self.labels) if self.labels else None
        return otherwise if label is None else label

    def label_without(self, *keys: str) -> str:
        return point_label({k: v for k, v in self.swept.items() if k not in keys}, self.arm)

    def is_in(self, selection: Selection) -> bool:
        return not selection or selects(selection, self.settings, self._planned_settings)

    @cached_property
    def _planned_settings(self) -> Settings:
        return flat_keys(self.planned)

    def metric(self, name: str) -> Metric:
        return describe(name, self.records)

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
        metric = self.metric(name)
        if len(values) > 1:
            return _across_processes(values, metric)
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
        return max(values) if self.metric(name).shows_worst else self.value(name)

    def metric_text(self, name: str, digits: int = 3) -> str:
        value = self.shown_value(name)
        return "-" if value is None else self.metric(name).text(value, digits)

    def why_lacking(self, name: str) -> str:
        if not self.finished:
            return f"{self.label} did not run."
        if not self.records:
            return f"{self.label} is {self.status}: {gist(self.finished[0].record.error)}"
        return f"{self.label} has no {name}. {self.records[0].unavailable.get(name, '')}".strip()


class Points(list[PooledPoint]):
    """Some or all of a sweep's points."""

    def having(self, test: Callable[[PooledPoint], object]) -> "Points":
        return Points(filter(test, self))

    @property
    def measured(self) -> "Points":
        return self.having(lambda point: point.records)

    @property
    def records(self) -> list[Record]:
        return [record for point in self for record in point.records]

    @property
    def swept_keys(self) -> list[str]:
        return list(dict.fromkeys(key for point in self for key in point.swept))

    @property
    def device_names(self) -> list[str]:
        return list(dict.fromkeys(point.device["name"] for point in self if point.device))

    def metric(self, name: str) -> Metric:
        return describe(name, self.records)

    def value_counts(self) -> dict[str, int]:
        """How many values the arm and each swept key take."""
        return {key: len(self.by_keys([key])) for key in ("arm", *self.swept_keys)}

    def by(self, key: Callable[[PooledPoint], _Key]) -> dict[_Key, "Points"]:
        return {name: Points(each) for name, each in grouped((key(p), p) for p in self).items()}

    def by_keys(self, keys: Collection[str]) -> list["Points"]:
        return [*self.by(lambda p: tuple(value_text(p.settings.get(k)) for k in keys)).values()]

    def selected(self, selection: Selection) -> "Points":
        if not (selected := self.having(lambda point: point.is_in(selection))):
            raise TooLittleDataError(f"No point of this run has {selection_text(selection)}.")
        return selected

    def require_same_units(self, *names: str | None) -> None:
        for name in filter(None, names):
            if reason := why_incomparable(name, self.records):
                raise TooLittleDataError(reason)

    def partners_of(self, point: PooledPoint, named: set[str]) -> "Points":
        """Those that agree with the point on every swept key except the named ones."""
        free = _with_sizes(named)

        def agrees(other: PooledPoint) -> bool:
            keys = _with_sizes({*point.swept, *other.swept}) - free
            shared = keys & point.settings.keys() & other.settings.keys()
            return all(point.settings[key] == other.settings[key] for key in shared)

        return self.having(agrees)


def grouped(pairs: Iterable[tuple[_Key, _Item]]) -> dict[_Key, list[_Item]]:
    """Collects the items of each key, in the order in which the keys first occur."""
    groups: dict[_Key, list[_Item]] = {}
    for key, item in pairs:
        groups.setdefault(key, []).append(item)
    return groups


def _across_processes(values: list[float], metric: Metric) -> Estimate:
    value = metric.pooled(values)
    if metric.repeats in ("min", "max") or min(values) == max(values):
        return Estimate(value, value, value, is_unanimous=min(values) == max(values))
    if metric.repeats == "geometric" and (interval := confidence_interval(value, values)):
        return Estimate(value, interval.low, interval.high)
    margin = t_quantile(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return Estimate(value, value - margin, value + margin)


def _with_sizes(keys: set[str]) -> set[str]:
    """Shapes are compared by m, n and k, even if they were swept by size or by index."""
    if keys & {"shape.size", "shape.index"}:
        return keys - {"shape.size"} | {"shape.m", "shape.n", "shape.k"}
    return keys
