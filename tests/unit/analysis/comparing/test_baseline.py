"""Speed-ups within one sweep, and a study that is laid over stored results."""

import json

import pytest

import gpuexp
from harness.edited_sweeps import edited_sweep
from harness.kernel_sweeps import (
    KERNELS,
    SPEEDUPS,
    batch_sweep,
    command,
    figure_texts,
    kernel_sweep,
    kernel_times,
)

STUDY = """
question: Is mine faster?
sweep:
  workload: custom
  workload.factory: mine.make
  shape.cols: [128, 256, 512, 1024, 2048]
  repeats: 3
arms:
  torch: {workload.args.impl: torch}
  mine: {workload.args.impl: mine}
claims:
  - {name: wins, says: Mine wins, kind: ratio, metric: time_s, of: {arm: torch}, to: {arm: mine},
     above: 1}
"""


def study_sweep(workdir, text=STUDY, *overrides):
    workdir.write("study.yaml", text)
    return kernel_sweep(workdir, "experiment=study.yaml", *overrides)


@pytest.mark.parametrize("typed", ["workload.args.impl=torch", "impl=Torch", "+impl='torch'"])
def test_every_other_point_gets_its_speedup(workdir, capsys, typed):
    sweep = kernel_sweep(workdir)
    code, out, _ = command(capsys, "compare", sweep.path, "--baseline", typed, "--json")
    pairs = json.loads(out)
    assert [pair["speedup"] for pair in pairs] == pytest.approx([*SPEEDUPS.values()])
    assert [1 / pair["ratio"] for pair in pairs] == pytest.approx([*SPEEDUPS.values()])
    assert [pair["verdict"] for pair in pairs] == ["slower"] + ["faster"] * 4
    assert all(p["speedup_interval"][0] < p["speedup"] < p["speedup_interval"][1] for p in pairs)
    assert (code, pairs[0]["baseline"]) == (0, "workload.args.impl=torch shape.cols=128")


def test_printed_answer_and_gate(workdir, capsys):
    arguments = ["--baseline", "impl=torch", "--fail-on-slower"]
    code, out, _ = command(capsys, "compare", kernel_sweep(workdir).path, *arguments)
    assert "impl=mine is 1.21× to 2.96× as fast at 4 of 5 sizes" in out
    assert "slower at cols=128, at 0.868× the speed" in out
    assert code == 1


def test_speedup_over_another_batch_is_in_items_a_second(workdir, capsys):
    sweep = batch_sweep(workdir, "repeats=3")
    pairs = json.loads(command(capsys, "compare", sweep.path, "--baseline", "batch=8", "--json")[1])
    assert [pair["speedup"] for pair in pairs] == [pytest.approx(1.05), pytest.approx(1.1), None]
    assert [pair["verdict"] for pair in pairs] == ["faster", "faster", "inconclusive"]
    assert pairs[1]["speedup_in"] == "items_per_s"
    assert "oom" in pairs[2]["reason"]


def test_point_whose_baseline_failed_gets_no_other_one(workdir, capsys):
    def metrics_of(settings, repeat):
        is_lost = (settings["workload.args.impl"], settings["shape.cols"]) == ("torch", 2048)
        return "oom" if is_lost else kernel_times(settings, repeat)

    sweep = kernel_sweep(workdir, *KERNELS, metrics_of=metrics_of)
    pairs = json.loads(command(capsys, "compare", sweep.path, "--baseline=impl=torch", "--json")[1])
    assert [pair["speedup"] is None for pair in pairs] == [False] * 4 + [True]


@pytest.mark.parametrize("typed", ["shape.bytes=1MiB", "bytes=1048576"])
def test_size_is_named_as_it_was_typed_or_as_it_is_stored(workdir, capsys, typed):
    sweep = edited_sweep(["workload=stream", "shape.bytes=1MiB,2MiB"], lambda *_: {})
    [pair] = json.loads(command(capsys, "compare", sweep.path, "--baseline", typed, "--json")[1])
    assert pair["point"] == "shape.bytes=2MiB"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--baseline", "torch"], "write it as KEY=VALUE"),
        (["--baseline", "impl=troch"], "Did you mean 'torch'? The values are torch and mine."),
        (["--baseline", "kernel=torch"], "The swept keys are workload.args.impl, shape.cols."),
        (["--baseline", "dtype=fp32"], "every point has that"),
        (["--baseline", "impl=torch", "--ignore", "dtype"], "--ignore"),
        (["--baseline", "impl=torch", "outputs"], "within one sweep"),
        ([], "--baseline KEY=VALUE"),
    ],
)
def test_bad_baseline_is_explained(workdir, capsys, arguments, expected):
    code, _, err = command(capsys, "compare", kernel_sweep(workdir, *KERNELS).path, *arguments)
    assert (code, expected in err) == (2, True), err


@pytest.mark.parametrize("form", ["{arm: torch}", "torch", "workload.args.impl=torch"])
def test_study_names_its_baseline(workdir, capsys, form):
    sweep = study_sweep(workdir, f"{STUDY}baseline: {form}")
    pairs = json.loads(command(capsys, "compare", sweep.path, "--json")[1])
    assert gpuexp.load(sweep.path).attrs["speedups"] == pairs
    assert [pair["speedup"] for pair in pairs] == pytest.approx([*SPEEDUPS.values()])


def test_report_has_the_speedups_and_all_sides_of_a_claim(workdir, capsys):
    sweep = study_sweep(workdir, f"{STUDY}baseline: torch")
    _, out, _ = command(capsys, "report", sweep.path)
    page = (sweep.path / "report.html").read_text()
    spread = (
        "holds for 4 of 5, at 1.21× to 2.96×; fails for 1 of 5 (torch shape.cols=128), at 0.868×"
    )
    assert spread in out
    assert spread in page.partition('id="answer"')[2].partition("</div>")[0]
    assert "Only partly so" in page
    assert ">2.96×" in page.partition("<h2>Results")[2]
    assert {"mine cols=2048", "2.96×"} <= set(figure_texts(sweep.path / "figures/0_speedups.svg"))
    [claim] = json.loads((sweep.path / "claims.json").read_text())
    assert [case["verdict"] for case in claim["cases"]] == ["fails"] + ["holds"] * 4


@pytest.mark.parametrize(
    ("baseline", "expected"), [("trch", "Did you mean 'torch'"), ("{dtype: fp32}", "Every point")]
)
def test_bad_baseline_in_a_study_is_refused_before_it_runs(workdir, capsys, baseline, expected):
    study_sweep(workdir)
    workdir.write("study.yaml", f"{STUDY}baseline: {baseline}")
    code, _, err = command(capsys, "experiment=study.yaml", "--dry-run")
    assert (code, "baseline: " in err, expected in err) == (2, True, True), err


def rejudged(workdir, capsys, sweep, text):
    workdir.write("study.yaml", text)
    code, out, _ = command(capsys, "report", sweep.path, "experiment=study.yaml", "--fail-on-claim")
    [claim] = json.loads((sweep.path / "rejudged/study/claims.json").read_text())
    return code, out, claim["verdict"]


def test_edited_study_judges_stored_results_and_leaves_the_first_verdicts(workdir, capsys):
    sweep = study_sweep(workdir)
    (workdir.path / "mine.py").unlink()
    edited = STUDY.replace("above: 1", "above: 0.8") + "figures: [{kind: bars, y: time_s}]"
    code, out, verdict = rejudged(workdir, capsys, sweep, edited)
    assert (code, verdict) == (0, "holds")
    assert "as it was after the run" in out
    assert "settings are not" not in out
    assert (sweep.path / "rejudged/study/figures/1_bars.svg").exists()
    assert command(capsys, "compare", sweep.path, "--baseline", "arm=torch")[0] == 0
    assert not (sweep.path / "claims.json").exists()


def test_edited_claim_cannot_hold_on_the_part_that_ran(workdir, capsys):
    sweep = study_sweep(workdir, STUDY, "shape.cols=2048")
    assert rejudged(workdir, capsys, sweep, STUDY.replace("1}", "1.1}"))[2] == "inconclusive"
    narrow = STUDY.replace("1}", "1, where: {shape.cols: 2048}}").replace("2048]", "2048, 4096]")
    _, out, verdict = rejudged(workdir, capsys, sweep, narrow)
    assert (verdict, "Its settings are not those that gave these results" in out) == ("holds", True)


@pytest.mark.parametrize(
    ("typed", "expected"), [("experiment=study.yaml", "'time_s'"), ("dtype=bf16", "no setting")]
)
def test_mistake_in_an_edited_study_is_named(workdir, capsys, typed, expected):
    sweep = kernel_sweep(workdir, *KERNELS)
    workdir.write("study.yaml", "question: Q\nclaims: [{name: a, metric: tim_s, above: 1}]")
    code, _, err = command(capsys, "report", sweep.path, typed)
    assert (code, expected in err) == (2, True), err
