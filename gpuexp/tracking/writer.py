"""Brings a sweep's parent run and its children up to date with its folder."""

import json
import shutil
from collections import defaultdict
from functools import partial

from mlflow.entities import Metric, RunInfo, ViewType

from gpuexp.analysis.pooling import finished_with_derived
from gpuexp.results.folder.jobs import JOBS_FILE, job_shortfalls
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import (
    CLAIMS_FILE,
    OUTPUTS,
    RESULT_FILE,
    FinishedPoint,
    SweepFolder,
)
from gpuexp.results.record import FAILURE_STATUSES
from gpuexp.support.words import without_controls
from gpuexp.tracking import fields
from gpuexp.tracking.sqlite import RunContent
from gpuexp.tracking.store import Store, sweep_id
from gpuexp.tracking.tracker import ASKING_STORE, Columns, LoggedSweep, Overview
from gpuexp.tracking.ui import views

# The description that the UI shows and lets a user edit, and the last one that gpuexp wrote.
_DESCRIPTION_TAG, _ANSWER_TAG = "mlflow.note.content", "gpuexp.answer"
_RUNS_PER_PAGE = 250


class SweepWriter:
    """Writes in two steps, so that the points can be logged while the report is drawn."""

    def __init__(self, store: Store, sweep: SweepFolder) -> None:
        self._store, self._client, self._sweep = store, store.client, sweep
        self._start_ms = self._end_ms = fields.epoch_ms(sweep.plan["created"])
        self._query = f"tags.`{views.SWEEP_TAG}` = '{sweep_id(sweep)}'"
        self._keys = fields.Keys(partial(fields.names_in, sweep))
        # What the store already had: the runs of each point's folder, and the parent run's tags.
        self._existing = defaultdict[str, list[RunInfo]](list)
        self._parent_tags: dict[str, str] = {}
        # Of the points that have been written.
        self._run_ids: list[str] = []
        self._statuses: list[str] = []
        self._times_s: list[float] = []
        self._sweep_name = sweep.given_name or sweep.path.name
        self._title, self._point_names = fields.sweep_run_name(sweep), fields.point_run_names(sweep)

    def write_points(self, experiment: str) -> None:
        with self._store.exclusive(self._sweep):
            self._experiment_id = self._store.experiment_id(experiment, self._sweep)
            self._find_existing_runs()
            self._parent = self._run_for(views.PARENT_FOLDER, self._title, self._start_ms, {})
            for point in finished_with_derived(self._sweep):
                self._store.heartbeat(ASKING_STORE)
                self._statuses.append(point.record.status)
                self._end_ms = max(self._end_ms, fields.epoch_ms(point.record.environment["ended"]))
                if point.record.status == "ok":
                    self._times_s.append(point.record.metrics["time_s"])
                if _is_active(run := self._write_child(point)):
                    self._run_ids.append(run.run_id)

    def write_parent(self, running: bool, overview: Overview | None) -> LoggedSweep:
        """Unless the sweep is `running`, the parent run gets its files and its final status."""
        parent, is_complete = self._parent, len(self._statuses) >= len(self._sweep.plan["points"])
        has_failure = any(status in FAILURE_STATUSES for status in self._statuses)
        with self._store.exclusive(self._sweep):
            self._store.heartbeat(ASKING_STORE)
            if _is_active(parent) and not running:
                status = "FAILED" if has_failure else "FINISHED"
                self._finish_parent(status if is_complete else "KILLED", overview)
            elif _is_active(parent) and parent.status != "RUNNING" and not is_complete:  # resumed
                self._client.update_run(parent.run_id, "RUNNING")
        search_filter = f"{self._query} and tags.`{views.FOLDER_TAG}` != '{views.PARENT_FOLDER}'"
        columns = self._columns(overview, has_failure)
        view = views.saved_view(self._title, self._start_ms, search_filter, columns)
        key = views.KEY_PREFIX + sweep_id(self._sweep)[:12]
        saved_key = key if self.save_view(key, view) else None
        return LoggedSweep(
            self._experiment_id, parent.run_id, self._run_ids, search_filter, columns, saved_key
        )

    def save_view(self, key: str, view: str) -> bool:
        with self._store.exclusive(self._sweep):
            return self._store.save_view(self._experiment_id, key, view)

    def _columns(self, overview: Overview | None, has_failure: bool) -> Columns:
        plan = self._sweep.plan
        tags = {"arm": any(point["arm"] for point in plan["points"]), "status": has_failure}
        return Columns(
            params=[*map(self._keys, plan["swept_keys"])],
            metrics=[*map(self._keys, overview["metrics"] if overview else ["time_s"])],
            is_lower_better=overview["is_lower_better"] if overview else True,
            tags=[tag for tag, is_shown in tags.items() if is_shown],
            shortest_time_s=min(self._times_s, default=0),
        )

    def _find_existing_runs(self) -> None:
        token = None
        while True:
            self._store.heartbeat(ASKING_STORE)
            page = self._client.search_runs(
                [self._experiment_id], self._query, ViewType.ALL, _RUNS_PER_PAGE, page_token=token
            )
            for run in page:
                folder = run.data.tags.get(views.FOLDER_TAG, "")
                self._existing[folder].append(run.info)
                if folder == views.PARENT_FOLDER:
                    self._parent_tags = run.data.tags
            if not (token := page.token):
                return

    def _run_for(self, folder: str, name: str, start_ms: int, tags: dict[str, str]) -> RunInfo:
        """The run of this attempt or a later one, or else a new run. Earlier ones are deleted.

        So is an unfinished duplicate, which is left when a server's response gets lost.
        """
        runs = sorted(
            self._existing[folder],
            key=lambda run: (run.start_time, _is_active(run), run.status != "RUNNING"),
        )
        kept = runs.pop() if runs and runs[-1].start_time >= start_ms else None
        for run in filter(_is_active, runs):
            if run.start_time < start_ms or run.status == "RUNNING":
                self._client.delete_run(run.run_id)
        if kept:
            return kept
        tags = {**tags, views.SWEEP_TAG: self._sweep.plan["id"], views.FOLDER_TAG: folder}
        name = without_controls(name)[: fields.MAX_KEY_LENGTH]
        return self._client.create_run(self._experiment_id, start_ms, tags, name).info

    def _write_child(self, point: FinishedPoint) -> RunInfo:
        folder, start_ms = point.folder, fields.epoch_ms(point.record.environment["started"])
        tags = {"mlflow.parentRunId": self._parent.run_id, views.NAME_TAG: self._sweep_name}
        run = self._run_for(folder.name, self._point_names[folder.name], start_ms, tags)
        # What the user deleted stays deleted, and an old copy of the folder changes nothing.
        if not _is_active(run) or run.start_time > start_ms:
            return run
        artifacts = self._store.artifacts.folder_of(run, self._sweep)
        is_unwritten = run.status == "RUNNING"  # new, or interrupted while it was written
        if artifacts and (is_unwritten or not (artifacts / RESULT_FILE).exists()):
            # The client would first read the whole run back.
            shutil.copytree(folder, artifacts, copy_function=shutil.copyfile, dirs_exist_ok=True)
        elif is_unwritten:
            self._client.log_artifacts(run.run_id, str(folder))
        if is_unwritten:
            self._store.fill_run(run.run_id, fields.run_content(point, self._keys))
        return run

    def _finish_parent(self, status: str, overview: Overview | None) -> None:
        plan, run_id = self._sweep.plan, self._parent.run_id
        params = {"overrides": " ".join(plan["overrides"]), "points": len(plan["points"])}
        claims_path = self._sweep.path / CLAIMS_FILE
        claims = json.loads(claims_path.read_text(encoding="utf-8")) if claims_path.exists() else []
        tags = {
            "question": (plan["study"] or {}).get("question"),
            "rerun_of": plan.get("rerun_of"),
            **{f"claim.{claim['name']}": claim["verdict"] for claim in claims},
        }
        if (self._sweep.path / JOBS_FILE).exists():
            tags["slurm"] = " ".join(job_shortfalls(self._sweep)) or "Every point has run."
        if overview:
            tags[_ANSWER_TAG] = fields.as_description(overview["answer"])
            # A description that a user has edited is kept.
            if self._parent_tags.get(_DESCRIPTION_TAG) == self._parent_tags.get(_ANSWER_TAG):
                tags[_DESCRIPTION_TAG] = tags[_ANSWER_TAG]
        numbers = overview["figures"] if overview else {}
        figures = [Metric(self._keys(name), v, self._end_ms, 0) for name, v in numbers.items()]
        self._store.artifacts.folder_of(self._parent, self._sweep)
        for path in (self._sweep.path / name for name in (PLAN_FILE, JOBS_FILE, *OUTPUTS)):
            if path.is_dir():
                self._client.log_artifacts(run_id, str(path), path.name)
            elif path.exists():
                self._client.log_artifact(run_id, str(path))
        content = self._keys.texts(params), self._keys.texts(tags), figures, status, self._end_ms
        self._store.fill_run(run_id, RunContent(*content))


def _is_active(run: RunInfo) -> bool:
    return bool(run.lifecycle_stage == "active")
