"""Keeps the artifacts of a SQL store under output_dir.

MLflow stores their locations as absolute paths, and has no API to change those.
"""

import re
from functools import cached_property
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from mlflow.entities import Experiment, RunInfo
from sqlalchemy import Engine, NullPool, create_engine, text

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.tracker import TrackingError

_ARTIFACTS_DIR = "mlartifacts"
_SQL_URI = re.compile(r"(sqlite|postgresql|mysql|mssql)(\+\w+)?:")
# The locations that gpuexp and MLflow choose. Any other is a user's choice, and is kept.
_DEFAULT_LOCATION = re.compile(rf"/({_ARTIFACTS_DIR}|mlruns/\d+)/\w+/artifacts$")


def _local_path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    if (parts.scheme, parts.netloc) == ("file", ""):
        return Path(url2pathname(parts.path))
    return Path(uri) if uri.startswith("/") else None


class Artifacts:
    def __init__(self, uri: str, database: Path | None, is_trusted: bool) -> None:
        """`database` is the file of a SQLite store. A server places its artifacts itself."""
        self._is_trusted = is_trusted
        self._uri, self._database, self._is_sql = uri, database, bool(_SQL_URI.match(uri))

    @cached_property
    def _engine(self) -> Engine:
        return create_engine(self._uri, poolclass=NullPool)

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
            self._update(
                "runs SET artifact_uri = :new WHERE run_uuid = :id", new=wanted, id=run.run_id
            )
        return _local_path(wanted)

    def follow_move(self, experiment: Experiment, sweep: SweepFolder) -> None:
        """Updates the paths in a SQLite file that was moved or copied with its artifacts."""
        old = str(experiment.artifact_location)
        if self._database is None or not (
            old.startswith("file:") and old.endswith(f"/{_ARTIFACTS_DIR}")
        ):
            return
        beside, old_folder = self._database.parent / _ARTIFACTS_DIR, _local_path(old)
        has_moved = beside.is_dir() and not (old_folder and old_folder.exists())
        if (new := beside.as_uri()) == old:
            return
        if has_moved or self._database.parent.samefile(sweep.path.parent):
            self._update(
                "runs SET artifact_uri = :new || substr(artifact_uri, length(:old) + 1) "
                "WHERE substr(artifact_uri, 1, length(:old) + 1) = :old || '/'",
                old=old,
                new=new,
            )
            self._update(
                "experiments SET artifact_location = :new WHERE artifact_location = :old",
                old=old,
                new=new,
            )

    def _update(self, statement: str, **values: str) -> None:
        with self._engine.begin() as connection:
            connection.execute(text(f"UPDATE {statement}"), values)
