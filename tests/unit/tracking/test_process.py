"""The logging process by itself. A Tracker kills it, so only here is it seen to end."""

import json
import shutil
import subprocess
import sys

import pytest

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.tracker import embedded_uri
from harness.counted_sweeps import logged_runs
from harness.paths import DATA, ROOT


@pytest.mark.fresh_interpreters
def test_process_answers_each_request_and_ends_with_its_input(tmp_path):
    sweep = SweepFolder.open(shutil.copytree(DATA / "format1", tmp_path / "sweep"))
    uri = embedded_uri(tmp_path)
    overview = {"answer": ["So."], "metrics": ["tflops"], "is_lower_better": False, "figures": {}}
    logging = [
        ["log_points", uri, False, str(sweep.path), "gpuexp"],
        ["log_parent", False, overview],
    ]
    requests = [["prepare", uri], *logging, *logging]
    command = [sys.executable, "-m", "gpuexp.tracking.process"]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    result = subprocess.run(command, input=lines, capture_output=True, text=True, cwd=ROOT)
    first, second = (json.loads(line) for line in result.stdout.splitlines() if line[:1] == "{")
    _, parent, children = logged_runs(sweep)
    assert (result.returncode, first) == (0, second)
    assert set(first["run_ids"]) == {run.info.run_id for run in children.values()}
    assert (len(children), parent.data.tags["mlflow.note.content"]) == (2, "So.")
