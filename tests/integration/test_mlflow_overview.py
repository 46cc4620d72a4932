"""Names, answers, experiments and artifacts, as a user finds them in MLflow."""

import csv
import json
import shutil

import pytest
from mlflow import MlflowClient

import gpuexp
from gpuexp.results.folder.sweep import SweepFolder
from gpuexp.runner.outputs import sync_sweep
from gpuexp.tracking.store import Store
from gpuexp.tracking.tracker import Tracker, embedded_uri
from harness.counted_sweeps import logged_runs
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import OWN_STEP, kernel_sweep, kernel_times
from harness.paths import DATA

QUICK = ["workload=spin", "policy=fixed", "placement.device=cpu", "report=false"]


@pytest.fixture(scope="module")
def tracker():
    with Tracker() as one_for_all:
        yield one_for_all


def logged(tracker, sweep, uri=None):
    outcome = sync_sweep(sweep, tracker, uri or embedded_uri(sweep.path.parent), "gpuexp")
    assert outcome.tracking_problem is None
    return outcome.logged


def test_runs_begin_with_what_tells_them_apart_and_the_sweep_has_its_answer(workdir, tracker):
    def metrics_of(settings, repeat):
        return kernel_times(
            settings | {"workload.args.impl": settings["workload.args.impl"][:4]}, repeat
        )

    swept = ("workload.args.impl=torch,'mine*<b>'", "shape.cols=256,512")
    sweep = kernel_sweep(workdir, *OWN_STEP, *swept, metrics_of=metrics_of)
    view_key = logged(tracker, sweep).view_key
    client, parent, children = logged_runs(sweep)
    assert parent.info.run_name.startswith("mine.make, by impl and cols · 20")
    assert "impl=torch cols=256" in {run.info.run_name for run in children.values()}
    answer = "The fastest at both sizes is impl=mine&#42;&#60;b&#62;: 1.21× to 1.50× as fast"
    assert parent.data.tags["mlflow.note.content"].startswith(answer)
    assert parent.data.metrics == {"best.time_s": pytest.approx(256e-7 / 1.21)}
    assert "figures/1_bars.svg" in [
        f.path for f in client.list_artifacts(parent.info.run_id, "figures")
    ]

    tag = client.get_experiment(parent.info.experiment_id).tags[
        f"mlflow.sharedViewState.{view_key}"
    ]
    view = json.loads(json.loads(tag)["state"])
    assert {"params.`shape.cols`", "metrics.`time_s`"} <= set(view["selectedColumns"])
    assert len(client.search_runs([parent.info.experiment_id], view["searchFilter"])) == 4

    client.set_tag(parent.info.run_id, "mlflow.note.content", "My own words")
    logged(tracker, sweep)
    assert logged_runs(sweep)[1].data.tags["mlflow.note.content"] == "My own words"


def test_names_that_differ_in_a_refused_character_do_not_merge(workdir, tracker):
    def metrics_of(settings, _):
        return [{"top@5": 1, "top%5": 2}, {"top%5": 3}][settings["seed"]]

    sweep = edited_sweep(["seed=0,1", "report=false"], metrics_of)
    (sweep.path / "001_seed=1/readings.csv").write_text("channel,time_s,value\ncut,1")
    logged(tracker, sweep)
    runs = [run for _, run in sorted(logged_runs(sweep)[2].items())]
    tops = [{k: v for k, v in run.data.metrics.items() if k.startswith("top")} for run in runs]
    assert tops == [{"top_at_5": 1, "top_percent_5": 2}, {"top_percent_5": 3}]


# gpuexp has no path of its own for the second, which so stands for any other SQL store.
@pytest.mark.parametrize("scheme", ["sqlite", "sqlite+pysqlite"])
@pytest.mark.slow
def test_sql_store_keeps_artifacts_under_each_output_dir(workdir, scheme):
    uri = f"{scheme}:///{workdir.path}/store.db"
    if scheme != "sqlite":
        MlflowClient(uri).create_experiment("gpuexp", f"{workdir.path}/mlruns/1")
    for output_dir in ("first", "second"):
        result = workdir.cli(*QUICK, f"output_dir={output_dir}", f"tracking.uri={uri}")
        assert "not updated" not in result.stderr
        client, parent, children = logged_runs(SweepFolder.open(workdir.path / output_dir), uri)
        for run in (parent, *children.values()):
            assert run.info.artifact_uri.startswith(
                f"file://{workdir.path}/{output_dir}/mlartifacts/"
            )
            assert client.list_artifacts(run.info.run_id)
    assert {path.name for path in workdir.path.iterdir() if path.is_dir()} == {"first", "second"}


@pytest.mark.slow
def test_experiment_comes_from_the_key_and_else_from_the_variable(workdir, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "from variable")
    shutil.copytree(DATA / "format1", workdir.path / "outputs/stored")
    for overrides in ([], ["tracking.experiment=from_key"]):
        assert workdir.cli(*QUICK, *overrides).returncode == 0
    assert workdir.cli("sync").returncode == 0
    client = MlflowClient(embedded_uri(workdir.path / "outputs"))
    counts = {
        e.name: len(client.search_runs([e.experiment_id])) for e in client.search_experiments()
    }
    assert counts == {"Default": 0, "from variable": 2 + 3, "from_key": 2}


def test_databricks_is_not_asked_for_an_experiment_without_a_path(workdir, tracker):
    sweep = edited_sweep(["report=false"], lambda *_: {})
    problem = sync_sweep(sweep, tracker, "databricks", "mine").tracking_problem
    assert "absolute path" in problem
    assert "MLFLOW_EXPERIMENT_NAME=/Users/" in problem


def test_only_the_latest_views_are_kept(workdir, tracker, monkeypatch):
    monkeypatch.setattr("gpuexp.tracking.store._MAX_VIEWS", 2)
    logged(tracker, edited_sweep(["report=false"], lambda *_: {}))
    store = Store(embedded_uri(workdir.path / "outputs"), True, heartbeat=lambda _: None)
    client = store.client
    client.set_experiment_tag("0", "mlflow.sharedViewState.mine", "{}")
    for number in range(3):
        view = json.dumps({"createdAt": number})
        assert store.save_view("0", f"gpuexp-{number}", view)
    kept = {tag.rpartition(".")[2] for tag in client.get_experiment("0").tags}
    assert kept == {"mine", "gpuexp-1", "gpuexp-2"}
    assert not store.save_view("404", "gpuexp-3", "{}")


def test_derived_quantity_is_in_the_csv_the_frame_and_the_runs(workdir, tracker):
    derived = [
        {"name": "row_time_s", "multiply": "time_s", "divide": "shape.m"},
        {"name": "status", "multiply": "time_s"},  # must not take the place of that column
    ]
    study = {"question": "?", "sweep": {"shape.size": [100, 400, 800]}, "derived": derived}
    workdir.write("study.yaml", json.dumps(study))
    sweep = edited_sweep(
        ["experiment=study.yaml", "report=false"],
        lambda settings, _: "oom" if settings["shape.size"] == 800 else {"time_s": 2.0},
    )
    logged(tracker, sweep)
    rows = list(csv.DictReader((sweep.path / "results.csv").read_text().splitlines()))
    cells = [(row["status"], row["row_time_s"]) for row in rows]
    assert cells == [("ok", "0.02"), ("ok", "0.005"), ("oom", "")]
    assert gpuexp.load(sweep.path)["row_time_s"].dropna().tolist() == [0.02, 0.005]
    runs = logged_runs(sweep)[2].values()
    assert {run.data.metrics.get("row_time_s") for run in runs} == {0.02, 0.005, None}
