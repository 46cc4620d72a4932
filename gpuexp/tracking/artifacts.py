"""Keeps the artifacts of a SQL store under output_dir.

MLflow stores where they lie as absolute paths, and has no call to change those.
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
# The places that gpuexp and MLflow choose. Any other is a user's choice, and is kept.
_DEFAULT_PLACE = re.compile(rf"/({_ARTIFACTS_DIR}|mlruns/\d+)/\w+/artifacts$")


def local_path(uri: str) -> Path | None:
    parts = urlsplit(uri)
    if (parts.scheme, parts.netloc) == ("file", ""):
        return Path(url2pathname(parts.path))
    return Path(uri) if uri.startswith("/") else None


class Artifacts:
    def __init__(self, uri: str, database: Path | None, is_named: bool) -> None:
        """`database` is the file of a SQLite store. A server decides for itself."""
        self._is_named = is_named
        self._uri, self._database, self._is_sql = uri, database, bool(_SQL_URI.match(uri))

    @cached_property
    def _engine(self) -> Engine:
        return create_engine(self._uri, poolclass=NullPool)

    def location(self, sweep: SweepFolder) -> str | None:
        return (sweep.path.parent.resolve() / _ARTIFACTS_DIR).as_uri() if self._is_sql else None

    def folder_of(self, run: RunInfo, sweep: SweepFolder) -> Path | None:
        """Where the run's artifacts belong, if on this host. A run without any is pointed there."""
        folder, location = local_path(run.artifact_uri), self.location(sweep)
        is_runs_own = folder and folder.parts[-2:] == (run.run_id, "artifacts")
        # The store lies in the folder of sweeps, and so may be someone else's.
        if not (self._is_named or (is_runs_own and re.fullmatch("[0-9a-f]{32}", run.run_id))):
            raise TrackingError(
                f"it keeps its artifacts at {run.artifact_uri}. If you trust that place, name this "
                "store in MLFLOW_TRACKING_URI."
            )
        if not (folder and location and _DEFAULT_PLACE.search(str(folder))) or folder.exists():
            return folder
        if (wanted := f"{location}/{run.run_id}/artifacts") != run.artifact_uri:
            self._update(
                "runs SET artifact_uri = :new WHERE run_uuid = :id", new=wanted, id=run.run_id
            )
        return local_path(wanted)

    def follow_move(self, experiment: Experiment, sweep: SweepFolder) -> None:
        """For a SQLite file that was moved or copied, with the artifacts beside it."""
        old = str(experiment.artifact_location)
        if self._database is None or not (
            old.startswith("file:") and old.endswith(f"/{_ARTIFACTS_DIR}")
        ):
            return
        beside, old_folder = self._database.parent / _ARTIFACTS_DIR, local_path(old)
        has_left = beside.is_dir() and not (old_folder and old_folder.exists())
        if (new := beside.as_uri()) == old:
            return
        if has_left or self._database.parent.samefile(sweep.path.parent):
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
