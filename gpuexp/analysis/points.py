"""A sweep's points, each with its repeats pooled."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, geometric_mean, stdev

from gpuexp.analysis.derived import with_derived
from gpuexp.analysis.descriptions import dtype_text, shape_text
from gpuexp.errors import located
from gpuexp.hardware.gpu import DeviceInfo
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import FinishedPoint, SweepFolder
from gpuexp.results.labels import point_label, setting_text, short_settings, value_text
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.lookup import describe
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_keys
from gpuexp.results.statistics import confidence_interval, t_quantile
from gpuexp.results.stored import Config, Settings
from gpuexp.results.validity import Flaw, flaw_of
from gpuexp.studies.layout import Derived, Labels
from gpuexp.studies.sections import read_section
from gpuexp.studies.selection import Selection, selects
from gpuexp.studies.study import Study
from gpuexp.support.words import gist


class TooLittleDataError(Exception):
    """The message says what is missing."""


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, which has no width where none is known."""

    value: float
    low: float
    high: float
    # Several processes gave this very value.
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
    # A study's own words, which only its figures use.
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
        """Why its value of the metric is invalid. One such process is enough."""
        return flaw_of(self.records, metric)

    def why_invalid(self, metric: str = "time_s") -> str | None:
        return f"{self.label} is invalid: {flaw.text}." if (flaw := self.flaw(metric)) else None

    @property
    def is_sound(self) -> bool:
        """Whether it may win: it gave numbers, and no process failed or gave invalid ones."""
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
        """Its label, its shape and its dtype."""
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
        """Its value as it was swept, since a point that failed has no resolved value."""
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
        """Of a metric or a numeric key. Repeats give the interval; one process gives its own."""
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
        """Of a metric, as one number for all repeats."""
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


def records_of(points: Iterable[PooledPoint]) -> list[Record]:
    """One for each process of these points that gave numbers."""
    return [record for point in points for record in point.records]


def _each_file_once(settings: list[str]) -> Iterator[str]:
    """A candidate's file may have the name of its problem's."""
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


def pooled_points(sweep: SweepFolder, study: Study | None = None) -> list[PooledPoint]:
    """Every planned point, finished or not, with what `study` or else the sweep's own derives."""
    finished = {point.folder: point for point in finished_with_derived(sweep, study)}
    repeats = defaultdict(list)
    for planned in sweep.plan["points"]:
        repeats[planned["index"]].append(planned)
    points, groups = [], [group for _, group in sorted(repeats.items())]
    for group, short in zip(groups, short_settings([group[0] for group in groups]), strict=True):
        first, folders = group[0], (sweep.path / planned["folder"] for planned in group)
        done = [finished[folder] for folder in folders if folder in finished]
        points.append(
            PooledPoint(first["label"], first["arm"], first["swept"], first["config"], done, short)
        )
    return points


def finished_with_derived(
    sweep: SweepFolder, study: Study | None = None
) -> Iterator[FinishedPoint]:
    """With what `study` or else the sweep's own derives. The records' files hold none of that."""
    derived = study.derived if study else derived_of(sweep)
    return (with_derived(point, derived) for point in sweep.finished())


def derived_of(sweep: SweepFolder) -> list[Derived]:
    has_any = (sweep.plan["study"] or {}).get("derived")
    return study.derived if has_any and (study := stored_study(sweep)) else []


def partners_among(
    candidates: Iterable[PooledPoint], point: PooledPoint, named: set[str]
) -> list[PooledPoint]:
    """Those that agree with the point on every key that either sweeps, but for the named keys."""
    free = _with_sizes(named)

    def agrees(other: PooledPoint) -> bool:
        keys = _with_sizes({*point.swept, *other.swept}) - free
        shared = keys & point.settings.keys() & other.settings.keys()
        return all(point.settings[key] == other.settings[key] for key in shared)

    return list(filter(agrees, candidates))


def _with_sizes(keys: set[str]) -> set[str]:
    """Shapes agree by their sizes, however those were given."""
    if keys & {"shape.size", "shape.index"}:
        return keys - {"shape.size"} | {"shape.m", "shape.n", "shape.k"}
    return keys


def stored_study(sweep: SweepFolder) -> Study | None:
    with located(f"Cannot read the study in {sweep.path / PLAN_FILE}"):
        return read_section(Study, sweep.plan["study"]) if sweep.plan["study"] else None
