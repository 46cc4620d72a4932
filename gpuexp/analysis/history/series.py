"""Reads the complete sweeps of a folder into a series of values for each point on each card."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gpuexp.analysis.comparing.matching import identity_key, require_known
from gpuexp.analysis.loaded import LoadedSweep
from gpuexp.errors import ConfigError
from gpuexp.results.folder import locating
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import RESULT_FILE, FinishedPoint
from gpuexp.results.metrics.derived import metric_of
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_keys
from gpuexp.results.stored import Config
from gpuexp.results.tuning import pooled_metrics
from gpuexp.results.validity import flaw_of
from gpuexp.support.words import did_you_mean, gist

# A year, optionally followed by month, day, hour, minute and second.
_DATE = re.compile(r"\d{4}([-/.]\d\d?){0,2}([ T_]\d\d?([-:]\d\d?){0,2})?")


class Card(NamedTuple):
    """A model of GPU or CPU. Models with different SM counts can have the same name."""

    name: str
    # None for a CPU.
    sm_count: int | None
    # Only under --per-gpu.
    uuid: str | None


@dataclass(frozen=True)
class Run:
    """One point in one sweep."""

    # The sweep's index among those that were read, and its folder.
    index: int
    sweep: Path
    # When the sweep began, in ISO 8601.
    created: str
    # The value is pooled over the repeats in these folders.
    value: float
    folders: list[str]


@dataclass(frozen=True)
class Failure:
    """A process of the point gave no valid value."""

    index: int
    sweep: Path
    label: str
    # What the point did, as in "ended oom", and why.
    event: str
    cause: str


@dataclass
class Series:
    card: Card
    # These three come from its latest run.
    label: str
    config: Config
    planned: Config
    runs: list[Run]
    # None if the point has succeeded since its last failure.
    failure: Failure | None = None


@dataclass(frozen=True)
class Skipped:
    sweep: Path
    # A whole sentence.
    problem: str
    # No complete sweep came after it, so the latest results are unknown.
    is_latest: bool = False


class SeriesReader:
    def __init__(self, ignore: Sequence[str], per_gpu: bool, metric: str) -> None:
        self.ignore, self._per_gpu, self.metric = tuple(ignore), per_gpu, metric
        self._series: dict[tuple[str, Card], Series] = {}
        # By planned point and card: the latest failure, and whether to report it even if the point
        # never succeeded. A point that died early has no card.
        self._failures: dict[tuple[str, Card | None], tuple[Failure, bool]] = {}
        # By planned point: the last time that it could have used a GPU, but ran on a CPU.
        self._on_cpu: dict[str, Failure] = {}
        self._keys: dict[tuple[str, tuple[str, ...]], str] = {}
        # Records that describe the metric, or else those of the latest sweep.
        self.examples: list[Record] = []
        self.sweeps, self.skipped = list[Path](), list[Skipped]()

    def read(self, folder: Path, since: str | None) -> tuple[list[Series], list[Failure]]:
        """Returns the series, and the failures of points that never succeeded."""
        if (folder / PLAN_FILE).is_file():
            raise ConfigError(
                f"{folder} is one sweep, and a history needs many. Name the folder that holds "
                f"them: {folder.absolute().parent}"
            )
        if not (paths := locating.sweep_paths(folder)):
            problem = "holds no sweep" if folder.exists() else "does not exist"
            raise ConfigError(f"{folder} {problem}. Name the output_dir of your sweeps.")
        originals, unreadable = dict[tuple[str, str], Path](), list[Skipped]()
        for path in paths[_index_of(since, paths, folder) if since else 0 :]:
            try:
                sweep = LoadedSweep.open(path, saves_memory=False)
                stamp = str(sweep.plan["id"]), str(sweep.plan["created"])
                if stamp in originals:
                    self.skipped.append(Skipped(path, f"It is a copy of {originals[stamp].name}."))
                    continue
                _require_complete(sweep)
            except ConfigError as error:
                unreadable.append(Skipped(path, str(error)))
                continue
            self._add(len(self.sweeps), sweep)
            self.sweeps.append(sweep.path)
            self.skipped += unreadable
            originals[stamp], unreadable = path, []
        for path in locating.planless_sweeps(folder):
            is_latest = not self.sweeps or locating.is_later(path, self.sweeps[-1])
            if is_latest or not since:
                self.skipped.append(Skipped(path, f"It has no {PLAN_FILE}.", is_latest))
        self.skipped += (replace(one, is_latest=True) for one in unreadable)
        return self._with_failures()

    def _add(self, index: int, sweep: LoadedSweep) -> None:
        # A tuned sweep's winners may differ in these keys from night to night.
        searched_keys = sweep.tuned.searched_keys if sweep.tuned else ()
        planned = {point["folder"]: point["config"] for point in sweep.plan["points"]}
        points = [done for point in sweep.contenders for done in point.finished]
        repeats = defaultdict[tuple[str, Card], list[FinishedPoint]](list)
        for point in points:
            record, config = point.record, planned[point.folder.name]
            card = self._card(record) if _has_device(record) else None
            failure = partial(Failure, index, sweep.path, record.point)
            if problem := self._problem(record):
                event, cause, is_fault = problem
                self._failures[self._key(config), card] = failure(event, cause), is_fault
            elif card:
                repeats[self._key(record.config, searched_keys), card].append(point)
                if card.sm_count is None and config["placement"]["device"] != "cpu":
                    self._on_cpu[self._key(config)] = failure("ran on a CPU", "It found no GPU.")
        if repeats or not self._series:
            firsts = [group[0] for group in repeats.values()]
            self.examples = [point.record for point in firsts or points]
        for (key, card), group in repeats.items():
            self._require_one_point(group, sweep.path)
            first, folders = group[0].record, [point.folder.name for point in group]
            value = pooled_metrics([point.record for point in group], [self.metric])[self.metric]
            runs = known.runs if (known := self._series.get((key, card))) else []
            runs.append(Run(index, sweep.path, str(sweep.plan["created"]), value, folders))
            plan = planned[folders[0]]
            self._series[key, card] = Series(card, first.point, first.config, plan, runs)

    def _problem(self, record: Record) -> tuple[str, str, bool] | None:
        if record.status != "ok":
            return f"ended {record.status}", gist(record.error), record.status in FAILURE_STATUSES
        if flaw := flaw_of([record], self.metric):
            return "was invalid", f"{flaw.text}.", True
        if metric_of(record, self.metric) is None:
            return f"gave no {self.metric}", record.unavailable.get(self.metric, ""), False
        return None

    def _with_failures(self) -> tuple[list[Series], list[Failure]]:
        """A failed point did not resolve its defaults, so it is matched by its planned config."""
        series, by_plan, orphans = list(self._series.values()), defaultdict(list), []
        for one in series:
            by_plan[self._key(one.planned)].append(one)
        for key, failure in self._on_cpu.items():
            _mark_latest([one for one in by_plan[key] if one.card.sm_count], failure)
        for (key, card), (failure, is_fault) in self._failures.items():
            fitting = [one for one in by_plan[key] if card in (None, one.card)]
            _mark_latest(fitting or by_plan[key], failure)
            if is_fault and not by_plan[key]:
                orphans.append(failure)
        if self.ignore and series:
            require_known(self.ignore, {key for one in series for key in flat_keys(one.config)})
        return series, orphans

    def _key(self, config: Config, searched_keys: Sequence[str] = ()) -> str:
        """Cached, since most sweeps repeat the previous one's configs."""
        ignored = (*self.ignore, *searched_keys)
        if (typed := (repr(config), ignored)) not in self._keys:
            self._keys[typed] = identity_key(config, ignored)
        return self._keys[typed]

    def _card(self, record: Record) -> Card:
        device = record.environment["device"]
        if device["type"] != "cuda":
            return Card(device["name"], None, None)
        uuid = device.get("uuid") if self._per_gpu else None
        return Card(device["name"], device.get("sm_count"), uuid)

    def _require_one_point(self, group: list[FinishedPoint], sweep: Path) -> None:
        if not (self.ignore and group[1:]):
            return
        labels = {identity_key(one.record.config, ()): one.record.point for one in group}
        if len(labels) > 1:
            first, second, *_ = labels.values()
            raise ConfigError(
                f"With those keys ignored, '{first}' and '{second}' of {sweep.name} would be one "
                "series. Ignore fewer keys."
            )


def _mark_latest(series: Sequence[Series], failure: Failure) -> None:
    """Marks the most recent of these series as failed, unless it has succeeded since."""
    latest = max(series, key=lambda one: one.runs[-1].index, default=None)
    if latest and failure.index >= latest.runs[-1].index:
        latest.failure = failure


def _index_of(since: str, paths: list[Path], folder: Path) -> int:
    """`since` is a sweep's folder or name, or a date in the measuring machine's local time."""
    names = [path.name for path in paths]
    for path in (folder / since, Path(since).expanduser()):
        if (path / PLAN_FILE).is_file() and (name := locating.locate_sweep(path).name) in names:
            return names.index(name)
    if start := _date(since.strip()):
        for index, path in enumerate(paths):
            if locating.created_at(path).replace(tzinfo=None) >= start:
                return index
        raise ConfigError(f"--since {since}: {folder} has no sweep from that date on.")
    raise ConfigError(
        f"--since {since}: {folder} has no such sweep, and it is not a date."
        f"{did_you_mean(since, names)} Name a sweep, or a date such as 2026-12-01."
    )


def _date(text: str) -> datetime | None:
    if _DATE.fullmatch(text):
        numbers = [int(number) for number in re.findall(r"\d+", text)]
        year, month, day, hour, minute, second = numbers + [1, 1, 0, 0, 0][len(numbers) - 1 :]
        with suppress(ValueError):  # such as a 13th month
            return datetime(year, month, day, hour, minute, second)
    return None


def _require_complete(sweep: LoadedSweep) -> None:
    if problem := sweep.why_incomplete:
        raise ConfigError(problem)
    for point in sweep.finished_points:
        record = point.record
        if record.status == "ok" and not (record.metrics["time_s"] > 0 and _has_device(record)):
            raise ConfigError(f"{point.folder / RESULT_FILE} lacks its time or its device.")


def _has_device(record: Record) -> bool:
    device = record.environment.get("device")
    return isinstance(device, dict) and isinstance(device.get("name"), str)
