import json
import re
import sqlite3
import textwrap

import pytest
import torch

import gpuexp
from gpuexp.results.folder.sample_file import read_sample_columns
from gpuexp.results.migrations import migrated_record
from gpuexp.support.components import WALL_TIMER
from harness.kernel_files import CANDIDATE, PROBLEM
from harness.paths import ROOT
from harness.workdir import PATIENCE

KERNEL = ("workload=kernel", "policy.time_limit_s=0.01", "placement.device=cpu")
SLOW_PROBLEM = PROBLEM.replace("return self", "__import__('time').sleep(0.01); return self")


@pytest.fixture(scope="module")
def suite(module_workdir):
    """One candidate is faster, one slower, and the others have faults, or their problem has."""
    workdir = module_workdir
    candidates = {
        "1_fast": CANDIDATE,
        "2_slow": CANDIDATE.replace("one = self.one *", "__import__('time').sleep(0.01); one ="),
        "3_wrong": CANDIDATE.replace(".clamp(min=0)", ".abs()"),
        "4_crash": "import ctypes; ctypes.string_at(0)",
        "5_syntax": "class ModelNew(:",
        "6_none": None,
        "7_broken": CANDIDATE,
    }
    problems = {"1_fast": SLOW_PROBLEM, "7_broken": "1 / 0"}
    for name, text in candidates.items():
        workdir.write(f"suite/{name}.py", problems.get(name, PROBLEM))
        if text:
            workdir.write(f"mine/{name}.py", text)
    return workdir, workdir.cli(*KERNEL, "workload.problem=suite", "workload.candidate=mine", "-m")


def test_each_fault_costs_its_own_point(suite):
    workdir, result = suite
    records = workdir.records()
    assert [r.status for r in records] == ["ok", "ok", *["failed"] * 3, "unsupported", "failed"]
    assert (result.returncode, "Traceback" in result.stdout + result.stderr) == (1, False)
    assert "failed (problem=5_syntax.py): mine/5_syntax.py, line 1: SyntaxError" in result.stdout
    assert "mine has no candidate for this problem" in result.stdout
    assert not any("speedup" in record.metrics for record in records[2:])
    faults = [records[index].method["fault"] for index in (4, 6)]
    assert faults == [
        {"kind": "compile", "line": 1, "source": "mine/5_syntax.py"},
        {"kind": "error", "line": 1, "source": "suite/7_broken.py"},
    ]
    assert records[0].environment["code"].keys() == {"suite/1_fast.py", "mine/1_fast.py"}


def test_a_suite_is_scored_in_the_terminal_the_report_python_and_mlflow(suite):
    workdir, result = suite
    path, speedups = workdir.sweep().path, [r.metrics["speedup"] for r in workdir.records()[:2]]
    scores = gpuexp.load(path).attrs["suite"]["mine/"]
    assert (scores["correct"], scores["fast_1"]) == (2 / 7, 1 / 7)
    assert scores["geometric_mean"] == pytest.approx((speedups[0] * speedups[1]) ** 0.5)
    printed = " ".join(result.stdout.split())
    assert "mine/ is correct on 2 of 7 problems (29%)" in printed
    assert "not correct: 1 unsupported or without a candidate and 1 broken." in printed
    page = (path / "report.html").read_text()
    assert page.index("is correct on 2 of 7") < page.index('id="suite"') < page.index("<svg")
    drawn = {file.stem for file in (path / "figures").glob("*.svg")}
    assert drawn == {"0_kernel_suite", "0_kernel_speedups", "0_kernel_errors"}
    with sqlite3.connect(workdir.path / "outputs/mlflow.db") as store:
        logged = dict(store.execute("select key, max(value) from metrics group by key"))
    assert (logged["suite.fast_1"], logged["speedup"]) == (1 / 7, speedups[0])


def test_both_sides_samples_and_the_trials_are_kept(suite):
    point = next(suite[0].sweep().finished())
    lines = (point.folder / "reference_samples.csv").read_text().splitlines()
    times_s = read_sample_columns(point.folder, "time_s")["time_s"]
    assert len(lines) - 1 == len(times_s) == point.record.metrics["samples"]
    assert min(float(line.split(",")[-1]) for line in lines[1:]) >= 0.01
    assert "signed" in (point.folder / "trials.csv").read_text()


@pytest.mark.slow
def test_a_study_names_the_winner_at_each_size_and_is_rerun_from_elsewhere(workdir):
    workdir.write("lab/rms_norm.py", (ROOT / "examples/kernels/rms_norm.py").read_text())
    workdir.write(
        "lab/tries.py",
        """
        import time, torch

        def fused(x, weight):
            return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)

        def dawdling(x, weight):
            time.sleep(0.02)
            return fused(x, weight)
        """,
    )
    workdir.write(
        "lab/norms.yaml",
        """
        question: Does dawdling cost time?
        sweep:
          workload: kernel
          workload.problem: rms_norm.py
          workload.candidate: [tries.dawdling, tries.fused]
          workload.sizes.rows: 4
          workload.sizes.width: [16, 32]
          policy.time_limit_s: 0.01
        claims:
          - name: slower
            says: It is slower than the reference
            kind: value
            metric: speedup
            where: {workload.candidate: tries.dawdling, workload.sizes.width: 16}
            below: 0.5
        """,
    )
    options = ("placement.device=cpu", "tracking=none", "report=false")
    result = workdir.cli("experiment=lab/norms.yaml", *options)
    assert result.returncode == 0
    for width in (16, 32):
        lead = rf"At width={width}, (tries.fused wins|none clearly .* The best, tries.fused)"
        assert re.search(lead, result.stdout)
    assert json.loads((workdir.sweep().path / "claims.json").read_text())[0]["verdict"] == "holds"
    first, workdir.path = workdir.sweep().path, workdir.path / "elsewhere"
    workdir.path.mkdir()
    assert workdir.cli("rerun", str(first)).returncode == 0


@pytest.mark.slow
def test_compile_is_a_candidate_and_a_hang_costs_one_point(workdir):
    workdir.write("scale.py", PROBLEM)
    workdir.write("hangs.py", textwrap.dedent(CANDIDATE) + "\nwhile True: pass\n")
    named = (*KERNEL, "workload.problem=scale.py", "report=false")
    hung, after = workdir.run(
        *named, "workload.candidate=hangs.py,reference", f"timeout_s={2 * PATIENCE}"
    )
    assert (hung.status, "hangs.py:" in hung.error, after.status) == ("timeout", True, "ok")
    [compiled] = workdir.run(
        *named, "workload.candidate=compile", "workload.args.backend=aot_eager"
    )
    assert compiled.status == "ok", compiled.error
    assert compiled.metrics["compile_time_s"] > 100 * compiled.metrics["time_s"]
    assert "reference_kernels_only" not in compiled.finding_codes


ONE_OPERATOR = """
    import torch
    batch_size, dim = 2, {dim}
    class Model(torch.nn.Module):
        def forward(self, x):
            return {formula}
    def get_inputs():
        return [torch.rand(batch_size, dim)]
    def get_init_inputs():
        return []
"""


@pytest.mark.parametrize(
    ("formula", "dim", "wrong"),
    [
        ("x / x.sum(1, keepdim=True)", 65536, "torch.zeros_like(x)"),  # every share is tiny
        ("x.clamp(-1, 1)", 64, "x.clone()"),  # no input lies outside
    ],
)
def test_what_kernelbenchs_own_rule_accepts_is_rejected(workdir, formula, dim, wrong):
    names = {"torch": torch, "x": torch.rand(2, dim)}
    assert torch.allclose(eval(wrong, names), eval(formula, names), atol=1e-4, rtol=1e-4)
    workdir.write("problem.py", ONE_OPERATOR.format(formula=formula, dim=dim))
    workdir.write("cheat.py", f"import torch\ndef cheat(x): return {wrong}")
    named = ("workload.problem=problem.py", "workload.candidate=cheat.cheat,reference")
    records = workdir.run(*KERNEL, *named, "report=false")
    assert [record.status for record in records] == ["failed", "ok"]


def test_a_kernel_of_format_1_is_read_as_timed_by_the_hosts_clock(suite):
    stored = json.loads(next(suite[0].path.rglob("000_*/result.json")).read_text())
    stored["format"], stored["config"]["timer"] = (
        1,
        {"name": "auto", "_target_": "gpuexp.timers.auto.AutoTimer"},
    )
    del stored["metrics"]["call_speedup"], stored["method"]["kernel"]["host_work"]
    record = migrated_record(stored)
    assert record["config"]["timer"] == suite[0].records()[0].config["timer"] == WALL_TIMER
    assert record["metrics"]["call_speedup"] == record["metrics"]["speedup"]
    assert record["method"]["kernel"]["host_work"] is None
