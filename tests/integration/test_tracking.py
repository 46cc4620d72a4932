import shutil
import socket
import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
from mlflow import MlflowClient

from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.tracking.sqlite import has_known_tables
from gpuexp.tracking.tracker import embedded_uri
from harness.logged_sweeps import log_sweep
from harness.paths import DATA

STORED = DATA / "format1"
QUICK = ["workload=spin", "policy=fixed", "placement.device=cpu"]
PASSWORD = "s3cr3t-pw"


def runs_by_name(output_dir, experiment="gpuexp"):
    client = MlflowClient(embedded_uri(output_dir))
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    assert len({run.info.run_name for run in runs}) == len(runs)
    names = (r.info.run_name if "mlflow.parentRunId" in r.data.tags else "sweep" for r in runs)
    return client, dict(zip(names, runs, strict=True))


@pytest.fixture
def stored(workdir):
    return SweepFolder.open(shutil.copytree(STORED, workdir.path / "outputs/sweep"))


def test_parent_and_children_hold_the_whole_record_once(stored):
    uri = embedded_uri(stored.path.parent)
    assert log_sweep(stored, uri) == log_sweep(stored, uri)
    client, runs = runs_by_name(stored.path.parent)
    assert runs.keys() == {"sweep", "dtype=fp32", "dtype=tf32"}
    parent, child, record = runs["sweep"], runs["dtype=fp32"], next(stored.finished()).record
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
    assert (child.data.params["dtype"], child.data.params["shape.m"]) == ("fp32", "8192")
    assert record.metrics.items() <= child.data.metrics.items()
    assert "dtype=tf32" in child.data.tags["finding.tf32_available"]
    series = client.get_metric_history(child.info.run_id, "sample_time_s")
    assert len(series) == record.metrics["samples"]
    watts = client.get_metric_history(child.info.run_id, "sensors/power_instant_w")
    assert len({point.step for point in watts}) > 100
    assert min(point.value for point in watts) < 150 < 650 < max(point.value for point in watts)
    artifacts = {a.path for run in (parent, child) for a in client.list_artifacts(run.info.run_id)}
    assert {"plan.json", "results.csv", "result.json", "samples.csv", "readings.csv"} <= artifacts
    assert [path.name for path in stored.path.parents[1].iterdir()] == ["outputs"]


@pytest.mark.slow
def test_rows_written_directly_are_those_that_mlflows_client_writes(workdir, stored):
    def rows(name, change):
        database = workdir.path / name / "mlflow.db"
        database.parent.mkdir()
        MlflowClient(embedded_uri(database.parent))
        with closing(sqlite3.connect(database)) as connection:
            connection.execute(change)
            assert has_known_tables(connection) == (name == "direct")
            log_sweep(stored, embedded_uri(database.parent))
            columns = {"params": "key, value", "tags": "key, value"}
            columns |= dict.fromkeys(
                ["metrics", "latest_metrics"], "key, value, timestamp, step, is_nan"
            )
            query = "SELECT name, status, end_time, {} FROM {} JOIN runs USING (run_uuid)"
            query += " WHERE key != ?"
            return {
                table: sorted(
                    connection.execute(query.format(names, table), ["mlflow.parentRunId"])
                )
                for table, names in columns.items()
            }

    direct = rows("direct", "SELECT 1")
    assert all(direct.values())
    assert direct == rows("by_the_client", "ALTER TABLE tags ADD COLUMN of_a_later_release")


def test_copied_folder_keeps_its_durations(stored):
    for path in stored.path.rglob("*"):
        path.touch()
    log_sweep(stored, embedded_uri(stored.path.parent))
    runs = runs_by_name(stored.path.parent)[1]
    for point in stored.finished():
        info, environment = runs[point.record.point].info, point.record.environment
        started, ended = (datetime.fromisoformat(environment[key]) for key in ("started", "ended"))
        duration_s = (ended - started).total_seconds()
        assert (info.end_time - info.start_time) / 1000 == pytest.approx(duration_s, abs=0.002)
    assert runs["sweep"].info.end_time == runs["dtype=tf32"].info.end_time


@pytest.mark.slow
def test_deleted_experiment_does_not_block_logging(stored):
    uri = embedded_uri(stored.path.parent)
    MlflowClient(uri).delete_experiment(log_sweep(stored, uri).experiment_id)
    log_sweep(stored, uri)
    assert len(runs_by_name(stored.path.parent, "gpuexp-2")[1]) == 3


def test_awkward_keys_folders_and_failures_are_logged(workdir):
    workdir.write("steps.py", "def make(device, dtype, **_): raise ValueError('no')")
    overrides = ["workload=custom", "workload.factory=steps.make", "workload.args={a%b+c:1}"]
    result = workdir.cli(*overrides, "output_dir='my out?%20'")
    assert "not updated" not in result.stderr
    child = runs_by_name(workdir.path / "my out?%20")[1]["custom"]
    assert (child.info.status, child.data.tags["error"]) == ("FAILED", "ValueError: no")
    assert child.data.params["workload.args.a_b_c"] == "1"
    assert (workdir.path / "my out?%20/mlflow.db").exists()


@pytest.mark.parametrize("listening", [False, True], ids=["refusing", "silent"])
@pytest.mark.slow
def test_store_that_is_down_costs_no_result_and_leaks_no_password(workdir, listening):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listening:
            server.listen()
        uri = f"http://alice:{PASSWORD}@127.0.0.1:{server.getsockname()[1]}"
        if listening:
            result = workdir.cli(*QUICK, "tracking.timeout_s=2", MLFLOW_TRACKING_URI=uri)
        else:
            result = workdir.cli(*QUICK, f"tracking.uri={uri}")
    assert result.returncode == 0
    assert "gpuexp sync" in result.stderr
    assert workdir.records()[0].status == "ok"
    files = [path.read_text("latin-1") for path in workdir.path.rglob("*") if path.is_file()]
    assert PASSWORD not in "".join([result.stdout, result.stderr, *files])


@pytest.mark.slow
def test_locked_store_costs_no_result_and_sync_catches_up(workdir, stored):
    log_sweep(stored, embedded_uri(stored.path.parent))
    with closing(sqlite3.connect(workdir.path / "outputs/mlflow.db")) as holder:
        holder.execute("BEGIN EXCLUSIVE")
        result = workdir.cli(*QUICK, "tracking.timeout_s=2")
    assert result.returncode == 0
    assert "was not updated" in result.stderr
    assert workdir.cli("sync", "outputs").returncode == 0
    assert len(runs_by_name(workdir.path / "outputs")[0].search_runs(["1"])) == 5


@pytest.mark.parametrize("arguments", [["--cfg", "job"], ["-m", "seed=x"], []])
def test_password_reaches_no_message(workdir, arguments):
    broken = "" if arguments else "=("
    result = workdir.cli(f"tracking.uri=postgresql://bob:{PASSWORD}{broken}@db/runs", *arguments)
    assert result.stdout + result.stderr
    assert PASSWORD not in result.stdout + result.stderr
