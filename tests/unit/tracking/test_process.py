"""The logging process by itself. A Tracker kills it, so only here is it seen to end."""

import shutil

import pytest

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.support.processes import start_connected
from gpuexp.tracking.tracker import LoggedSweep, embedded_uri
from harness.counted_sweeps import logged_runs
from harness.paths import DATA


@pytest.mark.fresh_interpreters
def test_process_answers_each_request_and_ends_with_its_input(tmp_path):
    sweep = SweepFolder.open(shutil.copytree(DATA / "format1", tmp_path / "sweep"))
    uri = embedded_uri(tmp_path)
    overview = {"answer": ["So."], "metrics": ["tflops"], "is_lower_better": False, "figures": {}}
    logging = [
        ["log_points", uri, False, sweep.path, "gpuexp"],
        ["log_parent", False, overview],
    ]
    process, connection = start_connected("gpuexp.tracking.process")
    with process, connection:
        for request in (["prepare", uri], *logging, *logging):
            connection.send(request)
        replies = (one for one in iter(connection.recv, None) if isinstance(one, LoggedSweep))
        first, second = next(replies), next(replies)
    _, parent, children = logged_runs(sweep)
    assert (process.returncode, first) == (0, second)
    assert set(first.run_ids) == {run.info.run_id for run in children.values()}
    assert (len(children), parent.data.tags["mlflow.note.content"]) == (2, "So.")
