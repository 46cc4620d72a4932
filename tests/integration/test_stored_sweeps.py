import json
import shutil
import subprocess
import sys

import pytest

from harness.paths import DATA

STORED = DATA / "format1"
STUDY = STORED.with_name("format1_study")


def test_command_gives_ranges_for_a_stored_sweep(workdir):
    command = ["estimate", STORED, "--on", "Quadro RTX 5000"]
    assert "dtype=tf32: The card has no TF32" in workdir.cli(*command).stdout
    for point in json.loads(workdir.cli(*command, "--json").stdout)["points"]:
        assert 2 * 8192**3 / 14e12 < point["low_s"] < point["time_s"] < point["high_s"]


def test_reading_results_imports_neither_torch_nor_what_they_name(workdir):
    shutil.copytree(STORED, "sweep")
    workdir.write("trap.py", "open('sprung', 'w')\nGemm = None")
    for path in workdir.path.glob("sweep/**/*.json"):
        path.write_text(path.read_text().replace("gpuexp.workloads.gemm", "trap"))
    script = """
        import sys
        import gpuexp
        from gpuexp.cli.main import main

        gpuexp.load("sweep")
        for command in ("report sweep", "compare sweep sweep", "estimate sweep --on H200"):
            assert main(command.split()) == 0
        assert not {"torch", "trap", "mlflow"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, workdir.write("read.py", script)], check=True)
    assert not (workdir.path / "sprung").exists()


@pytest.mark.parametrize("change", [{"points": []}, {"points": [{}]}, {"study": {"name": "x"}}])
def test_damaged_plan_is_named(workdir, change):
    plan = shutil.copytree(STORED, workdir.path / "sweep") / "plan.json"
    plan.write_text(json.dumps(json.loads(plan.read_text()) | change))
    result = workdir.cli("report", "sweep")
    assert result.returncode == 2
    assert "plan.json" in result.stderr


def test_stored_study_can_be_rerun(workdir):
    result = workdir.cli("rerun", STUDY, "--dry-run")
    assert "6 points. It should take" in result.stdout, result.stderr
