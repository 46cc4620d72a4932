"""Saved views of MLflow's UI: which runs, columns and charts a link opens on.

A view is a tag of the experiment. Its format is that of MLflow 3.18's UI and is not documented, so
gpuexp also prints a plain link with a filter.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

SWEEP_TAG, FOLDER_TAG, PARENT_FOLDER = "gpuexp.sweep_id", "gpuexp.folder", "."
# On each point's run: the name of its sweep.
NAME_TAG = "sweep"
KEY_PREFIX = "gpuexp-"
# A tag holds 20,000 characters, and a view of several sweeps lists its runs.
MAX_LISTED_RUNS = 400
_MAX_CHARTS, _MAX_COLUMNS = 4, 12
_MIN_WIDTH_PX, _LETTER_PX = 110, 10
# Charts round to two decimals, so each sweep's chart needs the unit that suits its times.
TIME_UNITS_S = {"time_s": 1, "time_ms": 1e-3, "time_us": 1e-6}


@dataclass(frozen=True)
class Columns:
    """What a view shows, as MLflow keys."""

    params: list[str]
    # The one that ranks the points comes first.
    metrics: list[str]
    is_lower_better: bool
    tags: list[str]
    shortest_time_s: float = 0


def points_filter(sweep_id: str) -> str:
    return f"tags.`{SWEEP_TAG}` = '{sweep_id}' and tags.`{FOLDER_TAG}` != '{PARENT_FOLDER}'"


def runs_filter(run_ids: Sequence[str]) -> str:
    return f"attributes.run_id IN ({','.join(map(repr, run_ids))})"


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
            _section("sweep", "This sweep", is_open=True),
            _section("all", "Model metrics", is_open=False),
            _section("system", "System metrics", is_open=False),
        ],
        "compareRunCharts": _charts(params, metrics[:_MAX_CHARTS], columns.shortest_time_s),
    }
    text = json.dumps(state, separators=(",", ":"))
    return json.dumps({"name": name, "createdAt": created_ms, "state": text})


def _section(uuid: str, name: str, is_open: bool) -> dict[str, Any]:
    layout = {"isReordered": True, "columns": 2, "cardHeight": 330}
    return {"uuid": uuid, "name": name, "display": is_open, **layout}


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
