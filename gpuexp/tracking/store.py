"""An MLflow store that survives concurrent sweeps, killed processes and a move of its folder."""

import importlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from mlflow import MlflowClient
from mlflow.entities import RunTag
from mlflow.exceptions import MlflowException
from sqlalchemy import make_url
from sqlalchemy.orm import configure_mappers

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking import sqlite
from gpuexp.tracking.artifacts import Artifacts
from gpuexp.tracking.messages import ASKING_STORE, BUSY_HERE
from gpuexp.tracking.ui.views import KEY_PREFIX

_LOCK_POLL_S = 0.5
# As long as MLflow itself waits for another writer.
_BUSY_LIMIT_S = 20
_RUNS_PER_COMMIT = 25
_VIEW_TAG_PREFIX = "mlflow.sharedViewState."
# Every response about an experiment carries all of its views.
_MAX_VIEWS = 100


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
        self.heartbeat, self._database = heartbeat, _sqlite_path(uri)
        self.artifacts = Artifacts(uri, self._database, is_trusted)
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
        tags = [RunTag(key, value) for key, value in content.tags.items()]
        self.client.log_batch(run_id, content.metrics, content.params, tags, synchronous=True)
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

    @contextmanager
    def _locked(self, path: str) -> Iterator[None]:
        lock = FileLock(path)
        while not lock.is_locked:
            try:
                lock.acquire(_LOCK_POLL_S)
            except Timeout:  # if the holder's store hangs, its own runner kills it
                self.heartbeat(BUSY_HERE)
        try:
            yield
        finally:
            lock.release()

    def experiment_id(self, name: str, sweep: SweepFolder) -> str:
        self.heartbeat(ASKING_STORE)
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
