"""Reads a folder of sweeps into a series of values for each point on each card."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuexp.analysis.comparing.change import TIME, metric_to_judge
from gpuexp.analysis.comparing.matching import identity_key, require_known
from gpuexp.analysis.history.sweeps import Skipped, WholeSweep, has_device, whole_sweeps
from gpuexp.errors import ConfigError
from gpuexp.results.folder.sweep import FinishedPoint
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_keys
from gpuexp.results.stored import Config
from gpuexp.results.tuning import pooled_metrics
from gpuexp.results.validity import flaw_of
from gpuexp.support.words import gist


class Card(NamedTuple):
    """A model of GPU or CPU. Some that differ in their SMs share a name."""

    name: str
    # None for a CPU.
    sm_count: int | None
    # Only if each GPU is followed by itself.
    uuid: str | None


@dataclass(frozen=True)
class Run:
    """One point in one sweep."""

    # The sweep's place among those that were read, and its folder.
    place: int
    sweep: Path
    # When the sweep began, in ISO 8601.
    created: str
    # Pooled over its repeats, whose folders these are.
    value: float
    folders: list[str]


@dataclass(frozen=True)
class Breakdown:
    """A process of the point gave no valid value."""

    place: int
    sweep: Path
    label: str
    # What the point did, as in "ended oom", and why.
    event: str
    cause: str


@dataclass
class Series:
    card: Card
    # These three are those of its latest run.
    label: str
    config: Config
    planned: Config
    runs: list[Run] = field(default_factory=list)
    # Unless the point has run whole since.
    breakdown: Breakdown | None = None


@dataclass(frozen=True)
class Readout:
    metric: Metric
    series: list[Series]
    # The sweeps that were read, oldest first.
    sweeps: list[Path]
    skipped: list[Skipped]
    # The points that broke in the latest sweep, and have no series since they never ran whole.
    never_whole: list[Breakdown]


def read_series(
    folder: Path,
    ignore: Sequence[str] = (),
    per_gpu: bool = False,
    since: str | None = None,
    metric: str = TIME.name,
) -> Readout:
    reader, sweeps, skipped = _Reader(ignore, per_gpu, metric), list[Path](), list[Skipped]()
    for sweep in whole_sweeps(folder, since, skipped):
        reader.add(len(sweeps), sweep)
        sweeps.append(sweep.path)
    series, orphans = reader.finish()
    if ignore and series:
        require_known(ignore, {key for one in series for key in flat_keys(one.config)})
    never_whole = [one for one in orphans if one.place == len(sweeps) - 1]
    return Readout(metric_to_judge(metric, reader.examples), series, sweeps, skipped, never_whole)


class _Reader:
    def __init__(self, ignore: Sequence[str], per_gpu: bool, metric: str) -> None:
        self._ignore, self._per_gpu, self._metric = tuple(ignore), per_gpu, metric
        self._series: dict[tuple[str, Card], Series] = {}
        # By planned point and card: the latest breakdown, and whether it is a fault even if the
        # point has never run. One that died early names no card.
        self._breakdowns: dict[tuple[str, Card | None], tuple[Breakdown, bool]] = {}
        # By planned point: the last time that it was free to use a GPU, and ran on a CPU.
        self._on_cpu: dict[str, Breakdown] = {}
        self._keys: dict[tuple[str, tuple[str, ...]], str] = {}
        # Records that describe the metric, or else those of the latest sweep.
        self.examples: list[Record] = []

    def add(self, place: int, sweep: WholeSweep) -> None:
        planned = {point["folder"]: point["config"] for point in sweep.folder.plan["points"]}
        repeats = defaultdict[tuple[str, Card], list[FinishedPoint]](list)
        for point in sweep.points:
            record, config = point.record, planned[point.folder.name]
            card = self._card(record) if has_device(record) else None
            breakdown = partial(Breakdown, place, sweep.path, record.point)
            if problem := self._problem(record):
                event, cause, is_fault = problem
                self._breakdowns[self._key(config), card] = breakdown(event, cause), is_fault
            elif card:
                repeats[self._key(record.config, sweep.searched_keys), card].append(point)
                if card.sm_count is None and config["placement"]["device"] != "cpu":
                    self._on_cpu[self._key(config)] = breakdown("ran on a CPU", "It found no GPU.")
        if repeats or not self._series:
            self.examples = [group[0].record for group in repeats.values()]
            self.examples = self.examples or [point.record for point in sweep.points]
        for (key, card), group in repeats.items():
            self._require_one_point(group, sweep.path)
            first, folders = group[0].record, [point.folder.name for point in group]
            value = pooled_metrics([point.record for point in group], [self._metric])[self._metric]
            runs = known.runs if (known := self._series.get((key, card))) else []
            runs.append(Run(place, sweep.path, str(sweep.folder.plan["created"]), value, folders))
            self._series[key, card] = Series(
                card, first.point, first.config, planned[folders[0]], runs
            )

    def _problem(self, record: Record) -> tuple[str, str, bool] | None:
        if record.status != "ok":
            return f"ended {record.status}", gist(record.error), record.status in FAILURE_STATUSES
        if flaw := flaw_of([record], self._metric):
            return "was invalid", f"{flaw.text}.", True
        if metric_of(record, self._metric) is None:
            return f"gave no {self._metric}", record.unavailable.get(self._metric, ""), False
        return None

    def finish(self) -> tuple[list[Series], list[Breakdown]]:
        """A point that broke never resolved its defaults, so only its plan finds its series."""
        series, by_plan, orphans = list(self._series.values()), defaultdict(list), []
        for one in series:
            by_plan[self._key(one.planned)].append(one)
        for key, breakdown in self._on_cpu.items():
            _mark_latest([one for one in by_plan[key] if one.card.sm_count], breakdown)
        for (key, card), (breakdown, is_fault) in self._breakdowns.items():
            fitting = [one for one in by_plan[key] if card in (None, one.card)]
            _mark_latest(fitting or by_plan[key], breakdown)
            if is_fault and not by_plan[key]:
                orphans.append(breakdown)
        return series, orphans

    def _key(self, config: Config, searched_keys: Sequence[str] = ()) -> str:
        """Most sweeps repeat the configs of the one before."""
        ignored = (*self._ignore, *searched_keys)
        if (typed := (repr(config), ignored)) not in self._keys:
            self._keys[typed] = identity_key(config, ignored)
        return self._keys[typed]

    def _card(self, record: Record) -> Card:
        device = record.environment["device"]
        if device["type"] != "cuda":
            return Card(device["name"], None, None)
        return Card(
            device["name"], device.get("sm_count"), device.get("uuid") if self._per_gpu else None
        )

    def _require_one_point(self, group: list[FinishedPoint], sweep: Path) -> None:
        if not (self._ignore and group[1:]):
            return
        labels = {identity_key(one.record.config, ()): one.record.point for one in group}
        if len(labels) > 1:
            first, second, *_ = labels.values()
            raise ConfigError(
                f"With those keys ignored, '{first}' and '{second}' of {sweep.name} would be one "
                "series. Ignore fewer keys."
            )


def _mark_latest(series: Sequence[Series], breakdown: Breakdown) -> None:
    """Unless the point has run whole since."""
    latest = max(series, key=lambda one: one.runs[-1].place, default=None)
    if latest and breakdown.place >= latest.runs[-1].place:
        latest.breakdown = breakdown
