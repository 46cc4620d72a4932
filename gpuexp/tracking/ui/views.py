"""Links into MLflow's UI, and the saved views that choose their runs, columns and charts.

A view is a tag of the experiment. Its format is that of MLflow 3.18's UI and is not documented, so
gpuexp also prints a plain link with a filter.
"""

import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from urllib.parse import quote, urlsplit

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.credentials import redact
from gpuexp.tracking.tracker import Columns, LoggedSweep, Tracker

SWEEP_TAG, FOLDER_TAG, PARENT_FOLDER = "gpuexp.sweep_id", "gpuexp.folder", "."
# On each point's run: the name of its sweep.
NAME_TAG = "sweep"
KEY_PREFIX = "gpuexp-"
# A tag holds 20,000 characters, and a view of several sweeps lists its runs.
_MAX_LISTED_RUNS = 400
_MAX_CHARTS, _MAX_COLUMNS = 4, 12
_MIN_WIDTH_PX, _LETTER_PX = 110, 10
_SECTIONS = {"sweep": "This sweep", "all": "Model metrics", "system": "System metrics"}
_SECTION_LAYOUT = {"isReordered": True, "columns": 2, "cardHeight": 330}
# Charts round to two decimals, so each sweep's chart needs the unit that suits its times.
TIME_UNITS_S = {"time_s": 1, "time_ms": 1e-3, "time_us": 1e-6}
# Each link's title, and its path on the server. The first is the one to open.
Links = dict[str, str]
# More would make the link too long, and the page unreadable.
_MAX_COMPARED_RUNS = 50
# Without it, the UI opens on its pages for generative AI.
_MODEL_TRAINING = "workflowType=machine_learning"


def saved_view(name: str, created_ms: int, search_filter: str, columns: Columns) -> str:
    """The value of the view's tag."""
    params, metrics = columns.params[:_MAX_COLUMNS], columns.metrics[:_MAX_COLUMNS]
    groups = {"tags": columns.tags, "params": params, "metrics": metrics}
    selected = {f"{group}.`{key}`": key for group, keys in groups.items() for key in keys}
    state = {
        "searchFilter": search_filter,
        # Sorted by date, the UI would collapse the points under their parent run.
        "orderByKey": f"metrics.`{metrics[0]}`",
        "orderByAsc": columns.is_lower_better,
        "selectedColumns": [*selected],
        "columnOrder": [*selected],
        "columnWidths": {
            column: max(_MIN_WIDTH_PX, _LETTER_PX * len(key)) for column, key in selected.items()
        },
        "runsHiddenMode": "SHOW_ALL",
        "isAccordionReordered": True,
        "compareRunSections": [
            {"uuid": uuid, "name": title, "display": uuid == "sweep", **_SECTION_LAYOUT}
            for uuid, title in _SECTIONS.items()
        ],
        "compareRunCharts": _charts(params, metrics[:_MAX_CHARTS], columns.shortest_time_s),
    }
    text = json.dumps(state, separators=(",", ":"))
    return json.dumps({"name": name, "createdAt": created_ms, "state": text})


def _charts(
    params: Sequence[str], metrics: Sequence[str], shortest_s: float
) -> list[dict[str, Any]]:
    time = next((name for name, unit_s in TIME_UNITS_S.items() if shortest_s >= unit_s), "time_us")
    metrics = [time if metric == "time_s" else metric for metric in metrics]
    charts: list[dict[str, Any]] = [{"type": "BAR", "metricKey": metric} for metric in metrics]
    if params:
        axes = {"selectedParams": params, "selectedMetrics": metrics[:1], "showAllRuns": False}
        charts.insert(1, {"type": "PARALLEL", **axes})
    shared = {"metricSectionId": "sweep", "deleted": False, "isGenerated": False}
    return [chart | shared | {"uuid": f"chart{number}"} for number, chart in enumerate(charts)]


def server_url(uri: str) -> str | None:
    """The address of a store that serves its own UI, without credentials."""
    parts = urlsplit(redact(uri))
    if parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def sweep_links(logged: LoggedSweep) -> Links:
    experiment = logged.experiment_id
    order = quote(f"metrics.`{logged.columns.metrics[0]}`")
    query = f"searchFilter={quote(logged.search_filter)}&orderByKey={order}"
    return {
        **_view_links(experiment, logged.view_key),
        **_comparison_link(experiment, logged.run_ids[:_MAX_COMPARED_RUNS]),
        "Answer": f"/#/experiments/{experiment}/runs/{logged.parent_run_id}?{_MODEL_TRAINING}",
        "Plain list": f"{_runs_page(experiment)}&{query}",
        "All runs": _runs_page(experiment),
    }


def side_by_side(
    tracker: Tracker, sweeps: Sequence[SweepFolder], logged: Sequence[LoggedSweep]
) -> Links:
    """Saves a view of all their points. The tracker must just have logged them."""

    def first_runs(most: int) -> list[str]:
        return [run_id for one in logged for run_id in one.run_ids[: most // len(logged)]]

    def merged(name: str) -> list[str]:
        return list(dict.fromkeys(chain(*(getattr(one.columns, name) for one in logged))))

    experiment, key = logged[0].experiment_id, None
    if run_ids := first_runs(_MAX_LISTED_RUNS):
        tags = [NAME_TAG, *merged("tags")]
        columns = replace(
            logged[0].columns, params=merged("params"), metrics=merged("metrics"), tags=tags
        )
        name = " and ".join(sweep.given_name or sweep.path.name for sweep in sweeps)
        search_filter = f"attributes.run_id IN ({','.join(map(repr, run_ids))})"
        view = saved_view(name, int(time.time() * 1000), search_filter, columns)
        digest = zlib.crc32("".join(one.parent_run_id for one in logged).encode())
        if tracker.save_view(wanted := f"{KEY_PREFIX}{digest:08x}", view):
            key = wanted
    return {
        **dict(reversed(_view_links(experiment, key).items())),  # only the table names the sweeps
        **_comparison_link(experiment, first_runs(_MAX_COMPARED_RUNS)),
        "All runs": _runs_page(experiment),
    }


def _runs_page(experiment: str) -> str:
    return f"/#/experiments/{experiment}/runs?{_MODEL_TRAINING}"


def _view_links(experiment: str, key: str | None) -> Links:
    table = f"{_runs_page(experiment)}&viewStateShareKey={key}"
    return {"Charts": f"{table}&compareRunsMode=CHART", "Table": table} if key else {}


def _comparison_link(experiment: str, run_ids: Sequence[str]) -> Links:
    def encoded(ids: Sequence[str]) -> str:
        return quote(json.dumps(ids, separators=(",", ":")), safe="")

    link = f"/#/compare-runs?runs={encoded(run_ids)}&experiments={encoded([experiment])}"
    return {"Side by side": link} if run_ids else {}
