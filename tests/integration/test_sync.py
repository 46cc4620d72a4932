import shutil
import sqlite3
from contextlib import ExitStack, closing

import pytest

from gpuexp.results.folder.locating import sweep_paths
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.tracker import embedded_uri
from gpuexp.tracking.ui.server import HOST, choose_port, serving
from harness.counted_sweeps import assert_complete, logged_runs, numbered
from harness.logged_sweeps import log_sweep
from harness.paths import DATA
from harness.workdir import wait_until

LOGS_AFTER_EACH_POINT = """
    import sys
    from gpuexp.cli.main import main
    from gpuexp.runner import sweep

    sweep._LOG_EVERY_S, sweep._MAX_LOGGING_SHARE = 0, float("inf")
    sys.exit(main())
"""


@pytest.fixture(scope="module")
def gpu_hosts_folder(module_workdir):
    shutil.copytree(DATA / "format1", module_workdir.path / "outputs/sweep")
    assert module_workdir.cli("sync").returncode == 0
    return module_workdir.path / "outputs"


@pytest.mark.slow
@pytest.mark.fresh_interpreters
def test_four_sweeps_start_together_on_an_empty_folder(workdir):
    with ExitStack() as stack:
        sweeps = [stack.enter_context(workdir.start(*numbered(workdir, 3))) for _ in range(4)]
        errors = [process.communicate(timeout=300)[1] for process in sweeps]
    assert [process.returncode for process in sweeps] == [0] * 4
    assert "not updated" not in "".join(errors)
    paths = sweep_paths(workdir.path / "outputs")
    assert len(paths) == 4
    for path in paths:
        assert_complete(SweepFolder.open(path))


@pytest.mark.slow
def test_server_that_stops_halfway_loses_nothing(workdir, monkeypatch):
    monkeypatch.setenv("NO_PROXY", HOST)
    port, hold = choose_port(0), workdir.write("hold2", "")
    uri, store = f"http://{HOST}:{port}", f"sqlite:///{workdir.path}/server.db"
    arguments = numbered(workdir, 4, f"tracking.uri={uri}")
    script = [str(workdir.write("eager.py", LOGS_AFTER_EACH_POINT))]
    with ExitStack() as stack:
        with serving(store, port):
            process = stack.enter_context(workdir.start(*arguments, program=script))
            stack.callback(process.kill)
            wait_until((workdir.path / "started2").exists)
            _, parent, children = logged_runs(workdir.sweep(), uri)
            assert (parent.info.status, len(children)) == ("RUNNING", 2)
        hold.unlink()
        stderr = process.communicate(timeout=120)[1]
    assert (process.returncode, f"gpuexp sync --uri {uri}" in stderr) == (0, True)
    with serving(store, port):
        assert workdir.cli("sync", "--uri", uri).returncode == 0
        assert_complete(workdir.sweep(), uri)


@pytest.mark.parametrize("lost", [None, "mlartifacts", "mlflow.db"])
def test_copied_folder_gets_its_runs_and_artifacts(workdir, gpu_hosts_folder, lost):
    ignore = shutil.ignore_patterns(lost) if lost else None
    laptop = shutil.copytree(gpu_hosts_folder, workdir.path / "my laptop", ignore=ignore)
    (workdir.path / "elsewhere").mkdir()
    assert workdir.cli("sync", "elsewhere/../my laptop").returncode == 0
    sweep = SweepFolder.open(laptop / "sweep")
    assert_complete(sweep)
    _, parent, children = logged_runs(sweep)
    for run in (parent, *children.values()):
        assert run.info.artifact_uri.startswith(laptop.as_uri())


@pytest.mark.slow
def test_sync_gathers_point_folders_that_arrived_later(workdir):
    sweep = SweepFolder.open(shutil.copytree(DATA / "format1", workdir.path / "outputs/sweep"))
    late = sweep.path / sweep.plan["points"][1]["folder"]
    late.rename(workdir.path / "aside")
    assert "gpuexp resume outputs/sweep" in workdir.cli("sync").stdout
    assert logged_runs(sweep)[1].info.status == "KILLED"
    assert "1 not run" in (sweep.path / "report.html").read_text()
    (workdir.path / "aside").rename(late)
    assert "2 of 2 points" in workdir.cli("sync").stdout
    assert "not run" not in (sweep.path / "report.html").read_text()
    assert_complete(sweep)


def test_unfinished_twin_goes_and_a_deleted_run_stays_deleted(workdir, gpu_hosts_folder):
    outputs = shutil.copytree(gpu_hosts_folder, workdir.path / "outputs")
    sweep = SweepFolder.open(outputs / "sweep")
    client, _, children = logged_runs(sweep)
    kept, unwanted = children.values()
    client.create_run(kept.info.experiment_id, kept.info.start_time, kept.data.tags)
    client.delete_run(unwanted.info.run_id)
    assert log_sweep(sweep, embedded_uri(outputs)).run_ids == [kept.info.run_id]
    assert [run.info.run_id for run in logged_runs(sweep)[2].values()] == [kept.info.run_id]


def test_users_journal_mode_is_left_alone(workdir, gpu_hosts_folder):
    outputs = shutil.copytree(gpu_hosts_folder, workdir.path / "outputs")
    with closing(sqlite3.connect(outputs / "mlflow.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
    log_sweep(SweepFolder.open(outputs / "sweep"), embedded_uri(outputs))
    with closing(sqlite3.connect(outputs / "mlflow.db")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_of_two_copies_the_fuller_is_logged(workdir, gpu_hosts_folder):
    outputs = shutil.copytree(gpu_hosts_folder, workdir.path / "outputs")
    sweep = SweepFolder.open(outputs / "sweep")
    ignore = shutil.ignore_patterns(sweep.plan["points"][1]["folder"])
    shutil.copytree(sweep.path, outputs / "z_copy", ignore=ignore)
    assert "z_copy is left out" in workdir.cli("sync").stderr
    assert_complete(sweep)


@pytest.mark.parametrize(
    ("damaged", "advice"), [("mlflow.db", "builds a new one"), ("*/*/result.json", "gpuexp resume")]
)
def test_damaged_file_is_named_with_its_remedy(workdir, gpu_hosts_folder, damaged, advice):
    path = next(shutil.copytree(gpu_hosts_folder, workdir.path / "outputs").glob(damaged))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 10])
    result = workdir.cli("sync")
    assert (result.returncode, path.name in result.stderr) == (1, True)
    assert advice in result.stderr
