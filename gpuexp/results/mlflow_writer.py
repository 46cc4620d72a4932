"""The only module that imports MLflow. results/tracking.py runs it as a process."""

import json
import math
import os
import re
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # read when MLflow is imported

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from sqlalchemy.engine import make_url

from gpuexp.credentials import redact
from gpuexp.results.folder import (
    CLAIMS_FILE,
    FIGURES_DIR,
    PLAN_FILE,
    REPORT_FILE,
    TABLE_FILE,
    FinishedPoint,
    SweepFolder,
    read_readings,
)
from gpuexp.results.record import FAILURE_STATUSES, Record, flat_config, flatten
from gpuexp.results.sample_file import extremes, read_sample_columns
from gpuexp.results.tracking import LoggedSweep

_SWEEP_TAG, _FOLDER_TAG = "gpuexp.sweep_id", "gpuexp.folder"
# MLflow's limits.
_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 240, 5000
_MAX_SERIES_POINTS = 1000
_MAX_ERROR_LENGTH = 300


class SweepWriter:
    def __init__(self, uri: str, sweep: SweepFolder, on_progress: Callable[[], object]) -> None:
        self._sweep, self._on_progress = sweep, on_progress
        self._client = MlflowClient(uri)
        database = _sqlite_path(uri)
        self._experiment_id = self._experiment(database and database.parent / "mlartifacts")

    def write(self, running: bool) -> LoggedSweep:
        known = {run.data.tags.get(_FOLDER_TAG): run for run in self._existing_runs()}
        parent = known.get(".") or self._create_parent()
        parent_id, run_ids, records = parent.info.run_id, [], []
        for point in self._sweep.finished():
            self._on_progress()
            records.append(point.record)
            run = known.get(point.folder.name) or self._create_child(parent_id, point)
            if run.info.lifecycle_stage == "active":  # what the user deleted stays deleted
                if run.info.status == "RUNNING":  # new, or cut off while it was written
                    self._fill_child(run.info.run_id, point)
                run_ids.append(run.info.run_id)
        if not running and parent.info.lifecycle_stage == "active":
            self._finish_parent(parent_id, records)
        return LoggedSweep(self._experiment_id, parent_id, run_ids)

    def _experiment(self, artifact_dir: Path | None) -> str:
        name = self._sweep.tracking.get("experiment", "gpuexp")
        found, attempt = self._client.get_experiment_by_name(name), 1
        # A deleted experiment blocks its name, and restoring it would bring its runs back.
        wanted = name
        while found and found.lifecycle_stage != "active":
            attempt += 1
            wanted = f"{name}-{attempt}"
            found = self._client.get_experiment_by_name(wanted)
        if found:
            return str(found.experiment_id)
        try:
            return self._client.create_experiment(
                wanted,
                artifact_location=artifact_dir.as_uri() if artifact_dir else None,
                tags={"mlflow.experimentKind": "custom_model_development"},
            )
        except MlflowException:
            if found := self._client.get_experiment_by_name(wanted):  # another sweep was quicker
                return str(found.experiment_id)
            raise

    def _existing_runs(self) -> Iterator[Run]:
        query, token = f"tags.`{_SWEEP_TAG}` = '{int(self._sweep.plan['id'], 16):032x}'", None
        while True:
            self._on_progress()
            page = self._client.search_runs(
                [self._experiment_id], query, ViewType.ALL, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def _create_run(self, name: str, folder: str, start_ms: int, tags: dict[str, str]) -> Run:
        tags = {_SWEEP_TAG: self._sweep.plan["id"], _FOLDER_TAG: folder, **tags}
        return self._client.create_run(self._experiment_id, start_ms, tags, name[:_MAX_KEY_LENGTH])

    def _create_parent(self) -> Run:
        start_ms = _epoch_ms(self._sweep.plan["created"])
        return self._create_run(self._sweep.path.name, ".", start_ms, {})

    def _create_child(self, parent_id: str, point: FinishedPoint) -> Run:
        record = point.record
        name = record.point + (f" #{record.repeat}" if record.config["repeats"] > 1 else "")
        start_ms = _epoch_ms(record.environment["started"])
        tags = {"mlflow.parentRunId": parent_id}
        return self._create_run(name, point.folder.name, start_ms, tags)

    def _fill_child(self, run_id: str, point: FinishedPoint) -> None:
        record = point.record
        end_ms = _epoch_ms(record.environment["ended"])
        metrics = [Metric(_key(name), value, end_ms, 0) for name, value in record.metrics.items()]
        metrics += _series(point.folder, end_ms)
        params = {k: v for k, v in flat_config(record).items() if not k.endswith("_target_")}
        method = {
            name: value for name, value in record.method.items() if name not in ("phases", "idle")
        }
        tags = {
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
        self._log_batch(run_id, metrics, params, tags)
        self._client.log_artifacts(run_id, str(point.folder))
        status = "FAILED" if record.status in FAILURE_STATUSES else "FINISHED"
        self._client.set_terminated(run_id, status, end_ms)

    def _log_batch(
        self, run_id: str, metrics: list[Metric], params: dict[str, Any], tags: dict[str, Any]
    ) -> None:
        self._client.log_batch(
            run_id,
            metrics,
            [Param(key, value) for key, value in _texts(params).items()],
            [RunTag(key, value) for key, value in _texts(tags).items()],
            synchronous=True,
        )

    def _finish_parent(self, run_id: str, records: list[Record]) -> None:
        plan = self._sweep.plan
        params = {"overrides": " ".join(plan["overrides"]), "points": len(plan["points"])}
        claims_path = self._sweep.path / CLAIMS_FILE
        claims = json.loads(claims_path.read_text(encoding="utf-8")) if claims_path.exists() else []
        tags = {
            "question": (plan.get("study") or {}).get("question"),
            "rerun_of": plan.get("rerun_of"),
            **{f"claim.{claim['name']}": claim["verdict"] for claim in claims},
        }
        self._log_batch(run_id, [], params, tags)
        for name in (PLAN_FILE, TABLE_FILE, CLAIMS_FILE, REPORT_FILE):
            if (path := self._sweep.path / name).exists():
                self._client.log_artifact(run_id, str(path))
        if (figures := self._sweep.path / FIGURES_DIR).is_dir():
            self._client.log_artifacts(run_id, str(figures), FIGURES_DIR)
        status = "FAILED" if any(r.status in FAILURE_STATUSES for r in records) else "FINISHED"
        if len(records) < len(plan["points"]):
            status = "KILLED"
        times = [plan["created"], *(record.environment["ended"] for record in records)]
        self._client.set_terminated(run_id, status, max(map(_epoch_ms, times)))


def _epoch_ms(iso_time: str) -> int:
    return int(datetime.fromisoformat(iso_time).timestamp() * 1000)


def _series(folder: Path, end_ms: int) -> Iterator[Metric]:
    """Samples by their number, and sensors by the milliseconds since polling began."""
    series: dict[str, list[tuple[int, float]]] = {}
    for times_s in read_sample_columns(folder, "time_s").values():
        slowest = extremes(times_s, _MAX_SERIES_POINTS)[1]  # thinning must not hide a spike
        series["sample_time_s"] = [(index, float(times_s[index])) for index in slowest]
    readings = read_readings(folder)
    start_s = min((reading.time_s for reading in readings), default=0.0)
    for reading in readings:
        step = round((reading.time_s - start_s) * 1000)
        series.setdefault(f"sensors/{_key(reading.channel)}", []).append((step, reading.value))
    for name, points in series.items():
        for step, value in points[:: math.ceil(len(points) / _MAX_SERIES_POINTS) or 1]:
            yield Metric(name, value, end_ms, step)


def _key(name: str) -> str:
    """One key that MLflow dislikes would cost the whole batch."""
    return re.sub(r"[^\w.\- ]|^\.", "_", name)[:_MAX_KEY_LENGTH]


def _texts(values: dict[str, Any]) -> dict[str, str]:
    return {
        _key(name): str(value)[:_MAX_VALUE_LENGTH]
        for name, value in values.items()
        if value is not None and value != ""
    }


def _sqlite_path(uri: str) -> Path | None:
    return Path(make_url(uri).database or "").absolute() if uri.startswith("sqlite:") else None


def _exclusive(uri: str) -> AbstractContextManager[object]:
    """Processes that create a SQLite store together can ruin it."""
    database = _sqlite_path(uri)
    return FileLock(f"{database}.lock") if database else nullcontext()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    # MLflow prints links on standard output.
    messages = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    uri, answer = os.environ["MLFLOW_TRACKING_URI"], dict[str, Any]()
    try:
        messages.write("\n")
        with _exclusive(uri):
            messages.write("\n")
            writer = SweepWriter(
                uri, SweepFolder.open(Path(sys.argv[1])), lambda: messages.write("\n")
            )
            answer = asdict(writer.write(running=sys.argv[2] == "1"))
    except Exception as error:
        # Redact before cutting, or a cut could leave half a password unrecognised.
        cause = redact(str(error).strip() or type(error).__name__).splitlines()[0]
        answer = {"error": cause[:_MAX_ERROR_LENGTH]}
    messages.write(json.dumps(answer) + "\n")


if __name__ == "__main__":
    main()
