"""A sweep as a flat table, with a row per record."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from gpuexp.results.folder.sweep import FinishedPoint, SweepFolder
from gpuexp.results.metrics.registry import METRICS, own_metrics
from gpuexp.results.record import Record, flat_keys
from gpuexp.support.files import write_csv

_LEADING = ("point", "arm", "repeat", "status")
_METHOD = ("timer", "stop_reason", "dtype_ran")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def sweep_rows(
    sweep: SweepFolder, finished: Iterable[FinishedPoint]
) -> tuple[list[str], list[dict[str, Any]]]:
    """Returns the column names, with the most useful first, and the rows."""
    points = list(finished)
    rows = [_row(point) for point in points]
    present = dict.fromkeys(name for row in rows for name in row)
    own = (metric.name for metric in own_metrics(point.record for point in points))
    metrics = [name for name in (*METRICS, *own) if name in present]
    order = [*_LEADING, *sweep.plan["swept_keys"], *metrics, "findings", "error", *present]
    return list(dict.fromkeys(order)), rows


def _row(point: FinishedPoint) -> dict[str, Any]:
    record = point.record
    return {
        **point.swept,
        **flat_keys(record.config),
        **record.metrics,
        **{name: record[name] for name in _LEADING},
        "findings": " ".join(record.finding_codes),
        "error": record.error,
        **{f"method.{name}": record.method.get(name) for name in _METHOD},
        "method.shared_process": record.method.get("process", {}).get("shared", False),
        "device": record.environment.get("device", {}).get("name"),
        "folder": f"{point.folder.parent.name}/{point.folder.name}",
    }


def write_tables(point_dir: Path, record: Record) -> None:
    """A CSV file for each table that the record carries."""
    for name, rows in record.tables.items():
        write_rows(point_dir / f"{name}.csv", [*dict.fromkeys(chain(*rows))], rows)


def write_rows(path: Path, columns: list[str], rows: Sequence[Mapping[str, object]]) -> None:
    table: list[Sequence[object]] = [columns, *(list(map(row.get, columns)) for row in rows)]
    write_csv(path, (list(map(_without_formula, row)) for row in table))


def _without_formula(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value
