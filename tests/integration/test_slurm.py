import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from gpuexp.results.folder.jobs import Job, job_shortfalls, last_launcher, read_jobs, write_jobs
from gpuexp.runner.slurm.queue import refresh_jobs
from harness import slurm_cluster
from harness.architectures import saved
from harness.counted_sweeps import assert_complete, logged_runs, numbered, stored_records
from harness.paths import ROOT
from harness.workdir import Workdir, wait_until

pytest.importorskip("submitit")
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def prefix():
    can_run = os.geteuid() == 0 and all(map(shutil.which, slurm_cluster.PROGRAMS))
    if not can_run and not os.environ.get("GPUEXP_TEST_SLURM"):
        pytest.skip("needs root, and Slurm's daemons")
    # pytest's own folders are too long a path for a socket.
    with tempfile.TemporaryDirectory() as folder, slurm_cluster.cluster(Path(folder)) as words:
        yield words


@pytest.fixture
def login(workdir, prefix):
    yield Workdir(workdir.path, prefix)
    slurm(prefix, "scancel", "--user=root")


def manuals_blocks(language):
    page = (ROOT / "docs/guides/slurm.md").read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.MULTILINE | re.DOTALL)


def slurm(prefix, *command):
    return subprocess.check_output([*prefix, *command], text=True, timeout=200)


def test_sweep_runs_as_jobs_with_a_gpu_and_a_time_limit(login, prefix):
    overrides = ["hydra/launcher=slurm", "hydra.launcher.timeout_min=1", "points_per_job=2"]
    result = login.cli(*numbered(login, 3, *overrides, "output_dir='my outputs'"))
    assert result.returncode == 0, result.stderr
    assert "[3/3]" in result.stderr
    (login.path / "my outputs").rename(login.path / "outputs")
    assert login.cli("sync").returncode == 0
    assert_complete(login.sweep())
    first, second = read_jobs(login.sweep())
    assert (first.state, second.state) == ("COMPLETED", "COMPLETED")
    ran_in = [record.method["process"]["slurm_job"] for record in login.records()]
    assert ran_in == [first.id, first.id, second.id]
    described = slurm(prefix, "scontrol", "show", "job", second.id)
    assert "TimeLimit=00:01:00" in described
    assert re.search("TresPerNode=gres.gpu:1", described)


def test_a_job_runs_the_ranks_of_a_parallel_model(login):
    job = "workload=model", f"workload.source={saved('llama', login.path)}", "workload.task=train"
    ranks = "workload.parallel=fsdp", "workload.ranks=2", "placement.device=cpu", "policy=fixed"
    result = login.cli(*job, *ranks, "hydra/launcher=submitit_slurm", "tracking=none")
    assert result.returncode == 0, result.stderr
    [record] = login.records()
    assert record.method["process"]["slurm_job"]
    assert len(record.method["collective"]["ranks"]) == 2


def test_detached_study_is_gathered_by_sync(login, prefix):
    study = ["experiment=matmul_peak", "quick=true", "placement.device=cpu", "points_per_job=100"]
    result = login.cli(*study, "hydra/launcher=submitit_slurm", "--detach")
    assert (result.returncode, "gpuexp sync" in result.stdout) == (0, True), result.stderr
    wait_until(lambda: not slurm(prefix, "squeue", "--noheader"), limit_s=300)
    sweep = login.sweep()
    written = {path.name for path in (*sweep.path.iterdir(), *sweep.path.parent.iterdir())}
    points = {point["folder"] for point in sweep.plan["points"]}
    assert written == {sweep.path.name, "plan.json", "jobs.json", ".lock", "slurm", *points}
    assert login.cli("sync").returncode == 0
    _, parent, children = logged_runs(sweep)
    assert (parent.info.status, children.keys()) == ("FINISHED", points)
    claims = json.loads((sweep.path / "claims.json").read_text())
    assert claims
    assert all(parent.data.tags[f"claim.{claim['name']}"] == claim["verdict"] for claim in claims)


def test_cancelled_jobs_show_as_such_and_resume_completes_them(login, prefix):
    hold = login.write("hold1", "")
    with login.start(*numbered(login, 4, "hydra/launcher=slurm")) as process:
        wait_until((login.path / "started1").exists)
        _, running, pending, _ = (job.id for job in read_jobs(login.sweep()))
        slurm(prefix, "scancel", pending)
        slurm(prefix, "scancel", running)
        stderr = process.communicate(timeout=200)[1]
    sweep = login.sweep()
    notice = f"jobs {running} and {pending}: cancelled, with 2 points not run."
    assert (process.returncode, notice in stderr) == (1, True), stderr
    assert [record.status for record in login.records()] == ["ok", "ok"]
    assert notice in (sweep.path / "report.html").read_text()
    parent = logged_runs(sweep)[1]
    assert (parent.info.status, notice in parent.data.tags["slurm"]) == ("KILLED", True)

    # Slurm forgets a job after five minutes, and a laptop never knew it.
    copy = Workdir(login.path / "laptop")
    shutil.copytree(sweep.path, copy.path / "outputs/sweep")
    write_jobs(copy.sweep(), [Job(job.id, job.folders) for job in read_jobs(sweep)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", "")
        states = [job.state for job in refresh_jobs(copy.sweep())]
    assert states == ["COMPLETED", "CANCELLED", "UNKNOWN", "COMPLETED"]

    before = stored_records(sweep.path)
    hold.unlink()
    result = login.cli("resume", str(sweep.path), "hydra.launcher.timeout_min=7")
    assert result.returncode == 0, result.stderr
    described = slurm(prefix, "scontrol", "show", "job", read_jobs(sweep)[-1].id)
    assert ("TimeLimit=00:07:00" in described, "gpu:1" in described) == (True, True)
    assert last_launcher(sweep)["timeout_min"] == 7
    assert before.items() <= stored_records(sweep.path).items()
    assert job_shortfalls(sweep) == []
    assert "cancelled" not in logged_runs(sweep)[1].data.tags["slurm"]
    assert_complete(sweep)


def test_jobs_outlive_their_submitter_and_resume_waits_for_them(login, prefix):
    hold = login.write("hold0", "")
    arguments = numbered(login, 1, "hydra/launcher=submitit_slurm", "tracking=none", device="auto")
    with login.start(*arguments) as process:
        wait_until((login.path / "started0").exists)
        process.send_signal(signal.SIGHUP)
        stdout, stderr = process.communicate(timeout=60)
    assert (process.returncode, "scancel" in stdout) == (130, True)
    assert "ask for no GPU" in stderr
    [job], folder = read_jobs(login.sweep()), str(login.sweep().path)
    slurm(prefix, "scancel", "--signal=USR2", job.id)  # the warning of the time limit
    assert "unknown to Slurm here" in Workdir(login.path).cli("sync", PATH="").stdout
    assert "still runs" in login.cli("resume", folder, "hydra/launcher=basic").stderr
    with login.start("resume", folder) as process:
        assert job.id in process.stderr.readline()
        hold.unlink()
        assert process.wait(120) == 0
    assert len(read_jobs(login.sweep())) == 1
    assert [record.status for record in login.records()] == ["ok"]


def test_manuals_commands_run(login, prefix):
    for line in manuals_blocks("sh")[0].splitlines():
        wait_until(lambda: not slurm(prefix, "squeue", "--noheader"), limit_s=300)
        result = login.cli(*shlex.split(line)[1:], *["placement.device=cpu"] * ("slurm" in line))
        assert result.returncode == 0, result.stderr
    assert (login.sweep().path / "claims.json").exists()


def test_pending_job_says_why_and_a_strangers_job_is_not_taken_for_it(login, prefix):
    with login.start("hydra/launcher=slurm", "hydra.launcher.cpus_per_task=64") as process:
        try:
            assert "PartitionConfig" in next(line for line in process.stderr if "pending" in line)
        finally:
            process.kill()
    [job] = read_jobs(sweep := login.sweep())
    stranger = slurm(prefix, "sbatch", "--parsable", "--hold", "--wrap=true").strip()
    write_jobs(sweep, [Job(stranger, job.folders)])
    assert "unknown to Slurm here" in login.cli("sync").stdout


def test_failed_job_is_quoted(login):
    overrides = ["hydra/launcher=slurm", "placement.devices=[98,99]", "tracking=none"]
    result = login.cli(*overrides)
    assert (result.returncode, "ends: placement.devices=[98, 99]" in result.stderr) == (1, True)


def test_refused_jobs_leave_nothing_behind(login):
    result = login.cli("hydra/launcher=slurm", "hydra.launcher.partition=nowhere")
    assert (result.returncode, "nvalid partition" in result.stderr) == (2, True)
    assert "Traceback" not in result.stderr
    assert not list((login.path / "outputs").iterdir())

    login.write("break0", "")
    login.cli(*numbered(login, 1, "tracking=none"))
    folder, refused = login.sweep().path, ["hydra/launcher=slurm", "hydra.launcher.gres=none:1"]
    before = stored_records(folder)
    assert login.cli("resume", str(folder), "--failed", *refused).returncode == 2
    assert (stored_records(folder), (folder / "report.html").exists()) == (before, True)


def test_manuals_collective_runs_under_srun_and_torchrun_and_resumes(login, prefix, monkeypatch):
    """With two tasks on this node in place of two nodes."""
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    [script] = manuals_blocks("bash")
    for written, here in {
        '"$SLURM_NNODES" --nproc-per-node 8': "2 --nproc-per-node 1 --local-addr 127.0.0.1",
        "$first": "127.0.0.1",
        "1GiB": "4KiB policy=fixed tracking=none",
    }.items():
        assert written in script
        script = script.replace(written, here)
    smaller = ["--nodes=1", "--ntasks-per-node=2", "--gpus-per-node=1", "--cpus-per-task=1"]
    slurm(prefix, "sbatch", "--wait", *smaller, login.write("job.sh", script))
    assert len(list((login.path / "outputs").iterdir())) == 1
    assert [(r.status, r.config["workload"]["ranks"]) for r in login.records()] == [("ok", 2)] * 2

    shutil.rmtree(next(login.sweep().finished()).folder)
    script = f"{script.partition('workload=')[0]} resume {login.sweep().path}"
    slurm(prefix, "sbatch", "--wait", *smaller, login.write("job.sh", script))
    assert [(r.status, r.config["workload"]["ranks"]) for r in login.records()] == [("ok", 2)] * 2
