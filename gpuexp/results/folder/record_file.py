"""Reads a point's result.json, and tells a damaged one from a sound one."""

import math
from datetime import datetime
from pathlib import Path

import msgspec

from gpuexp.errors import ConfigError
from gpuexp.results.metrics.built_in import METRICS
from gpuexp.results.record import Record
from gpuexp.results.stored import Finding
from gpuexp.support.files import SharedParts, read_json


class DamagedRecordError(ConfigError):
    """The file is not a complete record. A record of a newer format does not count as damaged."""


class _Option(msgspec.Struct):
    name: str | None


class _Config(msgspec.Struct):
    workload: _Option
    shape: _Option
    dtype: _Option
    policy: _Option
    repeats: int | str


class _Essentials(msgspec.Struct):
    """The fields that every reader of a record relies on."""

    point: str
    config: _Config
    repeat: int
    status: str
    error: str | None
    # A plugin may have stored anything under a name of its own.
    metrics: dict[str, object]
    unavailable: dict[str, object]
    findings: list[Finding]
    method: dict[str, object]
    environment: dict[str, object]


def read_record(path: Path, parts: SharedParts | None = None) -> Record:
    """`path` may also be the record of a point that has only started."""
    try:
        data = read_json(path, parts)
    except ConfigError as error:
        raise DamagedRecordError(str(error)) from error
    try:
        record = Record.from_dict(data)
        msgspec.convert(data, _Essentials)
    except ConfigError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    except (AttributeError, KeyError, TypeError, msgspec.ValidationError) as error:
        problem = f"it is not a gpuexp record ({error})"
        raise DamagedRecordError(f"Cannot read {path}: {problem}.") from error
    return record


def read_finished_record(path: Path, parts: SharedParts | None = None) -> Record:
    record = read_record(path, parts)
    if problem := _what_is_missing(record):
        raise DamagedRecordError(f"Cannot read {path}: {problem}.")
    return record


def _what_is_missing(record: Record) -> str | None:
    try:
        for moment in (record.environment["started"], record.environment["ended"]):
            datetime.fromisoformat(moment)
    except (KeyError, TypeError, ValueError):
        return "it does not say when its point ran"
    if record.status == "ok" and "time_s" not in record.metrics:
        return "its status is ok, but it has no time"
    for name, value in record.metrics.items():
        if name in METRICS and not (isinstance(value, int | float) and math.isfinite(value)):
            return f"its {name} is not a number"
    return None
