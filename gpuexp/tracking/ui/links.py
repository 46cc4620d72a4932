"""Links into MLflow's UI that open on one sweep, or on several."""

import json
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from urllib.parse import quote, urlsplit

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.credentials import redact
from gpuexp.tracking.tracker import LoggedSweep, Tracker
from gpuexp.tracking.ui.views import KEY_PREFIX, MAX_LISTED_RUNS, NAME_TAG, runs_filter, saved_view

# Each link's title, and its path on the server. The first is the one to open.
Links = dict[str, str]
# More would make the link too long, and the page unreadable.
_MAX_COMPARED_RUNS = 50
# Without it, the UI opens on its pages for generative AI.
_MODEL_TRAINING = "workflowType=machine_learning"


def server_url(uri: str) -> str | None:
    """The address of a store that serves its own UI, without credentials."""
    parts = urlsplit(redact(uri))
    if parts.scheme not in ("http", "https"):
        return None
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def sweep_links(logged: LoggedSweep) -> Links:
    experiment = logged.experiment_id
    order = quote(f"metrics.`{logged.columns.metrics[0]}`")
    plain = (
        f"{_runs_page(experiment)}&searchFilter={quote(logged.search_filter)}&orderByKey={order}"
    )
    return {
        **_view_links(experiment, logged.view_key),
        **_comparison_link(experiment, logged.run_ids[:_MAX_COMPARED_RUNS]),
        "Answer": f"/#/experiments/{experiment}/runs/{logged.parent_run_id}?{_MODEL_TRAINING}",
        "Plain list": plain,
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
    if run_ids := first_runs(MAX_LISTED_RUNS):
        tags = [NAME_TAG, *merged("tags")]
        columns = replace(
            logged[0].columns, params=merged("params"), metrics=merged("metrics"), tags=tags
        )
        name = " and ".join(sweep.given_name or sweep.path.name for sweep in sweeps)
        view = saved_view(name, int(time.time() * 1000), runs_filter(run_ids), columns)
        digest = zlib.crc32("".join(one.parent_run_id for one in logged).encode())
        key = tracker.save_view(f"{KEY_PREFIX}{digest:08x}", view)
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
