import os
import shlex
import subprocess
import sys
from functools import partial

import pytest

from harness.paths import ROOT


def install(site, *requirements):
    pip = ["-m", "pip", "install", "--no-index", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, *pip, "--target", site, *requirements], check=True)


def python_with(site, folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": str(site)}
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.slow
def test_wheel_runs_from_an_empty_folder(tmp_path):
    dist, site, empty = (tmp_path / name for name in ("dist", "site", "empty"))
    build = ["-m", "build", "--no-isolation", "--outdir", dist, ROOT]  # by way of the sdist
    subprocess.run([sys.executable, *build], check=True, capture_output=True)
    install(site, *dist.glob("*.whl"))
    empty.mkdir()
    run = partial(python_with, site, empty)
    where = "from gpuexp.config.catalog import BUILT_IN_DIR; print(BUILT_IN_DIR)"
    assert run("-c", where).strip() == str(site / "gpuexp/conf")
    assert (site / "gpuexp/hardware/cuda/kernels.ptx").exists()
    assert list(site.glob("gpuexp/atlas/*.atlas.yaml"))
    run(site / "bin/gpuexp", "new", "mine")
    assert "Of 2 claims" in run(
        site / "bin/gpuexp", "experiment=mine", "quick=true", "tracking=none"
    )
    assert "experiment=matmul_peak" in run(site / "bin/gpuexp", "list")
    assert "TFLOP/s" in run(site / "bin/gpuexp", "dtype=fp32,tf32", "policy=fixed", "-m")
    assert (empty / "outputs/mlflow.db").exists()
    assert list(empty.glob("outputs/*/report.html"))


@pytest.mark.slow
def test_readmes_command_installs_from_a_local_git_url(tmp_path):
    repository, site = tmp_path / "repository", tmp_path / "site"
    git = ["git", f"--git-dir={repository}", f"--work-tree={ROOT}"]
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "--all"], [*author, "commit", "--message=all"]):
        subprocess.run([*git, *command], cwd=ROOT, check=True, capture_output=True)
    [line] = (line for line in (ROOT / "README.md").read_text().splitlines() if "git+URL" in line)
    install(site, *shlex.split(line.replace("URL", repository.as_uri()), comments=True)[2:])
    main_job = ["dtype=fp32,tf32", "policy=fixed", "tracking=none", "report=false", "-m"]
    assert "TFLOP/s" in python_with(site, tmp_path, site / "bin/gpuexp", *main_job)
