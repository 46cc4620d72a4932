"""Problems and candidates as files: what planning makes of them, and what loading says."""

import codecs
import re
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import ConfigError, UserCodeError, WrongResultError
from gpuexp.measuring.drivers.paired import PairedDriver
from gpuexp.measuring.point import build_step
from gpuexp.planning.building import build_plan
from gpuexp.referee.loading.folders import Problems
from harness.kernel_files import CANDIDATE, PROBLEM


@pytest.fixture(autouse=True)
def files(workdir, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(workdir.path), *sys.path])
    # Its effect would outlast the test.
    monkeypatch.setattr("gpuexp.workloads.kernel.step.keep_freed_memory", lambda: None)
    workdir.write("scale.py", PROBLEM)
    workdir.write("mine.py", CANDIDATE)


def plan(*overrides):
    named = ["workload=kernel", "workload.problem=scale.py", "workload.candidate=mine.py"]
    return build_plan([*named, *overrides])


def build(*overrides):
    config, cpu = plan(*overrides).points[0].config, torch.device("cpu")
    step = PairedDriver(config, cpu).set_up(build_step(config, cpu))
    step.prepare()
    return step.run()["the output"]


def pairs(*overrides):
    options = (point.config["workload"] for point in plan(*overrides).points)
    return [(option["problem"], option["candidate"]) for option in options]


def test_kernel_takes_turns_unless_a_policy_is_named():
    assert plan().points[0].config["policy"]["name"] == "turns"
    assert plan("policy=burst").points[0].config["policy"]["name"] == "burst"
    assert plan("policy=sustained").points[0].config["policy"]["name"] == "sustained"
    assert [p.config["policy"]["name"] for p in plan("workload=gemm,kernel").points] == [
        "sustained",
        "turns",
    ]


def test_constants_that_follow_from_a_size_follow_it():
    assert build().shape == (4, 8)
    assert build("workload.sizes.width=6", "workload.sizes.rows=3").shape == (3, 6)
    assert build("workload.sizes.rows=1e2").shape == (100, 8)


@pytest.mark.parametrize("name", ["block", "chunks", "FACTOR"])
def test_an_arg_goes_to_the_constructor_the_call_or_a_constant(name):
    assert build(f"workload.args.{name}=1").shape == (4, 8)
    with pytest.raises(UserCodeError, match=r"mine\.py, line .*ZeroDivisionError"):
        build(f"workload.args.{name}=0")


def test_files_as_editors_save_them(workdir):
    text = (workdir.path / "mine.py").read_text()
    saved = codecs.BOM_UTF8 + f"# größe\n{text}".replace("\n", "\r\n").encode()
    (workdir.path / "my kernel (2).py").write_bytes(saved)
    assert build("workload.candidate=my kernel (2).py").shape == (4, 8)
    (workdir.path / "mine.py").write_text(text, encoding="utf-16")
    with pytest.raises(UserCodeError, match=r"mine\.py.*UTF-8"):
        build()


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("mine.py", "class ModelNeu: pass", "mine.py has no ModelNew. Did you mean 'ModelNeu'"),
        ("mine.py", "def fast(x): pass", "has no ModelNew.*write mine.py:fast"),
        ("mine.py", "\ndef fast(x:\n", r"mine.py, line 2: SyntaxError: '\(' was never closed"),
        ("mine.py", "\n\nimport tritn", "mine.py, line 3, failed while it was imported: ModuleNot"),
        ("scale.py", "x = (", "scale.py, line 1: SyntaxError"),
        ("scale.py", "def reference(x): pass", "scale.py has no make_inputs. A problem has"),
        (
            "scale.py",
            "reference = make_inputs = lambda *_: {}",
            "scale.py: the inputs were returned as dict",
        ),
    ],
)
def test_a_fault_in_a_file_names_the_file_and_the_cause(workdir, file, text, cause):
    workdir.write(file, text)
    with pytest.raises(UserCodeError, match=cause):
        build()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("workload.sizes.widht=3", "scale.py has no constant 'widht'. Did you mean 'width'"),
        ("workload.problem=scal.py", "no such file. Did you mean 'scale.py'"),
        ("workload.candidate=min.py", "no such file. Did you mean 'mine.py'"),
        ("workload.candidate=mine", "write FILE.py.*Did you mean 'mine.py'"),
        ("workload.candidate=mine.fast", "has no 'fast'"),
        ("workload.candidate=null", "needs workload.candidate"),
        ("workload.problem=null", "needs workload.problem"),
    ],
)
def test_what_is_mistyped_is_refused_before_any_point(override, cause):
    with pytest.raises(ConfigError, match=cause):
        plan(override)


def test_a_built_in_candidate_is_not_repeated_for_anothers_args():
    points = plan("workload.candidate=mine.py,compile", "workload.args.block=1,2").points
    assert [point.config["workload"]["args"] for point in points] == [
        {"block": 1},
        {"block": 2},
        {},
    ]


def test_folders_pair_each_problem_with_the_candidates_named_after_it(workdir):
    for name in ("10_sum", "1_sum", "1_sum_rows", "2_max", "3_min", "_helper"):
        workdir.write(f"suite/{name}.py", PROBLEM)
    for name in (
        "1_sum",
        "1_sum_v2",
        "1_sum_rows",
        "2_max/a",
        "02_mine",
        "1_unclear",
        "level_1_problem_10_sample_0_kernel",
    ):
        workdir.write(f"tries/{name}.py", CANDIDATE)
    assert pairs("workload.problem=suite", "workload.candidate=tries") == [
        ("suite/1_sum.py", "tries/1_sum.py"),
        ("suite/1_sum.py", "tries/1_sum_v2.py"),
        ("suite/1_sum_rows.py", "tries/1_sum_rows.py"),
        ("suite/2_max.py", "tries/02_mine.py"),
        ("suite/2_max.py", "tries/2_max/a.py"),
        ("suite/3_min.py", "tries/3_min.py"),
        ("suite/10_sum.py", "tries/level_1_problem_10_sample_0_kernel.py"),
    ]
    assert len(pairs("workload.candidate=tries")) == 6
    with pytest.raises(ConfigError, match="no file there is named after a problem"):
        plan("workload.problem=suite", "workload.candidate=tries/2_max")


@given(st.lists(st.text("ab1_.", min_size=1, max_size=4), min_size=1, unique=True), st.data())
def test_a_candidate_belongs_to_the_longest_stem_that_begins_its_name(stems, data):
    name = data.draw(st.sampled_from(stems)) + data.draw(st.sampled_from(["", "_v2", "-a", ".1"]))
    fitting = [stem for stem in stems if re.match(rf"{re.escape(stem)}($|[_.-])", name)]
    assert Problems(stems).owner_of(Path(f"{name}.py")) == max(fitting, key=len)


LINEAR = """
import torch
class Model(torch.nn.Linear):
    def forward(self, x): return 3 * super().forward(x)
def get_init_inputs(): return 16, 8
def get_inputs(): return [torch.randn(4, 16)]
"""
FOLDED = """
class ModelNew(Model):
    def __init__(self, *sizes):
        super().__init__(*sizes)
        self.weight.data *= FACTOR
        self.bias.data *= FACTOR
    def forward(self, x): return torch.nn.functional.linear(x, self.weight, self.bias)
"""


def test_a_candidate_may_subclass_the_model_and_fold_a_constant_into_its_weights(workdir):
    workdir.write("scale.py", LINEAR)
    workdir.write("mine.py", f"FACTOR = 3{FOLDED}")
    assert build().shape == (4, 8)
    with pytest.raises(WrongResultError):
        build("workload.args.FACTOR=2")


def test_only_a_kernelbench_problem_keeps_tf32_in_convolutions(workdir):
    def flags(*overrides):
        precision = plan(*overrides).points[0].config["precision"]
        return precision["allow_tf32"], precision["cudnn_allow_tf32"]

    assert flags() == (False, True)
    assert flags("precision.cudnn_allow_tf32=false") == (False, False)
    workdir.write("scale.py", "def reference(x): ...\ndef make_inputs(device, dtype): ...")
    assert flags() == (False, False)
