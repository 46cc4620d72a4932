"""Brings a sweep's parent run and its children up to date with its folder."""

import json
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from mlflow.entities import Metric, Run, RunInfo, ViewType

from gpuexp.analysis.points import finished_with_derived
from gpuexp.results.folder.jobs import JOBS_FILE, job_shortfalls
from gpuexp.results.folder.locating import PLAN_FILE
from gpuexp.results.folder.sweep import (
    BEST_FILE,
    CLAIMS_FILE,
    FIGURES_DIR,
    REPORT_FILE,
    RESULT_FILE,
    TABLE_FILE,
    TABLES_DIR,
    FinishedPoint,
    SweepFolder,
)
from gpuexp.results.record import FAILURE_STATUSES, Record
from gpuexp.support.words import without_controls
from gpuexp.tracking.fields import (
    as_params,
    as_texts,
    epoch_ms,
    names_in,
    run_content,
)
from gpuexp.tracking.messages import Overview
from gpuexp.tracking.names import MAX_KEY_LENGTH, Keys
from gpuexp.tracking.rows import RunContent
from gpuexp.tracking.store import Store, sweep_id
from gpuexp.tracking.texts import as_description, point_run_names, sweep_run_name
from gpuexp.tracking.tracker import LoggedSweep
from gpuexp.tracking.ui.saving import save_view
from gpuexp.tracking.ui.views import (
    FOLDER_TAG,
    KEY_PREFIX,
    NAME_TAG,
    PARENT_FOLDER,
    SWEEP_TAG,
    Columns,
    points_filter,
    saved_view,
)

_SHORTFALL_TAG = "slurm"
# The description that the UI shows and lets a user edit, and the last one that gpuexp wrote.
_DESCRIPTION_TAG, _ANSWER_TAG = "mlflow.note.content", "gpuexp.answer"
_RUNS_PER_PAGE = 250


@dataclass
class _Tally:
    last_end_ms: int
    records: int = 0
    has_failure: bool = False
    times_s: list[float] = field(default_factory=list)

    def count(self, record: Record) -> None:
        self.records += 1
        self.times_s += [record.metrics["time_s"]] if record.status == "ok" else []
        self.has_failure |= record.status in FAILURE_STATUSES
        self.last_end_ms = max(self.last_end_ms, epoch_ms(record.environment["ended"]))


class SweepWriter:
    """Writes in two steps, so that the points can be logged while the report is drawn."""

    def __init__(self, store: Store, sweep: SweepFolder) -> None:
        self._store, self._client, self._sweep = store, store.client, sweep
        self._known = defaultdict[str, list[RunInfo]](list)
        self._tally = _Tally(epoch_ms(sweep.plan["created"]))
        self._run_ids: list[str] = []
        self._keys = Keys(partial(names_in, sweep))
        # Of the runs that the store had already.
        self._parents_tags: dict[str, str] = {}
        self._sweep_name = sweep.given_name or sweep.path.name
        self._title, self._point_names = sweep_run_name(sweep), point_run_names(sweep)

    def write_points(self, experiment: str) -> None:
        with self._store.exclusive(self._sweep):
            self._experiment_id = self._store.experiment_id(experiment, self._sweep)
            for existing in self._existing_runs():
                self._note_existing(existing)
            start_ms = epoch_ms(self._sweep.plan["created"])
            self._parent = self._sole_run(PARENT_FOLDER, start_ms) or self._create_run(
                self._title, PARENT_FOLDER, start_ms, {}
            )
            for point in finished_with_derived(self._sweep):
                self._store.on_asking()
                self._tally.count(point.record)
                if _is_active(run := self._write_child(self._parent.run_id, point)):
                    self._run_ids.append(run.run_id)

    def conclude(self, running: bool, overview: Overview | None) -> LoggedSweep:
        """Unless the sweep is `running`, the parent run gets its files and its final status."""
        parent, is_complete = self._parent, self._tally.records == len(self._sweep.plan["points"])
        with self._store.exclusive(self._sweep):
            self._store.on_asking()
            if _is_active(parent) and not running:
                self._finish_parent(parent, self._tally, overview)
            elif _is_active(parent) and parent.status != "RUNNING" and not is_complete:  # resumed
                self._client.update_run(parent.run_id, "RUNNING")
        search_filter, columns = points_filter(sweep_id(self._sweep)), self._columns(overview)
        view = saved_view(
            self._title, epoch_ms(self._sweep.plan["created"]), search_filter, columns
        )
        key = self.save_view(KEY_PREFIX + sweep_id(self._sweep)[:12], view)
        return LoggedSweep(
            self._experiment_id, parent.run_id, self._run_ids, search_filter, columns, key
        )

    def save_view(self, key: str, view: str) -> str | None:
        with self._store.exclusive(self._sweep):
            self._store.on_asking()
            return key if save_view(self._client, self._experiment_id, key, view) else None

    def _columns(self, overview: Overview | None) -> Columns:
        plan = self._sweep.plan
        metrics, is_lower_better = ["time_s"], True
        if overview:
            metrics, is_lower_better = overview["metrics"], overview["is_lower_better"]
        tags = {"arm": any(p["arm"] for p in plan["points"]), "status": self._tally.has_failure}
        params = [*map(self._keys, plan["swept_keys"])]
        shown_tags = [tag for tag, is_telling in tags.items() if is_telling]
        shortest_s = min(self._tally.times_s, default=0)
        return Columns(params, [*map(self._keys, metrics)], is_lower_better, shown_tags, shortest_s)

    def _note_existing(self, run: Run) -> None:
        folder = run.data.tags.get(FOLDER_TAG, "")
        self._known[folder].append(run.info)
        if folder == PARENT_FOLDER:
            self._parents_tags = run.data.tags

    def _existing_runs(self) -> Iterator[Run]:
        query, token = f"tags.`{SWEEP_TAG}` = '{sweep_id(self._sweep)}'", None
        while True:
            self._store.on_asking()
            page = self._client.search_runs(
                [self._experiment_id], query, ViewType.ALL, _RUNS_PER_PAGE, page_token=token
            )
            yield from page
            if not (token := page.token):
                return

    def _sole_run(self, folder: str, start_ms: int) -> RunInfo | None:
        """The run of this attempt or a later one. Those of earlier attempts are deleted.

        So is an unfinished twin, which a server leaves when its answer to a request gets lost.
        """
        runs = sorted(
            self._known[folder],
            key=lambda run: (run.start_time, _is_active(run), run.status != "RUNNING"),
        )
        kept = runs.pop() if runs and runs[-1].start_time >= start_ms else None
        for run in filter(_is_active, runs):
            if run.start_time < start_ms or run.status == "RUNNING":
                self._client.delete_run(run.run_id)
        return kept

    def _create_run(self, name: str, folder: str, start_ms: int, tags: dict[str, str]) -> RunInfo:
        tags = {**tags, SWEEP_TAG: self._sweep.plan["id"], FOLDER_TAG: folder}
        name = without_controls(name)[:MAX_KEY_LENGTH]
        run = self._client.create_run(self._experiment_id, start_ms, tags, name)
        return run.info

    def _write_child(self, parent_id: str, point: FinishedPoint) -> RunInfo:
        record = point.record
        start_ms = epoch_ms(record.environment["started"])
        if (run := self._sole_run(point.folder.name, start_ms)) is None:
            name = self._point_names[point.folder.name]
            tags = {"mlflow.parentRunId": parent_id, NAME_TAG: self._sweep_name}
            run = self._create_run(name, point.folder.name, start_ms, tags)
        # What the user deleted stays deleted, and an old copy of the folder changes nothing.
        if not _is_active(run) or run.start_time > start_ms:
            return run
        artifacts = self._store.artifacts.folder_of(run, self._sweep)
        if run.status == "RUNNING":  # new, or cut off while it was written
            self._upload_folder(run, point.folder, artifacts)
            self._store.fill_run(run.run_id, run_content(point, self._keys))
        elif artifacts and not (artifacts / RESULT_FILE).exists():
            self._upload_folder(run, point.folder, artifacts)
        return run

    def _upload_folder(self, run: RunInfo, folder: Path, artifacts: Path | None) -> None:
        if artifacts:  # the client would first read the whole run back
            shutil.copytree(folder, artifacts, copy_function=shutil.copyfile, dirs_exist_ok=True)
        else:
            self._client.log_artifacts(run.run_id, str(folder))

    def _finish_parent(self, run: RunInfo, tally: _Tally, overview: Overview | None) -> None:
        plan, run_id = self._sweep.plan, run.run_id
        params = {"overrides": " ".join(plan["overrides"]), "points": len(plan["points"])}
        claims_path = self._sweep.path / CLAIMS_FILE
        claims = json.loads(claims_path.read_text(encoding="utf-8")) if claims_path.exists() else []
        tags = {
            "question": (plan.get("study") or {}).get("question"),
            "rerun_of": plan.get("rerun_of"),
            **{f"claim.{claim['name']}": claim["verdict"] for claim in claims},
        }
        if (self._sweep.path / JOBS_FILE).exists():
            tags[_SHORTFALL_TAG] = " ".join(job_shortfalls(self._sweep)) or "Every point has run."
        figures = []
        if overview:
            tags |= self._description(overview["answer"])
            figures = [
                Metric(self._keys(name), value, tally.last_end_ms, 0)
                for name, value in overview["figures"].items()
            ]
        self._store.artifacts.folder_of(run, self._sweep)
        for name in (PLAN_FILE, TABLE_FILE, CLAIMS_FILE, REPORT_FILE, JOBS_FILE, BEST_FILE):
            if (path := self._sweep.path / name).exists():
                self._client.log_artifact(run_id, str(path))
        for name in (FIGURES_DIR, TABLES_DIR):
            if (self._sweep.path / name).is_dir():
                self._client.log_artifacts(run_id, str(self._sweep.path / name), name)
        status = "FAILED" if tally.has_failure else "FINISHED"
        if tally.records < len(plan["points"]):
            status = "KILLED"
        params_and_tags = as_params(params, self._keys), as_texts(tags, self._keys)
        self._store.fill_run(
            run_id, RunContent(*params_and_tags, figures, status, tally.last_end_ms)
        )

    def _description(self, answer: Sequence[str]) -> dict[str, str]:
        """One that a user has edited stays."""
        known, text = self._parents_tags, as_description(answer)
        is_ours = known.get(_DESCRIPTION_TAG) == known.get(_ANSWER_TAG)
        return {_ANSWER_TAG: text} | ({_DESCRIPTION_TAG: text} if is_ours else {})


def _is_active(run: RunInfo) -> bool:
    return bool(run.lifecycle_stage == "active")
