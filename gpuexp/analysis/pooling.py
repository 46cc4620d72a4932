"""Reads a sweep's points, and adds the metrics that no record holds: a study's, and scaling."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

from gpuexp.analysis.points import PooledPoint, grouped
from gpuexp.errors import located
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import FinishedPoint, SweepFolder
from gpuexp.results.labels import short_settings
from gpuexp.results.metrics.derived import crosses_link
from gpuexp.results.metrics.own import THROUGHPUTS, add_own_metrics
from gpuexp.results.record import Record, flat_keys
from gpuexp.results.scaling import RANKS_KEY, SCALING_EFFICIENCY
from gpuexp.results.stored import Settings
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import Derived, Study


def pooled_points(sweep: SweepFolder, study: Study | None = None) -> list[PooledPoint]:
    """Every planned point, finished or not. `study` replaces the sweep's own."""
    finished = {point.folder: point for point in finished_with_derived(sweep, study)}
    repeats = grouped((planned["index"], planned) for planned in sweep.plan["points"])
    points, groups = [], [group for _, group in sorted(repeats.items())]
    for group, short in zip(groups, short_settings([group[0] for group in groups]), strict=True):
        first, folders = group[0], (sweep.path / planned["folder"] for planned in group)
        done = [finished[folder] for folder in folders if folder in finished]
        points.append(
            PooledPoint(first["label"], first["arm"], first["swept"], first["config"], done, short)
        )
    return _with_scaling(points)


def _with_scaling(points: list[PooledPoint]) -> list[PooledPoint]:
    """Gives the points of a sweep over ranks their scaling efficiency, which no record can hold."""

    def per_rank(record: Record) -> float:
        """Without a count of its work, each rank is taken to do the same at any number of ranks."""
        ranks = len(record.method.get("collective", {}).get("ranks", ())) or 1
        rates = (
            record.metrics[name] / ranks
            for name in (*THROUGHPUTS, "tflops")
            if name in record.metrics
        )
        return next(rates, 1 / record.metrics["time_s"])

    def scaled(done: FinishedPoint, baseline: float) -> FinishedPoint:
        if done.record.status != "ok":
            return done
        record = _editable(done.record)
        add_own_metrics(record, {SCALING_EFFICIENCY: per_rank(record) / baseline})
        return replace(done, record=record)

    jobs = [
        p for p in points if p.swept.get(RANKS_KEY) and p.is_sound and _is_whole_job(p.records[0])
    ]
    changed = {}
    for each in grouped((point.label_without(RANKS_KEY), point) for point in jobs).values():
        fewest = min(each, key=lambda point: point.value(RANKS_KEY))
        baseline = geometric_mean(map(per_rank, fewest.records))
        for point in each if each[1:] else ():
            changed[point.label] = replace(
                point, finished=[scaled(d, baseline) for d in point.finished]
            )
    return [changed.get(point.label, point) for point in points]


def _is_whole_job(record: Record) -> bool:
    is_free = SCALING_EFFICIENCY.name not in record.metrics
    return is_free and not crosses_link(record) and "one_rank_only" not in record.finding_codes


def _editable(stored: Record) -> Record:
    return replace(
        stored,
        metrics=dict(stored.metrics),
        unavailable=dict(stored.unavailable),
        method={**stored.method, "metrics": dict(stored.method.get("metrics", {}))},
    )


def finished_with_derived(
    sweep: SweepFolder, study: Study | None = None
) -> Iterator[FinishedPoint]:
    """Adds the study's derived metrics, which the stored records do not hold."""
    derived = study.derived if study else derived_of(sweep)
    return (with_derived(point, derived) for point in sweep.finished())


def derived_of(sweep: SweepFolder) -> list[Derived]:
    has_any = (sweep.plan["study"] or {}).get("derived")
    return study.derived if has_any and (study := stored_study(sweep)) else []


def stored_study(sweep: SweepFolder) -> Study | None:
    with located(f"Cannot read the study in {sweep.path / PLAN_FILE}"):
        return read_section(Study, sweep.plan["study"]) if sweep.plan["study"] else None


def with_derived(point: FinishedPoint, derived: Sequence[Derived]) -> FinishedPoint:
    """Returns the point with a copy of its record that also holds the derived metrics."""
    stored = point.record
    if not derived or stored.status != "ok":
        return point
    record = _editable(stored)
    settings = flat_keys(record.config)
    new = (one for one in derived if one.name not in record.metrics)
    add_own_metrics(record, {one.metric: partial(_derived_value, one, settings) for one in new})
    return replace(point, record=record)


def _derived_value(derived: Derived, settings: Settings, metrics: Mapping[str, float]) -> float:
    def number(factor: float | str) -> float:
        if not isinstance(factor, str):
            return factor
        setting = settings.get(factor)
        return setting if isinstance(setting, int | float) else metrics[factor]

    return math.prod(map(number, derived.multiply)) / math.prod(map(number, derived.divide))
