"""Reads a folder of sweeps into a series of times for each point on each card."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from gpuexp.analysis.comparing.matching import identity_key, require_known
from gpuexp.errors import ConfigError
from gpuexp.results.folder.locating import PLAN_FILE, locate_sweep, sweep_paths
from gpuexp.results.folder.sweep import RESULT_FILE, DamagedPoint, FinishedPoint, SweepFolder
from gpuexp.results.record import Record, flat_keys
from gpuexp.results.stored import Config
from gpuexp.support.suggest import did_you_mean
from gpuexp.support.words import gist


class Card(NamedTuple):
    """A model of GPU or CPU. Some that differ in their SMs share a name."""

    name: str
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
    # The geometric mean over its repeats, whose folders these are.
    time_s: float
    folders: list[str]


@dataclass(frozen=True)
class Breakdown:
    """A process of the point gave no time."""

    place: int
    sweep: Path
    status: str
    error: str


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
class Skipped:
    sweep: Path
    # A whole sentence.
    problem: str
    # No whole sweep came after it.
    is_latest: bool = False


@dataclass(frozen=True)
class Readout:
    series: list[Series]
    # The sweeps that were read, oldest first.
    sweeps: list[Path]
    skipped: list[Skipped]


def read_series(
    folder: Path, ignore: Sequence[str] = (), per_gpu: bool = False, since: str | None = None
) -> Readout:
    paths = _sweeps_in(folder)
    reader, sweeps = _Reader(ignore, per_gpu), list[Path]()
    skipped = [] if since else list(_without_plan(folder))
    after_last_whole = len(skipped)
    for path in paths[_place_of(since, paths, folder) if since else 0 :]:
        try:
            points = _whole_points(sweep := SweepFolder.open(path, saves_memory=False))
        except ConfigError as error:
            skipped.append(Skipped(path, str(error)))
            continue
        reader.add(len(sweeps), path, sweep, points)
        sweeps.append(path)
        after_last_whole = len(skipped)
    series = reader.finish()
    if ignore and series:
        require_known(ignore, {key for one in series for key in flat_keys(one.config)})
    latest = [Skipped(one.sweep, one.problem, True) for one in skipped[after_last_whole:]]
    return Readout(series, sweeps, skipped[:after_last_whole] + latest)


def _sweeps_in(folder: Path) -> list[Path]:
    if (folder / PLAN_FILE).exists():
        raise ConfigError(
            f"{folder} is one sweep, and a history needs many. Name the folder that holds them: "
            f"{folder.absolute().parent}"
        )
    if not (paths := sweep_paths(folder)):
        problem = "holds no sweep" if folder.exists() else "does not exist"
        raise ConfigError(f"{folder} {problem}. Name the output_dir of your sweeps.")
    return paths


def _without_plan(folder: Path) -> Iterator[Skipped]:
    for path in sorted(folder.iterdir()):
        if not (path / PLAN_FILE).exists() and any(path.glob(f"[0-9]*/{RESULT_FILE}")):
            yield Skipped(path, f"It has no {PLAN_FILE}.")


def _place_of(since: str, paths: list[Path], folder: Path) -> int:
    """`since` is a sweep's folder or name, or how a folder's name begins, such as a date."""
    names = [path.name for path in paths]
    for path in (folder / since, Path(since).expanduser()):
        if (path / PLAN_FILE).exists() and (name := locate_sweep(path).name) in names:
            return names.index(name)
    is_date = since[:4].isdigit() and since[4:5] in ("", "-")
    later = (place for place, name in enumerate(names) if name[:4].isdigit() and name >= since)
    if is_date and (place := next(later, None)) is not None:
        return place
    raise ConfigError(
        f"--since {since}: {folder} has no such sweep, and none from such a date on."
        f"{did_you_mean(since, names)} Name a sweep, or a date such as 2026-12-01."
    )


def _whole_points(sweep: SweepFolder) -> list[FinishedPoint]:
    points = []
    for point in sweep.read_points(saves_memory=False):
        if isinstance(point, DamagedPoint):
            raise ConfigError(point.problem)
        record = point.record
        if record.status == "ok" and not (record.metrics["time_s"] > 0 and _has_device(record)):
            raise ConfigError(f"{point.folder / RESULT_FILE} lacks its time or its device.")
        points.append(point)
    if len(points) < (planned := len(sweep.plan["points"])):
        raise ConfigError(f"It is unfinished, with {len(points)} of {planned} measurements.")
    return points


def _has_device(record: Record) -> bool:
    device = record.environment.get("device")
    return isinstance(device, dict) and isinstance(device.get("name"), str)


class _Reader:
    def __init__(self, ignore: Sequence[str], per_gpu: bool) -> None:
        self._ignore, self._per_gpu = ignore, per_gpu
        self._series: dict[tuple[str, Card], Series] = {}
        # The latest of each planned point on each card. One that died early names no card.
        self._breakdowns: dict[tuple[str, Card | None], Breakdown] = {}
        self._keys: dict[str, str] = {}

    def add(self, place: int, path: Path, sweep: SweepFolder, points: list[FinishedPoint]) -> None:
        planned = {point["folder"]: point["config"] for point in sweep.plan["points"]}
        repeats = defaultdict[tuple[str, Card], list[FinishedPoint]](list)
        for point in points:
            record = point.record
            if record.status == "ok":
                repeats[self._key(record.config), self._card(record)].append(point)
            else:
                card = self._card(record) if _has_device(record) else None
                breakdown = Breakdown(place, path, record.status, gist(record.error))
                self._breakdowns[self._key(planned[point.folder.name]), card] = breakdown
        for (key, card), group in repeats.items():
            self._require_one_point(group, path)
            first, folders = group[0].record, [point.folder.name for point in group]
            time_s = geometric_mean([point.record.metrics["time_s"] for point in group])
            runs = known.runs if (known := self._series.get((key, card))) else []
            runs.append(Run(place, path, str(sweep.plan["created"]), time_s, folders))
            self._series[key, card] = Series(
                card, first.point, first.config, planned[folders[0]], runs
            )

    def finish(self) -> list[Series]:
        """A point that broke never resolved its defaults, so only its plan finds its series."""
        series = list(self._series.values())
        by_plan = defaultdict(list)
        for one in series if self._breakdowns else ():
            by_plan[self._key(one.planned)].append(one)
        for (key, card), breakdown in self._breakdowns.items():
            if fitting := [one for one in by_plan[key] if card in (None, one.card)]:
                latest = max(fitting, key=lambda one: one.runs[-1].place)
                if breakdown.place >= latest.runs[-1].place:
                    latest.breakdown = breakdown
        return series

    def _key(self, config: Config) -> str:
        """Most sweeps repeat the configs of the one before."""
        if (text := repr(config)) not in self._keys:
            self._keys[text] = identity_key(config, self._ignore)
        return self._keys[text]

    def _card(self, record: Record) -> Card:
        device = record.environment["device"]
        uuid = device.get("uuid") if self._per_gpu else None
        return Card(device["name"], device.get("sm_count"), uuid)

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
