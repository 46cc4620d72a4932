"""Commit 6f136f9 stored sweeps/ by running COMMANDS in project/. Every release must use them."""

import csv
import json
import math
import shutil
from collections import Counter
from pathlib import Path

import pytest

import gpuexp

HERE = Path(__file__).parent
STORED = HERE / "sweeps"
PLUGIN_OPTIONS = ["--config-dir", "lab_conf"]
BRIEF = ["placement.device=cpu", "policy=fixed", "policy.iterations=4"]
SUMS = ["workload=custom", "workload.factory=lab_workloads.make_sum", "workload.args.expected=9,8"]
COMMANDS = {
    "built_in": ["experiment=built_in", "tracking=none"],
    "plugins": ["experiment=plugins", "tracking=none", *PLUGIN_OPTIONS],
    "repeats": [*BRIEF, "shape.size=8,16", "repeats=2", "+label=first", "-m"],
    # Its last point is missing, and its first two failed.
    "unfinished": [*BRIEF, *SUMS, "dtype=fp32,fp64", "tracking=none", "-m"],
}
# What comes out the same in every run, however busy the machine is.
EXACT_METRICS = ("flops", "bytes", "letters", "idle_letters", "window_steps", "window_loaded")
EXACT_METRICS += ("extra_calls", "half_width", "timer_floor_s")
EXACT_METHOD = ("timer", "dtype_ran", "flops_source", "has_products", "route", "monitors")
EXACT_FINDINGS = {"host_to_host", "no_interconnect"}
# Whether these exist depends on the times that were measured.
CHANCE_METRICS = ("spike", "time_ci")


@pytest.fixture
def project(workdir):
    """The user's folder, with the stored sweeps in old/."""
    shutil.copytree(HERE / "project", workdir.path, dirs_exist_ok=True)
    shutil.copytree(STORED, workdir.path / "old")
    return workdir


def cli(workdir, *arguments, exit_code=0):
    result = workdir.cli(*map(str, arguments))
    assert result.returncode == exit_code, result.stdout + result.stderr
    assert "Traceback" not in result.stderr, result.stderr
    return result


def read(path):
    return json.loads(path.read_text())


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def records(sweep):
    """By the name of each point's folder."""
    return {path.parent.name: read(path) for path in sorted(sweep.glob("*/result.json"))}


def new_sweep(output_dir):
    [path] = [p.parent for p in output_dir.glob("*/plan.json") if p.parent.name not in COMMANDS]
    return path


def flat(tree, prefix=""):
    items = {}
    for name, value in tree.items():
        is_branch = isinstance(value, dict)
        items |= flat(value, f"{prefix}{name}.") if is_branch else {f"{prefix}{name}": value}
    return items


def essentials(record):
    """What a point must give again. A later release may add to it."""
    config = {k: v for k, v in record["config"].items() if k not in ("output_dir", "tracking")}
    metrics, method = record["metrics"], record["method"]
    codes = {finding["code"] for finding in record["findings"]}
    return flat(
        {
            **{key: record[key] for key in ("point", "arm", "repeat", "status")},
            "config": {k: v for k, v in flat(config).items() if "._" not in k},
            "has_metric": {name: True for name in metrics if not name.startswith(CHANCE_METRICS)},
            "metrics": {name: metrics[name] for name in EXACT_METRICS if name in metrics},
            "has_method": dict.fromkeys(method, True),
            "method": {name: method[name] for name in EXACT_METHOD if name in method},
            "shared_process": method.get("process", {}).get("shared"),
            "has_environment": dict.fromkeys(record["environment"], True),
            "findings": sorted(codes & EXACT_FINDINGS),
        }
    )


def verdicts(claims):
    return [(c["name"], c["verdict"], c["measured"] and round(c["measured"], 6)) for c in claims]


def assert_same_points(old, new):
    before, after = records(old), records(new)
    assert list(after) == list(before)
    for folder, record in before.items():
        then, now = essentials(record), essentials(after[folder])
        assert {key: now.get(key, "gone") for key in then} == then, after[folder]["error"]
        # Not readings.csv: a brief point may end before its disturbance has logged anything.
        for table in (old / folder).glob("*samples.csv"):
            assert set(rows(table)[0]) <= set(rows(new / folder / table.name)[0]), table
    if (old / "claims.json").exists():
        assert verdicts(read(new / "claims.json")) == verdicts(read(old / "claims.json"))
    assert (new / "report.html").exists()


def assert_all_pair_up(workdir, old, new):
    result = cli(workdir, "compare", old, new, "--json")
    pairs = json.loads(result.stdout)
    measured = sum(record["status"] == "ok" for record in records(old).values())
    counts = [pair["processes"] for pair in pairs if pair["ratio"]]
    assert [sum(side) for side in zip(*counts, strict=True)] == [measured, measured], result.stderr
    assert "Only in" not in result.stderr
    assert not any(pair["broke"] for pair in pairs)


@pytest.mark.parametrize(("name", "exit_code"), [("built_in", 0), ("plugins", 1)])
@pytest.mark.slow
def test_rerun_gives_every_point_again(project, name, exit_code):
    old = project.path / "old" / name
    result = cli(project, "rerun", old, exit_code=exit_code)
    assert "B / A" in result.stdout
    assert_same_points(old, new_sweep(old.parent))
    assert_all_pair_up(project, old, new_sweep(old.parent))


def test_rerun_keeps_repeats_and_takes_overrides(project):
    old = project.path / "old/repeats"
    cli(project, "rerun", old, "tracking=none", "output_dir=again", "--threshold", "5%")
    assert_same_points(old, new_sweep(project.path / "again"))
    assert_all_pair_up(project, old, new_sweep(project.path / "again"))


@pytest.mark.slow
def test_plugins_run_from_their_files_as_they_did(project):
    cli(project, *COMMANDS["plugins"], exit_code=1)
    old, new = project.path / "old/plugins", new_sweep(project.path / "outputs")
    assert_same_points(old, new)
    assert_all_pair_up(project, old, new)
    by_arm = {r["arm"]: r | {"folder": new / name} for name, r in records(new).items()}

    own = by_arm["own"]
    watcher = own["method"]["watcher"]
    assert own["metrics"]["rel_error"] < 1e-5
    assert own["metrics"]["time_ci_high_s"] == pytest.approx(2 * own["metrics"]["time_s"])
    assert own["method"]["stop_reason"] == "rounds_complete"
    assert [row["block"] for row in rows(own["folder"] / "samples.csv")] == list("000111")
    reading = rows(own["folder"] / "readings.csv")[0]
    assert (reading["channel"], float(reading["value"])) == ("type", 3)
    assert float(reading["time_s"]) < own["method"]["phases"][0]["start_s"]
    assert own["unavailable"]["broken"] == "This channel is broken."
    assert {"card_heat", "long_window_s"} <= set(own["unavailable"])
    assert (watcher["channels"], watcher["errors"]) == (["type"], ["broken", "card_heat"])
    assert (watcher["phases"], watcher["timed_phases"]) == (["warmup", "window"], ["window"])
    assert (watcher["device"], watcher["samples"]) == ("cpu", 6)
    assert watcher["idle_s"] >= 0.03
    assert (own["folder"] / "watcher.txt").read_text() == "2 calls\n"

    logged = by_arm["logged"]
    assert [row["page_faults"] for row in rows(logged["folder"] / "samples.csv")] == ["7"] * 6
    assert logged["unavailable"]["flops"] == "A mirror does no arithmetic."
    assert "spikes" in logged["metrics"]
    for arm in ("ranks", "subclassed_ranks"):
        collective = by_arm[arm]["method"]["collective"]
        assert (collective["backend"], len(collective["ranks"])) == ("gloo", 2)
    assert by_arm["ranks"]["metrics"]["rel_error"] == 0
    subclassed = by_arm["subclassed"]
    assert subclassed["metrics"]["time_s"] == subclassed["metrics"]["time_min_s"]
    assert "energy_wh" in subclassed["unavailable"]
    assert by_arm["rounded"]["metrics"]["time_min_s"] == 1
    assert "The sum is 8, not 9." in by_arm["wrong"]["error"]
    assert "abacus" in by_arm["declined"]["error"]
    assert "waits after each sample" in by_arm["refused"]["error"]


@pytest.mark.slow
def test_program_runs_and_its_sweep_pairs_with_the_stored_one(project):
    arguments = [*COMMANDS["repeats"], "tracking=none"]
    result = project.cli(*arguments, program=("program.py",))
    assert result.returncode == 0, result.stdout + result.stderr
    seen = json.loads(result.stdout.splitlines()[-1])
    assert seen["version"] == gpuexp.__version__

    record = seen["by_key"]
    assert record == seen["by_attribute"] == seen["as_dict"]
    assert set(record) >= set(records(STORED / "repeats")["000_shape.size=8_r0"])
    assert seen["contains"] == [True, False]
    assert seen["finding_codes"] == [finding["code"] for finding in record["findings"]]
    metrics, method = record["metrics"], record["method"]
    assert (record["status"], method["timer"], method["dtype_ran"]) == ("ok", "clock", "fp64")
    assert (metrics["flops"], metrics["bytes"], metrics["samples"]) == (1000, 2000, 5)
    assert metrics["time_s"] == sorted(method["samples_s"])[2]
    assert metrics["tflops"] == pytest.approx(1000 / metrics["time_s"] / 1e12)
    assert metrics["bandwidth_gb_s"] == pytest.approx(2000 / metrics["time_s"] / 1e9)
    assert metrics["mfu"] == pytest.approx(metrics["tflops"] / 2)
    assert seen["calls"]["step"] == seen["calls"]["prepare"] >= 6
    assert [seen["checked"][name] for name in ("flops", "bytes", "rel_error")] == [3, 4, 0.025]
    assert (seen["refused"]["status"], seen["refused"]["metrics"]) == ("unsupported", {})
    assert seen["errors"] == {
        "no_callable": ["ConfigError"],
        "unknown_key": ["ConfigError"],
        "own_exception": ["ZeroDivisionError"],
        "wrong_result": ["WrongResultError"],
        "no_sweep": ["ConfigError"],
    }

    old, new = project.path / "old/repeats", project.path / seen["path"]
    assert seen["loads_the_same"]
    assert Counter(row["shape.size"] for row in seen["rows"]) == {8: 2, 16: 2}
    assert set(seen["rows"][0]) >= set(rows(old / "results.csv")[0]) - {
        "tracking.uri",
        "tracking.experiment",
        "tracking.timeout_s",
    }
    assert_same_points(old, new)
    assert_all_pair_up(project, old, new)


def test_resume_runs_the_missing_point_and_the_failed_ones(project):
    # resume refuses another model of CPU than the finished points had.
    here = gpuexp.measure(lambda: None, "monitor=none", policy="fixed", device="cpu", flops=1)
    sweep = project.path / "old/unfinished"
    for folder, record in records(sweep).items():
        record["environment"]["device"]["name"] = here.environment["device"]["name"]
        (sweep / folder / "result.json").write_text(json.dumps(record))
    before = records(sweep)
    assert [record["status"] for record in before.values()] == ["failed", "failed", "ok"]
    assert "1 point" in cli(project, "resume", sweep, "--dry-run").stdout

    source = project.path / "lab_workloads.py"
    source.write_text(source.read_text().replace("float(total) != expected", "float(total) != 8"))
    cli(project, "resume", sweep, "--failed", "timeout_s=500")
    after, kept = records(sweep), list(before)[2]
    assert [record["status"] for record in after.values()] == ["ok"] * 4
    assert after[kept] == before[kept]
    assert [read(path)["status"] for path in sweep.glob("*/earlier_1.json")] == ["failed"] * 2
    assert [row["status"] for row in rows(sweep / "results.csv")] == ["ok"] * 4


@pytest.mark.parametrize("name", ["built_in", "plugins", "repeats"])
def test_load_gives_every_cell_of_the_stored_table(name):
    frame = gpuexp.load(STORED / name)
    table = rows(STORED / name / "results.csv")
    for then, now in zip(table, frame.to_dict("records"), strict=True):
        for column, text in then.items():
            value = now[column]
            if value is None or (isinstance(value, float) and math.isnan(value)):
                assert text == "", column
            elif isinstance(value, float):
                assert value == float(text), column
            else:
                assert str(value) == text, column
    if (path := STORED / name / "claims.json").exists():
        assert verdicts(frame.attrs["claims"]) == verdicts(read(path))
        assert set(frame.attrs["claims"][0]) >= set(read(path)[0])


def test_report_and_sync_need_none_of_the_code_that_a_sweep_names(workdir):
    from mlflow import MlflowClient

    outputs = shutil.copytree(STORED, workdir.path / "outputs")
    cli(workdir, "report", outputs / "plugins", "--to", "copy", "--fail-on-claim", exit_code=1)
    page = (workdir.path / "copy/report.html").read_text(encoding="utf-8")
    assert "Twice the sequence takes 4.00× the operations." in page
    assert "<svg" in page
    stored_verdicts = verdicts(read(STORED / "plugins/claims.json"))
    assert verdicts(read(workdir.path / "copy/claims.json")) == stored_verdicts

    uri = f"sqlite:///{workdir.path}/store.db"
    assert "unfinished: 3 of 4 points" in cli(workdir, "sync", "outputs", "--uri", uri).stdout
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name("gpuexp").experiment_id])
    points = [run.data for run in runs if "mlflow.parentRunId" in run.data.tags]
    stored = [record for name in COMMANDS for record in records(STORED / name).values()]
    assert (len(points), len(runs) - len(points)) == (len(stored), len(COMMANDS))
    logged = {data.metrics["time_s"]: data for data in points if "time_s" in data.metrics}
    for record in (record for record in stored if record["status"] == "ok"):
        data = logged[record["metrics"]["time_s"]]
        assert {name: data.metrics.get(name) for name in record["metrics"]} == record["metrics"]
        assert data.params["workload"] == record["config"]["workload"]["name"]
    for name in COMMANDS:
        assert (outputs / name / "report.html").exists()
        assert records(outputs / name) == records(STORED / name)


def test_compare_gates_on_stored_repeats(project):
    old = project.path / "old/repeats"
    slower = shutil.copytree(old, project.path / "slower")
    for folder, record in records(slower).items():
        record["metrics"]["time_s"] *= 100
        record["config"]["label"] = "second"
        (slower / folder / "result.json").write_text(json.dumps(record))
    options = ["--ignore", "label", "--threshold", "5%", "--fail-on-slower", "--json"]
    pairs = json.loads(cli(project, "compare", old, slower, *options, exit_code=1).stdout)
    assert [(pair["point"], pair["verdict"], pair["processes"]) for pair in pairs] == [
        ("shape.size=8", "slower", [2, 2]),
        ("shape.size=16", "slower", [2, 2]),
    ]
    assert [pair["ratio"] for pair in pairs] == pytest.approx([100, 100])


def test_commands_that_run_nothing(project):
    planned = cli(project, "experiment=sizes", "quick=true", "arm=sound", "--dry-run")
    assert "2 points" in planned.stdout
    shown = cli(project, "-cd", "lab_conf", "policy=brief", "--cfg", "job", "-p", "policy")
    assert "iterations: 4" in shown.stdout
    assert gpuexp.__version__ in cli(project, "--version").stdout
    assert "dtype" in cli(project, "dtype=fp33", exit_code=2).stderr
    assert not (project.path / "outputs").exists()


def test_doctor_keeps_its_keys(workdir):
    diagnosis = json.loads(cli(workdir, "doctor", "--device", "cpu", "--json").stdout)
    assert set(diagnosis) >= {"device", "host", "versions", "variables", "topology", "checks"}
    assert diagnosis["device"]["type"] == "cpu"
    assert {check["available"] for check in diagnosis["checks"].values()} == {True, False}
    assert all("detail" in check for check in diagnosis["checks"].values())


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("format1", "2 points"),
        ("format1_paced", "3 points"),
        ("format1_ranks", "1 point"),
        ("format1_study", "6 points"),
    ],
)
def test_rerun_of_an_h100_sweep_plans(workdir, name, points):
    assert points in cli(workdir, "rerun", HERE.parent / "data" / name, "--dry-run").stdout
