"""The suites whose problems list their shapes, and --json."""

import json
import math

import pytest
import torch

import gpuexp
from gpuexp.errors import ConfigError
from gpuexp.planning.building import build_plan
from gpuexp.referee.loading.definitions import by_name
from harness.listed_problems import SCAN, workload, write_definition, write_solution, write_task

KERNEL = ("workload=kernel", "policy.time_limit_s=0.01", "placement.device=cpu", "report=false")


def judged(workdir, problem, candidate, *overrides):
    named = (f"workload.problem={problem}", f"workload.candidate={candidate}")
    return workdir.run(*KERNEL, *named, *overrides)


@pytest.fixture(scope="module")
def scans(module_workdir):
    write_task(workdir := module_workdir)
    formulas = {
        "right": "x.cumsum(0)",
        "even_only": "x.cumsum(0) * (len(x) % 2 == 0)",
        "rounded": "x.half().cumsum(0)",
    }
    for name, formula in formulas.items():
        workdir.write(f"mine/{name}.py", SCAN.format(formula=formula))
    named = ("workload.problem=tasks/scan/task.yml", "workload.candidate=mine", "tracking=none")
    return workdir, workdir.cli(*KERNEL, *named, "--json")


def test_json_is_the_records_alone_and_gives_each_rejection_in_fields(scans):
    workdir, result = scans
    records = json.loads(result.stdout)
    assert records == [record.to_dict() for record in workdir.records()]
    assert (result.returncode, "Results: outputs" in result.stderr) == (1, True)
    assert [r["status"] for r in records] == ["failed", *["ok"] * 5, *["failed"] * 3]
    odd, rounded = records[0]["method"]["fault"], records[-1]["method"]["fault"]
    assert (odd["source"], odd["trial"], odd["rel_error"]) == ("mine/even_only.py", "given", 1)
    assert rounded["rel_error"] > rounded["tolerance"] > 0
    assert (odd["suite_accepts"], rounded["suite_accepts"]) == (False, True)
    assert records[0]["error"].endswith("own check rejects it too: it is too far off.")
    assert records[-1]["error"].endswith("own check is looser, and accepts it.")


def test_a_score_needs_every_shape_right_and_counts_the_timed_ones(scans):
    workdir, _ = scans
    test, *timed = workdir.records()[3:6]
    assert test.config["workload"]["sizes"] == {"size": 7, "is_test": True}
    scores = gpuexp.load(workdir.sweep().path).attrs["suite"]
    mean = math.sqrt(math.prod(record.metrics["speedup"] for record in timed))
    assert scores["mine/right.py"]["geometric_mean"] == pytest.approx(mean)
    assert scores["mine/even_only.py"]["correct"] == 0
    assert workdir.cli("report", "outputs").returncode == 0
    page = (workdir.sweep().path / "report.html").read_text()
    assert page.index("right.py is right at all 3 shapes") < page.index("is not right at 1 of 3")


@pytest.mark.parametrize(
    ("given", "sizes"),
    [
        ("is_test=false", [{"size": 64}, {"size": 256}]),
        ("size=7", [{"size": 7, "is_test": True}]),
        ("size=100", [{"size": 100}]),
    ],
)
def test_a_size_chooses_among_the_listed_shapes_or_changes_them(workdir, given, sizes):
    write_task(workdir)
    named = (*KERNEL, "workload.problem=tasks", "workload.candidate=reference")
    plan = build_plan([*named, f"workload.sizes.{given}"])
    assert [point.config["workload"]["sizes"] for point in plan.points] == sizes
    with pytest.raises(ConfigError, match="Did you mean 'size'"):
        build_plan([*named, "workload.sizes.sizes=1"])


def test_a_suite_that_is_stricter_rejects_unless_the_tolerance_is_set(workdir):
    write_task(workdir, limit=1e-12)
    workdir.write("tasks/scan/submission.py", SCAN.format(formula="x.cumsum(0)"))
    named = (workdir, "tasks", "tasks", "workload.sizes.size=256")
    [record] = judged(*named)
    assert record.method["fault"]["kind"] == "suite_check"
    assert judged(*named, "workload.tolerance=1e-5")[0].status == "ok"


def test_sol_solutions_get_zeroed_outputs_and_may_not_ignore_a_norms_weight(workdir):
    problem = write_definition(workdir, [workload(4)])
    write_solution(workdir, "norm/1.json", "def run(x, w, s, y): y += x * w * s")
    returning = {"destination_passing_style": False}
    write_solution(workdir, "norm/2.json", "def run(x, w, s): return x * s", **returning)
    idling = "import threading\ndef run(x, w, s):\n    threading.Timer(9, int).start()\n"
    write_solution(workdir, "norm/3.json", f"{idling}    return x * w * s", **returning)
    write_solution(workdir, "norm/4.json", "", entry="main.cpp::run")
    adding, ignoring, threaded, bound = judged(workdir, problem, "norm")
    assert (adding.status, adding.method["dtype_ran"]) == ("ok", "bf16")
    assert "precision_not_applied" not in adding.finding_codes
    assert ignoring.method["fault"]["suite_accepts"]
    assert "each call leaves a thread running" in threaded.error
    assert (bound.status, "name that .cu file" in bound.error) == ("unsupported", True)


def test_a_flashinfer_dataset_runs_its_workloads_and_names_a_missing_blob(workdir):
    save_file = pytest.importorskip("safetensors.torch").save_file
    blob = {"type": "safetensors", "tensor_key": "x"}
    workloads = [workload(rows, x=blob | {"path": f"./blob/{rows}"}) for rows in (2, 3)]
    write_definition(workdir, workloads, is_sol=False)
    (workdir.path / "set/blob").mkdir()
    save_file({"x": torch.full((2, 16), 3).bfloat16()}, workdir.path / "set/blob/2")
    workdir.write("mine/norm_1.py", "def run(x, w, s, y): y.copy_(3 * w * s)")
    workdir.write("mine/norm_2.py", "def run(x, w, s, y): y += x * w * s")
    records = judged(workdir, "set", "mine", "workload.domain=given")
    assert [r.status for r in records] == ["ok", "unsupported", "failed", "unsupported"]
    assert "needs its dataset's file ./blob/3" in records[1].error


def test_a_broken_definition_costs_its_own_point(workdir):
    write_definition(workdir, [workload(4)])
    workdir.write("torn/definition.json", '{"axes": ')
    whole, torn = judged(workdir, ".", "reference")
    assert (whole.status, torn.status, torn.method["fault"]["source"]) == ("ok", "failed", "torn")


def test_json_is_refused_where_nothing_runs(workdir):
    result = workdir.cli("--json", "--dry-run")
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize(
    ("title", "holds"),
    [
        ("q_norm_weight: none", lambda x: (x == 1).all()),
        ("norm_bias: none", lambda x: (x == 0).all()),
        ("attention_mask: none", lambda x: (x.tril() == 0).all() and x[0, 1] < -1e38),
        ("keep_mask: binary", lambda x: set(x.unique().tolist()) == {0, 1}),
        ("rstd2: none", lambda x: x.min() >= 0.1),
        ("p: the softmax's output", lambda x: torch.allclose(x.sum(1), torch.ones(64))),
        ("up_proj: none", lambda x: 0.1 < x.std() < 0.15),
        ("grad: none", lambda x: 0.9 < x.std() < 1.1),
    ],
)
def test_an_inputs_name_chooses_its_values(title, holds):
    normal = torch.randn(64, 64, generator=torch.Generator().manual_seed(0))
    assert holds(by_name(normal, title, norm_spread=0))
