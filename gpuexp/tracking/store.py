"""An MLflow store, made safe against other sweeps, kills, and a move of its folder."""

import importlib
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException
from sqlalchemy import Engine, event, make_url
from sqlalchemy.orm import configure_mappers

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.artifacts import Artifacts
from gpuexp.tracking.new_database import create_database, empty_database, is_missing
from gpuexp.tracking.rows import RunContent, fill_runs, has_known_tables
from gpuexp.tracking.tracker import TrackingError

_WAIT_S = 0.5
# As long as MLflow itself waits for another writer.
_BUSY_LIMIT_S = 20
_RUNS_PER_COMMIT = 25


def prepare_store(uri: str) -> None:
    """The slow part of opening a store. It takes no lock, writes no file and asks no server, so
    the process may be paused or killed at any moment of it."""
    if (database := _sqlite_path(uri)) is None:
        return
    if is_missing(database):
        empty_database()
    else:
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
        configure_mappers()


class Store:
    def __init__(
        self,
        uri: str,
        is_named: bool,
        on_asking: Callable[[], object],
        on_busy: Callable[[], object],
    ) -> None:
        """`on_asking` precedes a request to the store, and `on_busy` any other long wait."""
        self.on_asking, self._on_busy = on_asking, on_busy
        self._database = _sqlite_path(uri)
        self.artifacts = Artifacts(uri, self._database, is_named)
        self._direct: sqlite3.Connection | None = None
        self._unfilled: dict[str, RunContent] = {}
        if self._database is None:
            on_asking()
            self.client = MlflowClient(uri)
            return
        event.listen(Engine, "connect", _keep_journal)
        with self._locked(f"{self._database}.lock"):
            if is_missing(self._database):
                on_busy()
                create_database(self._database.resolve())
            on_asking()
            _require_readable(self._database)
            self.client = MlflowClient(uri)
            connection = sqlite3.connect(self._database, _BUSY_LIMIT_S)
            _keep_journal(connection)
            self._direct = connection if has_known_tables(connection) else None

    def fill_run(self, run_id: str, content: RunContent) -> None:
        """The status is written last, so a run that is not RUNNING is whole.

        Call it within `exclusive`, by whose end the run is filled.
        """
        if self._direct:
            self._unfilled[run_id] = content
            if len(self._unfilled) == _RUNS_PER_COMMIT:
                self._commit()
            return
        tags = [RunTag(key, value) for key, value in content.tags.items()]
        self.client.log_batch(run_id, content.metrics, content.params, tags, synchronous=True)
        self.client.set_terminated(run_id, content.status, content.end_ms)

    @contextmanager
    def exclusive(self, sweep: SweepFolder) -> Iterator[None]:
        """Two writers of one sweep would each create its runs, and SQLite takes one at a time."""
        own = Path(tempfile.gettempdir(), f"gpuexp-{os.getuid()}-{sweep_id(sweep)[:2]}.lock")
        with self._locked(f"{self._database}.lock" if self._database else str(own)):
            yield
            self._commit()

    def _commit(self) -> None:
        if self._direct:
            fill_runs(self._direct, self._unfilled)
            self._unfilled.clear()

    @contextmanager
    def _locked(self, path: str) -> Iterator[None]:
        lock = FileLock(path)
        while not lock.is_locked:
            try:
                lock.acquire(_WAIT_S)
            except Timeout:  # a holder whose store hangs is killed by its own runner
                self._on_busy()
        try:
            yield
        finally:
            lock.release()

    def experiment_id(self, name: str, sweep: SweepFolder) -> str:
        self.on_asking()
        found, attempt = self.client.get_experiment_by_name(name), 1
        # A deleted experiment blocks its name, and restoring it would bring its runs back.
        wanted = name
        while found and found.lifecycle_stage != "active":
            attempt += 1
            wanted = f"{name}-{attempt}"
            found = self.client.get_experiment_by_name(wanted)
        if found:
            self.artifacts.follow_move(found, sweep)
            return str(found.experiment_id)
        try:
            return self.client.create_experiment(
                wanted,
                artifact_location=self.artifacts.location(sweep),
                tags={"mlflow.experimentKind": "custom_model_development"},
            )
        except MlflowException:
            if found := self.client.get_experiment_by_name(wanted):  # another sweep was quicker
                return str(found.experiment_id)
            raise


def sweep_id(sweep: SweepFolder) -> str:
    """Safe in a query and in a file's name, whoever wrote the plan."""
    return f"{int(sweep.plan['id'], 16):032x}"


def _sqlite_path(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    path = Path(make_url(uri).database or "")
    return path.parent.resolve() / path.name  # however it is reached, its artifacts have one path


def _require_readable(database: Path) -> None:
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


def _keep_journal(connection: object, *_: object) -> None:
    """Each commit would create and delete the journal. Keeping it is as safe, and quicker."""
    if not isinstance(connection, sqlite3.Connection):
        return
    if connection.execute("PRAGMA journal_mode").fetchone() == ("delete",):
        connection.execute("PRAGMA journal_mode = PERSIST")
