"""Direct access to a SQLite store: creating its file, and filling many runs in one transaction.

MLflow's client takes five transactions for each run, builds an object for each row, and reads the
whole run back, which more than doubles the time to log a large sweep (benchmarks/tracking.py).
MLflow still creates the tables and the runs.
"""

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Metric
from sqlalchemy import Engine, event

from gpuexp.tracking.tracker import TrackingError

_METRIC_COLUMNS = ("run_uuid", "key", "value", "timestamp", "step", "is_nan")
_COLUMNS = {
    "params": ("run_uuid", "key", "value"),
    "tags": ("run_uuid", "key", "value"),
    "metrics": _METRIC_COLUMNS,
    "latest_metrics": _METRIC_COLUMNS,
}


@dataclass(frozen=True)
class RunContent:
    params: dict[str, str]
    tags: dict[str, str]
    metrics: list[Metric]
    status: str
    end_ms: int


def is_missing(database: Path) -> bool:
    return not database.exists() or database.stat().st_size == 0


@cache
def empty_database() -> sqlite3.Connection:
    """MLflow's tables, built in memory, where its migrations do not wait for the disk."""
    # SQLAlchemy refuses some of these options for a database in memory, and a file needs none.
    for name in [name for name in os.environ if name.startswith("MLFLOW_SQLALCHEMYSTORE_")]:
        del os.environ[name]
    connections: list[sqlite3.Connection] = []
    event.listen(Engine, "connect", lambda opened, _: connections.append(opened), once=True)
    MlflowClient("sqlite:///:memory:")
    return connections[0]


def create_database(database: Path) -> None:
    """Writes it under another name first, since MLflow cannot open a half-written database."""
    partial = database.with_name(f".{database.name}.new")
    for name in (partial.name, database.name):  # SQLite would replay a journal that is left over
        for suffix in ("", "-journal", "-wal", "-shm"):
            database.with_name(name + suffix).unlink(missing_ok=True)
    with closing(sqlite3.connect(partial)) as copy:
        empty_database().backup(copy)
    partial.rename(database)


def require_readable(database: Path) -> None:
    """MLflow would retry a damaged file for minutes."""
    try:
        with closing(sqlite3.connect(database, timeout=0)) as connection:
            connection.execute("SELECT count(*) FROM sqlite_master")
    except sqlite3.OperationalError:  # busy, which MLflow waits for
        pass
    except sqlite3.DatabaseError as error:
        raise TrackingError(
            f"{error}. Move it away, and `gpuexp sync` builds a new one."
        ) from error


def has_known_tables(connection: sqlite3.Connection) -> bool:
    """If a release of MLflow changes these tables, its client has to fill the runs."""

    def columns_of(table: str) -> set[str]:
        rows = connection.execute("SELECT name FROM pragma_table_info(?)", [table])
        return {name for (name,) in rows}

    can_end_runs = columns_of("runs") >= {"run_uuid", "status", "end_time"}
    return can_end_runs and all(columns_of(t) == set(names) for t, names in _COLUMNS.items())


def write_run(connection: sqlite3.Connection, run_id: str, content: RunContent) -> None:
    """The caller commits."""
    in_order = sorted(content.metrics, key=lambda m: (m.step, m.timestamp, m.value))
    metrics = [(m.key, float(m.value), m.timestamp, m.step, False) for m in in_order]
    rows: dict[str, Sequence[tuple[object, ...]]] = {
        "params": list(content.params.items()),
        "tags": list(content.tags.items()),
        "metrics": metrics,
        "latest_metrics": list({metric[0]: metric for metric in metrics}.values()),
    }
    for table, columns in _COLUMNS.items():
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        connection.executemany(
            f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})",
            ((run_id, *row) for row in rows[table]),
        )
    connection.execute(
        "UPDATE runs SET status = ?, end_time = ? WHERE run_uuid = ?",
        (content.status, content.end_ms, run_id),
    )
