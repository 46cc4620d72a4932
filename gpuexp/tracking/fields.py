"""A sweep and its records as MLflow's keys, params, tags, metrics and run names."""

import math
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from mlflow.entities import Metric

from gpuexp.analysis.descriptions import sweep_title
from gpuexp.analysis.points import grouped
from gpuexp.analysis.pooling import finished_with_derived
from gpuexp.errors import ConfigError
from gpuexp.results.folder.sample_file import extremes, read_sample_columns
from gpuexp.results.folder.sweep import FinishedPoint, SweepFolder, read_readings
from gpuexp.results.labels import short_settings
from gpuexp.results.record import FAILURE_STATUSES, Reading, Record, flat_keys, flatten
from gpuexp.support.words import without_controls
from gpuexp.tracking.sqlite import RunContent
from gpuexp.tracking.ui.views import TIME_UNITS_S

MAX_KEY_LENGTH = 240
_INVALID = re.compile(r"[^\w.\- ]|^\.")
_SPELLED = {"@": "at", "%": "percent", "/": "per", "+": "plus", "=": "is", "#": "number"}
_HASH_LENGTH = 8
# MLflow's limit.
_MAX_VALUE_LENGTH = 5000
_MAX_SERIES_POINTS = 1000
# These parts of the method are too long for tags. The artifacts hold them.
_NOT_TAGS = ("phases", "idle", "tables", "adjustable_sizes", "explain")
_MARKDOWN = re.compile(r"[\\`*_\[\]<>#|~&!]")


class Keys:
    """Gives each of a sweep's names a distinct, valid key. An invalid one fails a whole batch."""

    def __init__(self, all_names: Callable[[], Iterable[str]]) -> None:
        """`all_names` reads the whole sweep, so it is called only if a name is invalid."""
        self._all_names = all_names

    def __call__(self, name: str) -> str:
        key = _sanitized(name)
        return key if key == name else self._distinct_keys.get(name, key)

    def texts(self, values: dict[str, Any]) -> dict[str, str]:
        """As params or tags, which cannot be empty."""
        given = ((name, value) for name, value in values.items() if value not in (None, ""))
        return {self(name): without_controls(str(v))[:_MAX_VALUE_LENGTH] for name, v in given}

    @cached_property
    def _distinct_keys(self) -> dict[str, str]:
        """Keys for the names that would collide, as top@5 and top%5 would in top_5."""
        alike = grouped((_sanitized(name), name) for name in sorted(set(self._all_names())))
        keys, taken = {}, set(alike)
        for name in (n for plain, each in alike.items() if each[1:] for n in each if n != plain):
            key = _sanitized(_INVALID.sub(lambda found: f"_{_SPELLED.get(found[0], '')}_", name))
            if key in taken:
                digest = zlib.crc32(name.encode(errors="backslashreplace"))
                key = f"{key[: MAX_KEY_LENGTH - _HASH_LENGTH - 1]}_{digest:0{_HASH_LENGTH}x}"
            taken.add(key)
            keys[name] = key
        return keys


def _sanitized(name: str) -> str:
    return _INVALID.sub("_", name)[:MAX_KEY_LENGTH]


def epoch_ms(iso_time: str) -> int:
    return int(datetime.fromisoformat(iso_time).timestamp() * 1000)


def names_in(sweep: SweepFolder) -> Iterator[str]:
    """All that could become a key."""
    for point in finished_with_derived(sweep):
        yield from (*flat_keys(point.record.config), *_tags(point.record), *point.record.metrics)
        yield from (reading.channel for reading in _readings(point.folder))


def run_content(point: FinishedPoint, keys: Keys) -> RunContent:
    record = point.record
    status = "FAILED" if record.status in FAILURE_STATUSES else "FINISHED"
    end_ms = epoch_ms(record.environment["ended"])
    time_s = record.metrics.get("time_s")
    values = {name: time_s / unit_s for name, unit_s in TIME_UNITS_S.items()} if time_s else {}
    metrics = [Metric(keys(name), v, end_ms, 0) for name, v in (values | record.metrics).items()]
    metrics += _series(point.folder, end_ms, keys)
    params, tags = keys.texts(flat_keys(record.config)), keys.texts(_tags(record))
    return RunContent(params, tags, metrics, status, end_ms)


def _tags(record: Record) -> dict[str, Any]:
    method = {name: part for name, part in record.method.items() if name not in _NOT_TAGS}
    return {
        "arm": record.arm,
        "status": record.status,
        "error": record.error,
        "findings": " ".join(record.finding_codes),
        **{f"finding.{finding['code']}": finding["message"] for finding in record.findings},
        **flatten(method, "method."),
        **flatten(record.unavailable, "unavailable."),
        **flatten(record.environment, "environment."),
        "mlflow.source.git.commit": record.environment.get("git", {}).get("commit"),
    }


def _readings(folder: Path) -> list[Reading]:
    with suppress(ConfigError):  # a damaged file costs only its own series
        return read_readings(folder)
    return []


def _series(folder: Path, end_ms: int, keys: Keys) -> Iterator[Metric]:
    """Samples by their number, and sensors by the milliseconds since polling began."""
    series: dict[str, list[tuple[int, float]]] = {}
    with suppress(ConfigError):
        for times_s in read_sample_columns(folder, "time_s").values():
            slowest = extremes(times_s, _MAX_SERIES_POINTS)[1]  # thinning must not hide a spike
            series["sample_time_s"] = [(index, float(times_s[index])) for index in slowest]
    readings = _readings(folder)
    start_s = min((reading.time_s for reading in readings), default=0.0)
    for reading in readings:
        step = round((reading.time_s - start_s) * 1000)
        series.setdefault(f"sensors/{keys(reading.channel)}", []).append((step, reading.value))
    for name, points in series.items():
        for step, value in points[:: math.ceil(len(points) / _MAX_SERIES_POINTS) or 1]:
            yield Metric(name, value, end_ms, step)


def sweep_run_name(sweep: SweepFolder) -> str:
    """The time comes last, since the UI cuts a long name off."""
    plan = sweep.plan
    subject = sweep.given_name or (plan["study"] or {}).get("name") or sweep_title(plan)
    return f"{subject} · {datetime.fromisoformat(plan['created']):%Y-%m-%d %H:%M:%S}"


def point_run_names(sweep: SweepFolder) -> dict[str, str]:
    """By the points' folders."""
    points, names = sweep.plan["points"], {}
    for point, short in zip(points, short_settings(points), strict=True):
        name = " ".join(filter(None, [point["arm"], *short.values()])) or point["label"]
        repeat = f" #{point['repeat']}" if sweep.settings["repeats"] != 1 else ""
        names[point["folder"]] = name + repeat
    return names


def as_description(sentences: Sequence[str]) -> str:
    """The UI renders it as Markdown, and users' text must stay text."""
    escaped = (_MARKDOWN.sub(lambda found: f"&#{ord(found[0])};", text) for text in sentences)
    return "\n\n".join(escaped)[:_MAX_VALUE_LENGTH]
