"""The user's own modules, and values as the user typed them, through the command line."""

import json
import shutil
from collections import Counter

import pytest

from harness.paths import python_path

QUICK = ["policy=fixed", "policy.iterations=2", "tracking=none"]


def custom(factory):
    return ["workload=custom", f"workload.factory={factory}", *QUICK]


def test_edit_during_a_sweep_is_named_though_it_is_in_a_helper(workdir):
    workdir.write("helper.py", "SIZE = 4\n")
    workdir.write(
        "mine.py",
        """
        from pathlib import Path

        import helper

        def make(device, dtype):
            Path("helper.py").write_text("SIZE = 128\\n")
            return lambda: sum(range(helper.SIZE))
        """,
    )
    result = workdir.cli(*custom("mine.make"), "seed=1,2", "-m")
    first, second = workdir.records()
    assert first.environment["code"]["mine"] == second.environment["code"]["mine"]
    assert first.environment["code"]["helper"] != second.environment["code"]["helper"]
    assert ["code_changed" in r.finding_codes for r in (first, second)] == [False, True]
    assert "Changed hashes: helper from" in " ".join(result.stdout.split())


def test_factory_may_use_argparse(workdir):
    workdir.write(
        "script.py",
        """
        import argparse

        parser = argparse.ArgumentParser()
        parser.add_argument("--size", type=int, default=4)
        SIZE = parser.parse_args().size

        def make(device, dtype):
            return lambda: sum(range(parser.parse_args().size + SIZE))
        """,
    )
    assert workdir.cli(*custom("script.make")).returncode == 0


def test_wrong_result_fails_its_point_unless_the_user_allows_it(workdir):
    workdir.write(
        "mine.py",
        """
        import gpuexp

        def make(device, dtype):
            return gpuexp.Step(lambda: sum(range(9)), check=lambda: 1.73)
        """,
    )
    result = workdir.cli(*custom("mine.make"), "workload.tolerance=null,2", "-m")
    wrong, allowed = workdir.records()
    assert (result.returncode, wrong.status, wrong.metrics, allowed.status) == (
        1,
        "failed",
        {},
        "ok",
    )
    assert "1.73" in wrong.error


@pytest.mark.slow
def test_values_reach_the_factory_as_typed_and_again_in_a_rerun(workdir):
    workdir.write(
        "versions.py",
        """
        import json

        def make(device, dtype, version, rev):
            print(json.dumps([version, rev]), file=open("seen", "a"))
            return lambda: sum(range(9))
        """,
    )
    workdir.write(
        "study.yaml",
        """
        question: Which version is faster?
        sweep:
          workload: custom
          workload.factory: versions.make
          policy: {name: fixed, iterations: 2}
          workload.args.version: [2.1, 2.10]
          workload.args.rev: 0123456
        """,
    )
    folder = "~/Résultats 2026_12_26"
    typed = ["experiment=study.yaml", "tracking=none", f"output_dir={folder}"]
    assert workdir.cli(*typed, HOME=str(workdir.path)).returncode == 0
    [sweep] = (workdir.path / folder.removeprefix("~/")).glob("*/plan.json")
    assert workdir.cli("rerun", str(sweep.parent), HOME=str(workdir.path)).returncode == 0
    seen = list(map(json.loads, (workdir.path / "seen").read_text().splitlines()))
    assert seen == [["2.1", "0123456"], ["2.10", "0123456"]] * 2


def test_passwords_reach_no_file_and_no_message(workdir):
    uri = "postgresql+absent://me:open sesame@127.0.0.1:1/runs?sslpassword=hunter two"
    result = workdir.cli("shape.size=8", *QUICK[:2], f"tracking.uri={uri}")
    assert [record.status for record in workdir.records()] == ["ok"]
    files = [path.read_text(errors="replace") for path in workdir.path.rglob("*") if path.is_file()]
    written = " ".join([result.stdout, result.stderr, *files])
    assert [word for word in ("sesame", "hunter") if word in written] == []


@pytest.mark.slow
def test_old_pynvml_costs_a_point_on_the_cpu_nothing(workdir):
    workdir.write(
        "old/pynvml.py", "class NVMLError(Exception): ...\ndef nvmlInit(): raise NVMLError"
    )
    paths = python_path(workdir.path / "old")
    workdir.cli("shape.size=8", "placement.device=cpu", *QUICK, PYTHONPATH=paths)
    assert [record.status for record in workdir.records()] == ["ok"]


@pytest.mark.parametrize("damage", ["", '{"mine": ', "[1]"])
def test_damaged_list_of_hashes_fails_no_point_and_still_shows_an_edit(workdir, damage):
    workdir.write("mine.py", "def make(device, dtype): return int")
    assert workdir.cli(*custom("mine.make"), "seed=1,2", "-m").returncode == 0
    sweep = workdir.sweep().path
    (sweep / "code.json").write_text(damage)
    next(sweep.glob("001*/result.json")).unlink()
    workdir.write("mine.py", "def make(device, dtype): return float")
    assert workdir.cli("resume", str(sweep)).returncode == 0
    found = [(r.status, "code_changed" in r.finding_codes) for r in workdir.records()]
    assert found == [("ok", False), ("ok", True)]


@pytest.mark.slow
def test_auto_repeats_go_to_the_point_that_needs_them_also_after_a_resume(workdir):
    workdir.write(
        "mine.py",
        """
        from pathlib import Path

        import gpuexp
        from gpuexp.timers import wall

        def make(device, dtype, jitter):
            ticks = iter(range(10**9))
            wall.perf_counter = lambda: next(ticks) / 2**10  # so that only the score is noisy
            score = 1 + jitter * (len(list(Path().glob("outputs/*/001*/result.json"))) % 2)
            return gpuexp.Step(int, metrics={gpuexp.Metric("score", better="lower"): score})
        """,
    )
    overrides = (*custom("mine.make"), "workload.args.jitter=0,0.007", "repeats=auto", "-m")
    assert workdir.cli(*overrides).returncode == 0
    counts = Counter(record.point for record in workdir.records())
    assert (counts["workload.args.jitter=0"], counts["workload.args.jitter=0.007"]) == (3, 8)
    sweep = workdir.sweep()
    for point in sweep.plan["points"][5:]:
        shutil.rmtree(sweep.path / point["folder"])
    (sweep.path / "plan.json").write_text(
        json.dumps(sweep.plan | {"points": sweep.plan["points"][:6]})
    )
    assert workdir.cli("resume", str(sweep.path)).returncode == 0
    assert Counter(record.point for record in workdir.records()) == counts
