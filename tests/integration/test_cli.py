import csv
import json
import re

import pytest

import gpuexp
from harness.made_traces import (
    all_reduce,
    kernel,
    pytorch_text,
)

GOOD = pytorch_text([all_reduce(0, 5), kernel("scale", 5, 5)]).encode()

RECORD_KEYS = {"format", "point", "arm", "repeat", "status", "error", "config", "metrics"}
RECORD_KEYS |= {"unavailable", "findings", "method", "environment"}


@pytest.fixture(scope="module")
def main_command(module_workdir):
    arguments = ["workload=gemm", "-m", "dtype=fp32,tf32", "placement.device=cpu"]
    # With OMP_NUM_THREADS set, every process of this command is a fresh interpreter.
    return module_workdir.cli(*arguments, SOME_API_KEY="hunter2", OMP_NUM_THREADS="1")


def test_main_command_prints_a_table_and_its_findings(main_command):
    assert main_command.returncode == 0, main_command.stderr
    assert "policy sustained" in main_command.stdout
    assert "TFLOP/s" in main_command.stdout
    assert re.search(r"^tf32 .* [mµ]s .*precision_not_applied", main_command.stdout, re.MULTILINE)
    assert "peaks.fp32=" in main_command.stdout
    assert re.search(r"\[1/2\] dtype=fp32: .* left", main_command.stderr)


@pytest.mark.usefixtures("main_command")
def test_records_say_how_they_were_taken(module_workdir):
    fp32, tf32 = module_workdir.sweep().finished()
    data = json.loads((tf32.folder / "result.json").read_text())
    assert data.keys() == {*RECORD_KEYS, "display"}
    assert data["config"]["shape"]["m"] == 512
    assert data["config"]["policy"]["window_s"] == 1
    assert data["method"]["timer"] == "wall"
    assert data["method"]["precision"]["allow_tf32"] is True
    assert fp32.record.method["precision"]["allow_tf32"] is False
    metrics = data["metrics"]
    assert metrics["flops"] == 2 * 512**3
    assert metrics["tflops"] == pytest.approx(metrics["flops"] / metrics["time_s"] / 1e12)
    assert metrics["time_ci_low_s"] < metrics["time_s"] < metrics["time_ci_high_s"]
    assert "mfu" in data["unavailable"].keys() - metrics.keys()
    with (tf32.folder / "samples.csv").open() as file:
        samples = [float(row["time_s"]) for row in csv.DictReader(file)]
    assert len(samples) == metrics["samples"]
    assert sum(samples) / len(samples) == pytest.approx(metrics["time_s"])


@pytest.mark.usefixtures("main_command")
def test_only_variables_that_affect_results_are_recorded(module_workdir):
    assert module_workdir.records()[0].environment["variables"]["OMP_NUM_THREADS"] == "1"
    files = [path for path in module_workdir.path.rglob("*") if path.is_file()]
    assert any(path.name == "mlflow.db" for path in files)
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


@pytest.mark.usefixtures("main_command")
def test_csv_and_load_agree(module_workdir):
    frame = gpuexp.load(module_workdir.sweep().path)
    with (module_workdir.sweep().path / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert list(rows[0]) == list(frame.columns)
    assert [row["dtype"] for row in rows] == list(frame["dtype"]) == ["fp32", "tf32"]
    assert [float(row["time_s"]) for row in rows] == list(frame["time_s"])


@pytest.mark.parametrize(
    "arguments",
    [
        "dtype=fp33",
        "shape.m=-1",
        "shape.m=abc",
        "shape.m=8,-1 -m",
        "dtype=fp32,tf32",
        "--nope",
        "docter",
        "--config-dir nowhere",
        "list timre",
        "ui",
        "sync nowhere",
        "output_dir=/dev/null/x",
    ],
)
def test_bad_usage_exits_2_before_anything_runs(workdir, arguments):
    result = workdir.cli(*arguments.split())
    assert result.returncode == 2
    assert result.stdout == ""
    assert result.stderr.splitlines()[-1].startswith("gpuexp: ")
    assert len(result.stderr) < 200
    assert not list(workdir.path.iterdir())


@pytest.mark.parametrize("arguments", ["--help", "list", "list --json", "--cfg job", "ui --help"])
def test_light_commands_import_neither_torch_nor_mlflow(workdir, arguments):
    result = workdir.cli(*arguments.split(), PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0
    imported = re.findall(r"\| +([\w.]+)$", result.stderr, re.MULTILINE)
    assert "argparse" in imported
    assert not {"torch", "mlflow", "pandas"} & set(imported)


def test_doctor_says_what_cannot_be_measured_and_why(workdir):
    result = workdir.cli("doctor", "--json", CUDA_VISIBLE_DEVICES="")
    checks = json.loads(result.stdout)["checks"]
    assert checks["dtype=bf16"]["available"]
    assert not checks["gpu"]["available"]
    assert "needs a GPU" in checks["timer=cupti"]["detail"]
    assert "runs as fp32" in checks["dtype=tf32"]["detail"]


def test_users_text_stays_text(workdir):
    labels = "+label='=1+1','[bold]x[/red]','../up'"
    result = workdir.cli(
        "workload=spin", "policy=fixed", "tracking=none", labels, "-m", COLUMNS="30"
    )
    assert result.returncode == 0, result.stderr
    assert "[bold]x[/red]" in result.stdout
    assert "…" not in result.stdout
    sweep = workdir.sweep()
    assert all(point.folder.parent == sweep.path for point in sweep.finished())
    with (sweep.path / "results.csv").open() as file:
        assert next(csv.DictReader(file))["label"] == "'=1+1"
    assert gpuexp.load(sweep.path)["label"][0] == "=1+1"


def test_dry_run_counts_the_jobs(workdir):
    pytest.importorskip("submitit")
    result = workdir.cli("hydra/launcher=slurm", "seed=range(1002)", "-m", "--dry-run")
    assert "Left out: 2 more rows." in result.stdout
    assert "Slurm would get 501 jobs, with 15 minutes each" in result.stdout


@pytest.mark.parametrize(
    ("argument", "unwanted"), [("t", "torch|mlflow"), ("-h", "pandas|msgspec")]
)
def test_imports_stay_light(workdir, argument, unwanted):
    (workdir.path / "t").write_bytes(GOOD)
    result = workdir.cli("trace", argument, PYTHONPROFILEIMPORTTIME="1")
    assert result.returncode == 0
    assert not re.search(rf"\| +({unwanted})$", result.stderr, re.MULTILINE)
