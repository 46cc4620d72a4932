"""CUDA files are built with the real nvcc. Without a GPU, their `solve` computes on the host."""

import shutil
import textwrap
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gpuexp.errors import UnsupportedError, UserCodeError, WrongResultError
from gpuexp.hardware.gpu import Gpu
from gpuexp.planning.building import build_plan
from gpuexp.referee.loading.cuda_function import CudaFunction, _misfit
from gpuexp.referee.loading.nvcc import CudaFile, kernels_in
from gpuexp.referee.loading.problems import Implementation, load_problem
from gpuexp.referee.loading.source import Source
from gpuexp.referee.referee import Referee
from gpuexp.results.record import Record
from gpuexp.runner.local import build_ahead
from gpuexp.workloads.kernel.findings import register_spills
from gpuexp.workloads.kernel.metrics import add_resources
from harness.kernel_files import PROBLEM as LINEAR
from harness.paths import ROOT

CPU = torch.device("cpu")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
# The runtime reports that there is no driver, which these functions do not need.
NO_DRIVER = "\n#define cudaGetLastError() cudaSuccess\n"
SCALE = """
    import torch
    width = 8

    def reference(x, factor):
        return x * factor, x.argmax(1)

    def make_inputs(device, dtype, rows=4):
        return torch.randn(width, rows).T, 2.5
"""
SOLVE = """
    typedef float real;
    // void solve(int decoy) {}
    extern "C" void solve(const real* __restrict__ x, float factor, /* outputs: */ real* y,
                          long long* best, size_t width, int rows) {
        for (int row = 0; row < rows; row++, x += width, y += width) {
            best[row] = 0;
            for (int i = 0; i < width; i++) {
                y[i] = x[i] * factor + OFFSET;
                if (x[i] > x[best[row]]) best[row] = i;
            }
        }
    }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_EXTENSIONS_DIR", str(tmp_path / "cache"))
    (folder := tmp_path / "my kernels, new").mkdir()
    monkeypatch.chdir(folder)
    return folder


def source(name, text):
    Path(name).write_bytes(textwrap.dedent(text).encode())
    return Source.read(name, Path(name))


def cuda_file(text, **macros):
    return CudaFile(source("mine.cu", text), "solve", tuple(macros.items()))


def judged(file, problem_text=SCALE, **sizes):
    problem = load_problem(source("p.py", problem_text), sizes, CPU, torch.float32, 0, lambda f: f)

    def load():
        return Implementation("mine.cu", CudaFunction(file, file.build(90)[0], problem))

    return Referee(problem, load, CPU, 0, 2, "any", None, False)


@pytest.mark.slow
@needs_nvcc
def test_it_gets_inputs_outputs_and_named_sizes_and_a_macro_decides_its_verdict():
    text = "\ufeff#define OFFSET 1 // wrong\r\n" + SOLVE + NO_DRIVER
    trials = judged(cuda_file(text, OFFSET="0"), rows=5).trials.rows
    assert {row["trial"] for row in trials} >= {"given", "unwritten", "signed"}
    with pytest.raises(WrongResultError, match="output 0 is off by"):
        judged(cuda_file(text))
    with pytest.raises(UserCodeError, match=r"no height. .* by name any of: width, rows") as caught:
        judged(cuda_file(text.replace("rows", "height")))
    assert caught.value.fields["kind"] == "signature"


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("result", ["x.sum(), None", "x.sum().item()"])
def test_a_reference_may_return_a_number_or_none(result):
    problem = f"""
        import torch
        def reference(x): return {result}
        def make_inputs(device, dtype): return torch.randn(2)
    """
    text = 'extern "C" void solve(const float* x, float* y) { *y = x[0] + x[1]; }'
    judged(cuda_file(text + NO_DRIVER), problem)
    with pytest.raises(WrongResultError, match="is off by"):
        judged(cuda_file(text.replace("+", "-") + NO_DRIVER), problem)


@pytest.mark.slow
@needs_nvcc
def test_a_models_parameters_come_by_their_names():
    text = """
        extern "C" void solve(const float* x, float* y, const float* linear_bias,
                              const float* linear_weight, int rows, int width) {
            for (int at = 0; at < rows * width; at++) {
                float sum = linear_bias[at % width];
                for (int i = 0; i < width; i++)
                    sum += x[at / width * width + i] * linear_weight[at % width * width + i];
                y[at] = sum > 0 ? sum : 0;
            }
        }
    """
    referee = judged(cuda_file(text + NO_DRIVER), LINEAR)
    assert referee.candidate.state.keys() == {"linear.weight", "linear.bias"}


@pytest.mark.slow
@needs_nvcc
def test_a_build_is_kept_until_a_header_or_the_card_changes(folder):
    (folder / "inner").mkdir()
    source("inner/outer.cuh", '#include "size.cuh"')
    source("inner/size.cuh", "const int SIZE = 8;")
    file = cuda_file("""
        #include "inner/outer.cuh"
        __global__ void fill(float* y) { __shared__ volatile float s[SIZE]; s[1] = 1; *y = s[0]; }
        extern "C" void solve(float* y) { fill<<<1, 1>>>(y); }
    """)
    library, [kernel] = file.build(90)
    written = library.stat().st_mtime_ns
    assert (kernel["kernel"], kernel["static_shared_bytes"]) == ("fill", 32)
    assert file.build(90)[0].stat().st_mtime_ns == written
    assert file.build(80)[0] != library
    source("inner/size.cuh", "const int SIZE = 16;")
    assert file.build(90)[1][0]["static_shared_bytes"] == 64
    with pytest.raises(UnsupportedError, match="Unsupported gpu architecture"):
        file.build(10)


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("line", ["    y[0] = typo;", "#include <torch/extension.h>"])
def test_a_compile_error_quotes_its_line(line):
    with pytest.raises(UserCodeError) as caught:
        cuda_file(f'extern "C" void solve(float* y) {{\n{line}\n}}').build(90)
    assert str(caught.value).startswith("mine.cu, line 2: error: ")
    assert str(caught.value).endswith(line.strip())
    assert caught.value.fields == {"kind": "compile", "line": 2}


@pytest.mark.slow
@needs_nvcc
def test_spills_are_named():
    file = cuda_file((ROOT / "tests/gpu/kernels/spilling.cu").read_text())
    record = Record("spilling", {}, metrics={"compile_time_s": 0.017})
    add_resources(file.build(90)[1], record)
    assert (record.metrics["registers"], record.metrics["spill_bytes"] > 0) == (32, True)
    assert "compile_time_s" not in record.metrics  # which would leave out nvcc's seconds
    assert register_spills(record).startswith(f"doubled spills {record.metrics['spill_bytes']} ")


@pytest.mark.slow
@needs_nvcc
@pytest.mark.parametrize("study", ["sgemm_ladder", "transpose", "reduction"])
def test_a_studys_kernels_are_built_ahead_once_each_and_spill_nothing(study, folder):
    plan = build_plan([f"experiment={study}"])
    build_ahead(plan.points, plan.import_folders, [Gpu("cuda:0", "GPU-0", "H100", None, 90)])
    logs = [path.read_text() for path in folder.parent.glob("cache/**/nvcc.log")]
    assert len(logs) == len({point.arm for point in plan.points} - {"cublas"})
    assert {kernel["spill_bytes"] for log in logs for kernel in kernels_in(log)} == {0}


def test_without_nvcc_one_message_says_so(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    with pytest.raises(UnsupportedError, match=r"not installed.* Put its nvcc on PATH"):
        cuda_file(SOLVE).build(90)


def unit(text, **macros):
    file = cuda_file(f"{text}\nvoid solve(float* y) {{}}", **macros)
    return file._translation_unit(file.files())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#define TILE 32 // wide", "#define TILE 64// wide"),
        ("#ifndef TILE\n#  define TILE (2 * 16)\n#endif", "#  define TILE 64\n"),
        ("constexpr int ROWS = 8, TILE = 32, BIG_TILE = 2;", "ROWS = 8, TILE = 64, BIG_TILE = 2;"),
        ("const unsigned TILE=32;", "TILE= 64;"),
        ("float tile[TILE];", "#define TILE 64\n"),
    ],
)
def test_a_macro_takes_the_place_of_the_files_own_value(text, expected):
    found = unit(text, TILE="64")
    assert expected in found
    assert ("#define TILE 64\n#line" in found) == ("const" not in text)


def test_a_macro_that_would_have_no_effect_is_refused():
    with pytest.raises(UserCodeError, match=r"has no TILES. Did you mean 'TILE'"):
        unit("#define TILE 32 // TILES", TILES="64")
    source("tile.h", "#define TILE 32")
    with pytest.raises(UserCodeError, match="Put #ifndef TILE around that"):
        unit('#include "tile.h"', TILE="64")


@pytest.mark.parametrize("text", ["", 'extern "C" __global__ void solve(float* y) {}'])
def test_a_file_without_the_host_function_is_told_what_to_define(text):
    with pytest.raises(UserCodeError, match=r"mine.cu has no host function solve"):
        cuda_file(text).declarations()


@given(st.lists(st.sampled_from(["int n", "const float *x", "a::b* __restrict__ c"]), min_size=1),
       st.sampled_from([",", ",\n\t", ", /* a, b) { */", ", // c, d\r\n"]))  # fmt: skip
def test_parameters_are_read_through_any_comments(declared, separator):
    others = "void solve(int);\nvoid resolve(int other) {}\n"
    text = f"{others}void solve({separator.join(declared)})\n{{}}"
    file = CudaFile(Source("a.cu", ROOT, text.encode()), "solve", ())
    assert file.declarations() == declared


@pytest.mark.parametrize(
    ("kind", "name", "value", "why"),
    [
        ("PK6float4", "input 0", torch.ones(1), None),
        ("PK7__half2", "input 0", torch.ones(1).half(), None),
        ("Pv", "output 0", torch.ones(1).long(), None),
        ("PKf", "input 0", torch.ones(1).bfloat16(), "a tensor of bfloat16"),
        ("PK6__half", "input 0", torch.ones(1).bfloat16(), "a tensor of bfloat16"),
        ("PKi", "input 0", torch.ones(1).long(), "a tensor of int64"),
        ("PKf", "output 0", torch.ones(1), "a tensor of float32 to write to"),
        ("i", "output 0", torch.ones(1), "a tensor of float32 to write to"),
        ("f", "eps", 1, None),
        ("l", "n", 2**31, None),
        ("i", "n", 2**31, "which is 2147483648"),
        ("i", "scale", 0.5, "which is 0.5"),
        ("Pf", "n", 4, "which is 4"),
        ("", "output 1", torch.ones(1), "no parameter for output 1"),
    ],
)
def test_a_parameter_must_fit_its_value(kind, name, value, why):
    found = _misfit(kind, "its declaration", name, value)
    assert found is None if why is None else found.endswith(why)


def test_a_problem_among_its_candidates_is_not_one_of_them():
    shipped = "experiments/kernels/transpose"
    named = [f"workload.problem={shipped}/problem.py", f"workload.candidate={shipped}"]
    plan = build_plan(["workload=kernel", *named])
    names = [Path(point.config["workload"]["candidate"]).name for point in plan.points]
    assert names == ["copy.cu", "naive.cu", "tiled.cu"]
