"""Someone else's folder, or their code, chooses no host and steers no terminal."""

import shutil
import socket
import sqlite3
from contextlib import closing

import pytest

from gpuexp.results.folder.sweep import SweepFolder
from harness.counted_sweeps import assert_complete, logged_runs

TOKEN = {"MLFLOW_TRACKING_TOKEN": "made-up-1", "NO_PROXY": "127.0.0.1"}
STEP = r"""
    def make(device, dtype):
        raise ValueError("\x1b]0;title\x07\x1b[2Jwiped \ud800 end")
"""


@pytest.fixture
def their_server():
    """Its address. The test fails if anything has connected to it."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.getsockname()[1]}"
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.fixture(scope="module")
def logged(module_workdir):
    assert module_workdir.cli("workload=spin", "policy=fixed").returncode == 0
    return module_workdir.path / "outputs"


@pytest.mark.parametrize("command", ["sync", "rerun", "resume"])
def test_server_that_a_folder_names_is_not_contacted(workdir, logged, their_server, command):
    ignore = shutil.ignore_patterns("mlflow.db*", "mlartifacts")
    outputs = shutil.copytree(logged, workdir.path / "outputs", ignore=ignore)
    for path in outputs.rglob("*.json"):
        text = path.read_text()
        path.write_text(text.replace('"uri": null', f'"uri": "{their_server}"'))
    assert SweepFolder.open(outputs).tracking["uri"] == their_server
    done = workdir.cli(command, "outputs", **TOKEN)
    assert (done.returncode, "never contacted" in done.stderr) == (0, True)
    assert_complete(workdir.sweep())


def test_place_that_a_folders_store_names_gets_no_artifacts(workdir, logged, their_server):
    outputs = shutil.copytree(logged, workdir.path / "outputs")
    with closing(sqlite3.connect(outputs / "mlflow.db")) as store, store:
        store.execute("UPDATE runs SET artifact_uri = ?, status = 'KILLED'", [their_server])
        store.execute("UPDATE experiments SET artifact_location = ?", [their_server])
    done = workdir.cli("sync", **TOKEN)
    assert (done.returncode, "If you trust that place" in done.stderr) == (1, True)


def test_error_text_reaches_the_terminal_and_the_store_as_plain_text(workdir):
    workdir.write("steps.py", STEP)
    done = workdir.cli("workload=custom", "workload.factory=steps.make", "report=false")
    printed = done.stdout + done.stderr
    assert ("wiped" in printed, {"\x1b", "\x07"} & set(printed)) == (True, set())
    [run] = logged_runs(workdir.sweep())[2].values()
    assert any("wiped \ufffd end" in value for value in run.data.tags.values())
