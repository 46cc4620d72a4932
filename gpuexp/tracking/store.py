"""An MLflow store that survives concurrent sweeps, killed processes and a move of its folder."""

import importlib
import json
import os
import re
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import Experiment, Param, RunInfo, RunTag
from mlflow.exceptions import MlflowException
from sqlalchemy import NullPool, create_engine, make_url, text
from sqlalchemy.orm import configure_mappers

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking import sqlite
from gpuexp.tracking.tracker import ASKING_STORE, BUSY_HERE, TrackingError
from gpuexp.tracking.ui.views import KEY_PREFIX

_LOCK_POLL_S = 0.5
# As long as MLflow itself waits for another writer.
_BUSY_LIMIT_S = 20
_RUNS_PER_COMMIT = 25
_VIEW_TAG_PREFIX = "mlflow.sharedViewState."
# Every response about an experiment carries all of its views.
_MAX_VIEWS = 100
_ARTIFACTS_DIR = "mlartifacts"
_SQL_URI = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:")
# The locations that gpuexp and MLflow choose. Any other is a user's choice, and is kept.
_DEFAULT_LOCATION = re.compile(rf"/({_ARTIFACTS_DIR}|mlruns/\d+)/\w+/artifacts$")
_MOVE_RUN = "UPDATE runs SET artifact_uri = :new WHERE run_uuid = :id"
_MOVE_RUNS = (
    "UPDATE runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
    "WHERE substr(artifact_uri, 1, length(:old) + 1) = :old || '/'"
)
_MOVE_EXPERIMENTS = "UPDATE experiments SET artifact_location = :new WHERE artifact_location = :old"


def prepare_store(uri: str) -> None:
    """The slow part of opening a store. It takes no lock, writes no file and contacts no server,
    so the process may be paused or killed at any moment of it."""
    if (database := _sqlite_path(uri)) is None:
        return
    if sqlite.is_missing(database):
        sqlite.empty_database()
    else:
        importlib.import_module("mlflow.store.tracking.sqlalchemy_store")
        configure_mappers()


class Store:
    def __init__(self, uri: str, is_trusted: bool, heartbeat: Callable[[str], object]) -> None:
        """A store is trusted if the user named it, and not only a folder."""
        self.heartbeat, self._database = heartbeat, _sqlite_path(uri)
        self.artifacts = _Artifacts(uri, self._database, is_trusted)
        # Set if runs are filled with SQL, and not by MLflow's client.
        self._sqlite: sqlite3.Connection | None = None
        self._uncommitted: dict[str, sqlite.RunContent] = {}
        if self._database is None:
            heartbeat(ASKING_STORE)
            self.client = MlflowClient(uri)
            return
        with self._locked(f"{self._database}.lock"):
            if sqlite.is_missing(self._database):
                heartbeat(BUSY_HERE)
                sqlite.create_database(self._database.resolve())
            heartbeat(ASKING_STORE)
            sqlite.require_readable(self._database)
            self.client = MlflowClient(uri)
            connection = sqlite3.connect(self._database, _BUSY_LIMIT_S)
            self._sqlite = connection if sqlite.has_known_tables(connection) else None

    def fill_run(self, run_id: str, content: sqlite.RunContent) -> None:
        """The status is written last, so a run that is not RUNNING is complete.

        Call it within `exclusive`, which commits at its end.
        """
        if self._sqlite:
            self._uncommitted[run_id] = content
            if len(self._uncommitted) == _RUNS_PER_COMMIT:
                self._commit()
            return
        params = [Param(*item) for item in content.params.items()]
        tags = [RunTag(*item) for item in content.tags.items()]
        self.client.log_batch(run_id, content.metrics, params, tags, synchronous=True)
        self.client.set_terminated(run_id, content.status, content.end_ms)

    @contextmanager
    def exclusive(self, sweep: SweepFolder) -> Iterator[None]:
        """Two writers of one sweep would each create its runs, and SQLite allows one writer."""
        own = Path(tempfile.gettempdir(), f"gpuexp-{os.getuid()}-{sweep_id(sweep)[:2]}.lock")
        with self._locked(f"{self._database}.lock" if self._database else str(own)):
            yield
            self._commit()

    def _commit(self) -> None:
        if self._sqlite:
            with self._sqlite:
                for run_id, content in self._uncommitted.items():
                    sqlite.write_run(self._sqlite, run_id, content)
            self._uncommitted.clear()

    def _locked(self, path: str) -> AbstractContextManager[object]:
        while True:
            with suppress(Timeout):  # if the holder's store hangs, its own runner kills it
                return FileLock(path).acquire(_LOCK_POLL_S)
            self.heartbeat(BUSY_HERE)

    def experiment_id(self, name: str, sweep: SweepFolder) -> str:
        self.heartbeat(ASKING_STORE)
        # A deleted experiment blocks its name, and restoring it would bring its runs back.
        for wanted in chain([name], (f"{name}-{number}" for number in count(2))):
            if not (found := self.client.get_experiment_by_name(wanted)):
                break
            if found.lifecycle_stage == "active":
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

    def save_view(self, experiment_id: str, key: str, view: str) -> bool:
        """Also deletes gpuexp's oldest views. Returns False if the user may only log runs."""
        self.heartbeat(ASKING_STORE)
        try:
            tags = dict(self.client.get_experiment(experiment_id).tags)
            if tags.pop(_VIEW_TAG_PREFIX + key, None) != view:
                self.client.set_experiment_tag(experiment_id, _VIEW_TAG_PREFIX + key, view)
        except MlflowException:
            return False
        others = [tag for tag in tags if tag.startswith(_VIEW_TAG_PREFIX + KEY_PREFIX)]
        with suppress(MlflowException, ValueError, KeyError):
            others.sort(key=lambda tag: json.loads(tags[tag])["createdAt"], reverse=True)
            for tag in others[_MAX_VIEWS - 1 :]:
                self.client.delete_experiment_tag(experiment_id, tag)
        return True


def sweep_id(sweep: SweepFolder) -> str:
    """Hex digits only, so that a crafted plan cannot inject into a query or a file's name."""
    return f"{int(sweep.plan['id'], 16):032x}"


def _sqlite_path(uri: str) -> Path | None:
    if not uri.startswith("sqlite:"):
        return None
    path = Path(make_url(uri).database or "")
    return path.parent.resolve() / path.name  # so that its artifacts have one canonical path


def _local_path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    if (parts.scheme, parts.netloc) == ("file", ""):
        return Path(url2pathname(parts.path))
    return Path(uri) if uri.startswith("/") else None


class _Artifacts:
    """Keeps a SQL store's artifacts under output_dir. MLflow has no API to change their paths."""

    def __init__(self, uri: str, database: Path | None, is_trusted: bool) -> None:
        """`database` is the file of a SQLite store. A server places its artifacts itself."""
        self._is_trusted = is_trusted
        self._uri, self._database, self._is_sql = uri, database, bool(_SQL_URI.match(uri))

    def location(self, sweep: SweepFolder) -> str | None:
        return (sweep.path.parent.resolve() / _ARTIFACTS_DIR).as_uri() if self._is_sql else None

    def folder_of(self, run: RunInfo, sweep: SweepFolder) -> Path | None:
        """The run's artifact folder, if local. A run without artifacts moves under output_dir."""
        folder, location = _local_path(run.artifact_uri), self.location(sweep)
        is_own_folder = folder and folder.parts[-2:] == (run.run_id, "artifacts")
        # A store that came with someone else's folder could direct writes anywhere.
        if not (self._is_trusted or (is_own_folder and re.fullmatch("[0-9a-f]{32}", run.run_id))):
            raise TrackingError(
                f"it keeps its artifacts at {run.artifact_uri}. If you trust that place, name this "
                "store in MLFLOW_TRACKING_URI."
            )
        if not (folder and location and _DEFAULT_LOCATION.search(str(folder))) or folder.exists():
            return folder
        if (wanted := f"{location}/{run.run_id}/artifacts") != run.artifact_uri:
            self._update(_MOVE_RUN, new=wanted, id=run.run_id)
        return _local_path(wanted)

    def follow_move(self, experiment: Experiment, sweep: SweepFolder) -> None:
        """Updates the paths in a SQLite file that was moved or copied with its artifacts."""
        old = str(experiment.artifact_location)
        if not (self._database and re.fullmatch(f"file:.*/{_ARTIFACTS_DIR}", old)):
            return
        beside, old_folder = self._database.parent / _ARTIFACTS_DIR, _local_path(old)
        has_moved = beside.is_dir() and not (old_folder and old_folder.exists())
        if beside.as_uri() != old and (has_moved or beside.parent.samefile(sweep.path.parent)):
            self._update(_MOVE_RUNS, _MOVE_EXPERIMENTS, old=old, new=beside.as_uri())

    def _update(self, *statements: str, **values: str) -> None:
        with create_engine(self._uri, poolclass=NullPool).begin() as connection:
            for statement in statements:
                connection.execute(text(statement), values)
