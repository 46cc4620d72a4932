"""Reads a sweep's points, and adds the metrics that no record holds: a study's, and scaling."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from statistics import geometric_mean

from gpuexp.analysis.points import Points, PooledPoint, grouped
from gpuexp.errors import located
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import FinishedPoint, SweepFolder
from gpuexp.results.labels import short_settings
from gpuexp.results.metrics.derived import crosses_link
from gpuexp.results.metrics.metric import Metric
from gpuexp.results.metrics.own import THROUGHPUTS, Value, add_own_metrics
from gpuexp.results.record import Record, flat_keys
from gpuexp.results.scaling import RANKS_KEY, SCALING_EFFICIENCY
from gpuexp.studies.sections import read_section
from gpuexp.studies.study import Study


def pooled_points(sweep: SweepFolder, study: Study | None = None) -> Points:
    """Every planned point, finished or not. `study` replaces the sweep's own."""
    finished = {point.folder.name: point for point in finished_with_derived(sweep, study)}
    repeats = grouped((planned["index"], planned) for planned in sweep.plan["points"])
    points, firsts = Points(), [repeats[index][0] for index in sorted(repeats)]
    for p, short in zip(firsts, short_settings(firsts), strict=True):
        done = [finished[one["folder"]] for one in repeats[p["index"]] if one["folder"] in finished]
        points.append(PooledPoint(p["label"], p["arm"], p["swept"], p["config"], done, short))
    return _with_scaling(points)


def _with_scaling(points: Points) -> Points:
    """Gives the points of a sweep over ranks their scaling efficiency, which no record can hold."""
    changed = {}
    for each in points.having(_is_whole_job).by(lambda p: p.label_without(RANKS_KEY)).values():
        fewest = min(each, key=lambda point: point.value(RANKS_KEY))
        baseline = geometric_mean(map(_rate_per_rank, fewest.records))
        for point in each if each[1:] else ():
            scaled = [
                _with_metrics(done, {SCALING_EFFICIENCY: _rate_per_rank(done.record) / baseline})
                for done in point.measured
            ]
            others = [done for done in point.finished if done.record.status != "ok"]
            changed[point.label] = replace(point, finished=scaled + others)
    return Points(changed.get(point.label, point) for point in points)


def _is_whole_job(point: PooledPoint) -> bool:
    if not (point.swept.get(RANKS_KEY) and point.is_sound) or point.values(SCALING_EFFICIENCY.name):
        return False
    return not crosses_link(point.records[0]) and "one_rank_only" not in point.finding_codes


def _rate_per_rank(record: Record) -> float:
    """Without a count of its work, each rank is taken to do the same at any number of ranks."""
    ranks = len(record.method.get("collective", {}).get("ranks", ())) or 1
    rates = (record.metrics[name] for name in (*THROUGHPUTS, "tflops") if name in record.metrics)
    return next(rates, ranks / record.metrics["time_s"]) / ranks


def finished_with_derived(
    sweep: SweepFolder, study: Study | None = None
) -> Iterator[FinishedPoint]:
    """Adds the study's derived metrics, which the stored records do not hold."""
    if not study and (sweep.plan["study"] or {}).get("derived"):
        study = stored_study(sweep)
    for point in sweep.finished():
        if study and study.derived and (record := point.record).status == "ok":
            settings = flat_keys(record.config)
            new = (one for one in study.derived if one.name not in record.metrics)
            point = _with_metrics(point, {d.metric: partial(d.value_from, settings) for d in new})
        yield point


def stored_study(sweep: SweepFolder) -> Study | None:
    with located(f"Cannot read the study in {sweep.path / PLAN_FILE}"):
        return read_section(Study, sweep.plan["study"]) if sweep.plan["study"] else None


def _with_metrics(point: FinishedPoint, values: Mapping[Metric, Value]) -> FinishedPoint:
    """Copies the record first, since records share their equal parts."""
    stored = point.record
    record = replace(stored, metrics=dict(stored.metrics), unavailable=dict(stored.unavailable))
    record.method = {**stored.method, "metrics": dict(stored.method.get("metrics", {}))}
    add_own_metrics(record, values)
    return replace(point, record=record)
