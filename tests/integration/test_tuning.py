import json
import shutil

import pytest

import gpuexp

STEPS = """
    from pathlib import Path

    import gpuexp

    def make(device, dtype, x, kind):
        if x == 5:
            raise ValueError("no such block")
        # At x=0 the first run is lucky.
        is_lucky = x == 0 and kind == "b" and not Path("luck").exists()
        if is_lucky:
            Path("luck").touch()
        cost = 0.5 if is_lucky else (x - 4) ** 2 + (kind == "a") + 1
        metrics = {gpuexp.Metric("cost", better="lower"): cost, "room": x}
        return gpuexp.Step(lambda: None, metrics=metrics)
"""
SIZED_STEPS = """
    import gpuexp

    def make(device, dtype, shape, x):
        cost = {0: float("nan"), 3: float("inf")}.get(x, 10 * shape.m + abs(x - shape.m))
        return gpuexp.Step(lambda: None, metrics={"cost": cost})
"""
SWEEP = (
    *("workload=custom", "workload.factory=steps.make", "placement.device=cpu", "policy=fixed"),
    *("workload.args.x=0,2,3,4,5", "workload.args.kind=a,b", "policy.iterations=2"),
    *("share_process=true", "repeats=2", "report=false", "-m"),
)


@pytest.fixture(scope="module")
def tuned(module_workdir):
    module_workdir.write("steps.py", STEPS)
    result = module_workdir.cli(*SWEEP, "tune.minimize=cost", "tune.at_most.room=3")
    return module_workdir, module_workdir.sweep(), result


def test_winner_keeps_the_bound_and_is_chosen_by_fresh_processes(tuned):
    workdir, sweep, result = tuned
    best = json.loads((sweep.path / "best.json").read_text())
    assert (result.returncode, [*best], best["metrics"]["cost"]) == (0, ["overrides", "metrics"], 2)
    assert best["overrides"][-2:] == ["workload.args.x=3", "workload.args.kind=b"]
    assert best == gpuexp.load(sweep.path).attrs["best"]
    again = [point.record for point in sweep.finished() if point.record.repeat]
    assert sorted(record.metrics["cost"] for record in again) == [2, 2, 3, 3, 17, 17]
    assert not any(record.method["process"]["shared"] for record in again)
    text = " ".join(result.stdout.split())
    assert "The lowest cost is at x=3 kind=b, at 2 over 2 fresh processes" in text
    assert "2 gave no number" in text
    assert "2 broke a bound" in text
    assert list((workdir.path / "outputs").glob("mlartifacts/**/best.json"))


def test_a_search_that_was_cut_off_resumes_without_repeating_a_trial(tuned, workdir):
    folder = shutil.copytree(tuned[1].path, workdir.path / "outputs/cut")
    plan = json.loads((folder / "plan.json").read_text())
    for point in plan["points"][3:]:
        shutil.rmtree(folder / point["folder"])
    plan["points"], plan["import_folders"] = plan["points"][:4], [str(tuned[0].path)]
    (folder / "plan.json").write_text(json.dumps(plan))
    (workdir.path / "luck").touch()
    assert gpuexp.load(folder).attrs["best"] is None
    kept = {path: path.read_bytes() for path in folder.glob("*/result.json")}
    assert workdir.cli("resume", str(folder)).returncode == 0
    assert kept == {path: path.read_bytes() for path in kept}
    rows = gpuexp.load(folder)
    assert sorted(rows["repeat"]) == [0] * 10 + [1] * 3 + [2] * 3
    assert rows.attrs["best"]["metrics"]["cost"] == 2


def test_a_mistyped_metric_ends_the_search_at_its_first_number(workdir):
    workdir.write("steps.py", STEPS)
    result = workdir.cli(*SWEEP, "tune.maximize=costs", "tracking=none")
    assert (result.returncode, "has no costs. Did you mean 'cost'" in result.stderr) == (2, True)
    assert len([record for record in workdir.records() if record.status == "ok"]) == 1


def test_damaged_best_is_written_again(tuned, workdir):
    folder = shutil.copytree(tuned[1].path, workdir.path / "outputs/damaged")
    (folder / "best.json").write_text('{"overr')
    assert workdir.cli("report", str(folder)).returncode == 0
    assert json.loads((folder / "best.json").read_text())["metrics"]["cost"] == 2


def test_two_searches_are_gated_by_their_winners(tuned, workdir):
    folders = [shutil.copytree(tuned[1].path, workdir.path / name) for name in ("same", "worse")]
    for path in folders[1].glob("*/result.json"):
        record = json.loads(path.read_text())
        record["metrics"]["cost"] = 2 * record["metrics"].get("cost", 0)
        path.write_text(json.dumps(record))
    gate = ("--metric", "cost", "--fail-on-slower", "--strict")
    done = [workdir.cli("compare", str(tuned[1].path), str(other), *gate) for other in folders]
    assert [one.returncode for one in done] == [0, 1]
    assert ("1 same" in done[0].stdout, "1 worse" in done[1].stdout) == (True, True)


def test_each_size_has_its_winner_and_no_bound_is_blamed_for_a_missing_score(workdir):
    workdir.write("steps.py", SIZED_STEPS)
    searched = (
        "shape.m=1,2",
        "workload.args.x=0,1,2,3",
        "tune.minimize=cost",
        "tracking=none",
        "-m",
    )
    done = workdir.cli(*(word for word in SWEEP if "args" not in word and word != "-m"), *searched)
    best = json.loads((workdir.sweep().path / "best.json").read_text())["sizes"]
    assert [(one["size"], one["overrides"][-1]) for one in best] == [
        (f"shape.m={m}", f"workload.args.x={m}") for m in (1, 2)
    ]
    assert ("of which 4 gave no cost." in done.stdout, "bound" in done.stdout) == (True, False)
