"""Models and their explanations through the command line."""

import csv
import json

import pytest

OWN = "workload=model", "policy=fixed", "placement.device=cpu", "tracking=none"


def source(name):
    return f"workload.source=harness.own_models.{name}"


@pytest.fixture(autouse=True)
def importable_harness(monkeypatch, pytestconfig):
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath / "tests"), prepend=":")


@pytest.mark.slow
def test_a_batch_sweep_names_the_largest_that_fits_and_skips_the_rest(workdir):
    batches = "shape.batch=1,2,4,8"
    done = workdir.cli(*OWN, source("needs_memory"), batches, "skip_after_oom=true", "-m")
    assert "The largest batch that fits is 2: 4 ran out of memory." in done.stdout
    *_, tried, skipped = records = workdir.records()
    assert [record.status for record in records] == ["ok", "ok", "oom", "oom"]
    assert "CUDA out of memory" in tried.error
    assert skipped.error == "Skipped by skip_after_oom, since shape.batch=4 ran out of memory."
    assert "Throughput against latency" in (workdir.sweep().path / "report.html").read_text()


@pytest.mark.slow
def test_operators_are_in_the_folder_the_terminal_the_report_and_compare(workdir):
    sweep = [source("mlp"), "workload.task=forward,train", "explain=operators", "-m"]
    done = workdir.cli(*OWN, *sweep)
    assert "By phase:" in done.stdout
    assert "The fastest" not in done.stdout  # the two tasks are no rivals
    folder, point = workdir.sweep().path, next(workdir.sweep().finished()).folder
    with (point / "operators.csv").open(encoding="utf-8") as file:
        rows = {row["operator"]: row for row in csv.DictReader(file)}
    assert (rows["aten::addmm"]["calls"], rows["aten::addmm"]["flops"]) == ("3", "98304")
    link = f"{point.relative_to(folder)}/trace/operators.json.gz"
    assert (folder / link).exists()
    assert f'href="{link.replace("=", "%3D")}"' in (folder / "report.html").read_text()
    assert (folder / "figures/0_kinds.svg").exists()
    against = "compare", str(folder), "--baseline", "workload.task=forward"
    [pair] = json.loads(workdir.cli(*against, "--json").stdout)
    changes = {row["operator"]: row for row in pair["operators"]}
    assert changes["aten::mm"]["time_a_s"] == 0 < changes["aten::mm"]["change_s"]
    assert "What changed at" in workdir.cli(*against).stdout


@pytest.mark.slow
def test_graph_breaks_and_recompilations_are_findings(workdir):
    sources = f"{source('with_a_break')},harness.own_models.changing"
    broken, changing = workdir.run(*OWN, sources, "workload.execution=compile", "explain=operators")
    assert broken.metrics["graph_breaks"] > 0 == broken.metrics["recompilations"]
    assert "graph_breaks" in broken.finding_codes
    assert "(compiled code)" in [row["operator"] for row in broken.tables["operators"]]
    assert changing.finding_codes[0] == "recompiled"


@pytest.mark.slow
def test_each_rank_takes_part_in_the_pass(workdir):
    overrides = "workload=collective", "workload.ranks=2", "shape.bytes=4KiB", *OWN[1:]
    [record] = workdir.run(*overrides, "explain=counters")
    assert "communication" in [row["kind"] for row in record.tables["operators"]]
    assert "replays each kernel alone" in record.unavailable["counters.csv"]
