import json
import os
import random
import shutil
import signal
import subprocess
import time
import uuid
from contextlib import suppress

import psutil
import pytest

from gpuexp.results.folder.sweep import SweepFolder
from harness.barriers import Barrier
from harness.counted_sweeps import assert_complete, logged_runs, numbered, stored_records
from harness.paths import DATA
from harness.workdir import wait_until


def processes_marked(mark):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("TEST_MARK") == mark:
                found.append(process.pid)
    return found


@pytest.mark.slow
@pytest.mark.fresh_interpreters
def test_twenty_kills_lose_nothing_and_repeat_nothing(workdir):
    """Three while it starts, ten among the points, and seven in the logging and the report.

    Each attempt has a barrier, which leaves work for the later ones on a machine of any speed.
    """
    draw, mark, count, kept = random.Random(7), uuid.uuid4().hex, 60, {}
    arguments, outputs = numbered(workdir, count, "workload.args.sleep_s=0.05"), workdir.path

    def how_many(pattern):
        return len(list(outputs.glob(f"outputs/{pattern}")))

    def kill(barrier, after_a_new=None, within_s=0.0):
        """At the barrier, or by chance within this time of a new file or of the start."""
        nonlocal kept, arguments
        before = how_many(after_a_new) if after_a_new else 0

        def has_begun():
            return how_many(after_a_new) > before if after_a_new else within_s > 0

        with workdir.start(*arguments, TEST_MARK=mark, **barrier.variables) as process:
            try:
                wait_until(
                    lambda: has_begun() or barrier.is_reached() or process.poll() is not None
                )
                time.sleep(draw.uniform(0, within_s))
                assert process.pid in processes_marked(mark)
            finally:
                process.kill()
        wait_until(lambda: not processes_marked(mark), limit_s=10)
        now = stored_records(workdir.sweep().path)
        assert kept.items() <= now.items()
        kept, arguments = now, ["resume", str(workdir.sweep().path)]

    def four_points_on():
        return Barrier(workdir, f"*number={len(kept) + 4}/result.json")

    kill(four_points_on(), "*/plan.json", within_s=0.5)
    for _ in range(2):
        kill(four_points_on(), within_s=3.0)
    for _ in range(9):
        kill(four_points_on(), "*/*/result.json", within_s=0.25)
    kill(four_points_on())

    # The logging comes first, since it would run to its end while the report is held.
    kill(Barrier(workdir, "*/mlflow.db"))
    assert (how_many(".mlflow.db.new"), how_many("mlflow.db")) == (1, 0)
    kill(Barrier(workdir, "*/artifacts/result.json", 3))
    kill(Barrier(workdir, "*/artifacts/result.json", 30), "mlartifacts/*", within_s=0.2)
    kill(Barrier(workdir, "*/artifacts/result.json", 30))
    assert 0 < how_many("mlartifacts/*") < count
    for last_file in ("_custom/results.csv", "_custom/report.html", "/artifacts/report.html"):
        kill(Barrier(workdir, f"*{last_file}"))
    assert [command.returncode for command in workdir.commands] == [-signal.SIGKILL] * 20

    result = workdir.cli(*arguments)
    assert result.returncode == 0, result.stderr
    assert stored_records(workdir.sweep().path) == kept
    assert_complete(workdir.sweep())


@pytest.mark.slow
def test_failed_points_run_again_only_on_request(workdir):
    fault = workdir.write("break1", "")
    assert workdir.cli(*numbered(workdir, 3)).returncode == 1
    sweep = workdir.sweep()
    first, failed_folder = stored_records(sweep.path), sweep.plan["points"][1]["folder"]
    old_copy = shutil.copytree(sweep.path, workdir.path / "copy/sweep")
    fault.unlink()
    assert "No point is left" in workdir.cli("resume", str(sweep.path), "--dry-run").stdout
    assert "1 point." in workdir.cli("resume", str(sweep.path), "--dry-run", "--failed").stdout
    unasked = workdir.cli("resume", str(sweep.path))
    assert (unasked.returncode, "add --failed" in unasked.stderr) == (1, True)
    assert stored_records(sweep.path) == first
    assert logged_runs(sweep)[2][failed_folder].info.status == "FAILED"

    assert workdir.cli("resume", str(sweep.path), "--failed", "timeout_s=77").returncode == 0
    second = stored_records(sweep.path)
    assert [name for name in first if first[name] != second[name]] == [failed_folder]
    assert (sweep.path / failed_folder / "earlier_1.json").read_bytes() == first[failed_folder][0]
    assert "broken" in (sweep.path / failed_folder / "earlier_1.log").read_text()
    assert [record.config["timeout_s"] for record in workdir.records()] == [600, 77, 600]
    assert_complete(sweep)

    workdir.cli("sync", str(old_copy), "--uri", f"sqlite:///{workdir.path}/outputs/mlflow.db")
    assert logged_runs(sweep)[2][failed_folder].info.status == "FINISHED"


def test_running_sweep_is_not_resumed_and_syncs_as_running(workdir):
    hold = workdir.write("hold1", "")
    with workdir.start(*numbered(workdir, 2)) as process:
        try:
            wait_until((workdir.path / "started1").exists)
            refused = workdir.cli("resume", str(workdir.sweep().path))
            synced = workdir.cli("sync")
            status = logged_runs(workdir.sweep())[1].info.status
        finally:
            hold.unlink()
        assert process.wait(120) == 0
    assert (refused.returncode, f"pid {process.pid}" in refused.stderr) == (2, True)
    assert ("still running" in synced.stdout, status) == (True, "RUNNING")
    assert_complete(workdir.sweep())


def test_study_is_judged_once_it_is_complete(workdir):
    workdir.write(
        "study.yaml",
        """
        question: Is a longer wait longer?
        sweep: {workload: spin, policy: fixed, tracking: none, workload.duration_us: [100, 5000]}
        claims:
          - {name: long, metric: time_s, where: {workload.duration_us: 5000}, above: 0.001}
        """,
    )
    first = workdir.cli("experiment=study.yaml", "placement.device=cpu")
    assert first.returncode == 0, first.stderr
    sweep = workdir.sweep()
    shutil.rmtree(sweep.path / sweep.plan["points"][1]["folder"])
    (sweep.path / "claims.json").unlink()
    assert workdir.cli("resume", str(sweep.path), "--fail-on-claim").returncode == 0
    assert json.loads((sweep.path / "claims.json").read_text())[0]["verdict"] == "holds"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["dtype=bf16"], "resume takes the stored value of 'dtype'"),
        (["--detach"], "--detach needs hydra/launcher=slurm"),
        (["hydra.launcher.timeout_min=5"], "needs hydra/launcher=slurm"),
    ],
)
def test_resume_refuses_what_it_cannot_do(workdir, arguments, advice):
    sweep = shutil.copytree(DATA / "format1", workdir.path / "sweep")
    result = workdir.cli("resume", str(sweep), *arguments)
    assert (result.returncode, advice in result.stderr) == (2, True)


def test_sweep_is_not_finished_on_another_device(workdir):
    sweep = SweepFolder.open(shutil.copytree(DATA / "format1", workdir.path / "sweep"))
    shutil.rmtree(sweep.path / sweep.plan["points"][1]["folder"])
    result = workdir.cli("resume", "sweep", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, "ran on NVIDIA H100" in result.stderr) == (2, True)
    assert len(list(sweep.finished())) == 1


def test_points_that_need_a_gpu_are_not_used_up_without_one(workdir):
    workdir.run("placement.device=cuda:99", "policy=fixed")
    shutil.rmtree(next(workdir.sweep().finished()).folder)
    result = workdir.cli("resume", str(workdir.sweep().path), CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, "needs a GPU" in result.stderr, workdir.records()) == (2, True, [])


def test_collective_is_not_finished_on_fewer_ranks(workdir):
    workdir.run("workload=collective", "shape.bytes=64,128", "policy=fixed", "placement.device=cpu")
    first, second = workdir.sweep().finished()
    shutil.rmtree(second.folder)
    first.record.config["workload"]["ranks"] = 16
    (first.folder / "result.json").write_text(json.dumps(first.record.to_dict()))
    result = workdir.cli("resume", str(workdir.sweep().path))
    assert (result.returncode, "ran on 16 ranks of" in result.stderr) == (2, True)


def test_plan_cannot_point_resume_at_a_folder_outside(workdir):
    sweep = shutil.copytree(DATA / "format1", workdir.path / "sweep")
    precious, plan = workdir.write("mine/notes", "x"), json.loads((sweep / "plan.json").read_text())
    plan["points"][0]["folder"] = "../mine"
    (sweep / "plan.json").write_text(json.dumps(plan))
    assert (workdir.cli("resume", "sweep").returncode, precious.exists()) == (2, True)


@pytest.fixture
def small_disk(workdir):
    folder = workdir.path / "outputs"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=2m", "none", folder]
    if os.geteuid() != 0 or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("room_bytes", [0, 2**17], ids=["no_room", "no_room_for_the_samples"])
def test_full_disk_stops_the_sweep_and_keeps_its_records(workdir, small_disk, room_bytes):
    hold, ballast = workdir.write("hold1", ""), small_disk / "ballast"
    arguments = numbered(workdir, 3, "tracking=none", "policy.iterations=10000")
    with workdir.start(*arguments) as process:
        wait_until((workdir.path / "started1").exists)
        before = stored_records(workdir.sweep().path)
        ballast.write_bytes(bytes(shutil.disk_usage(small_disk).free - room_bytes))
        hold.unlink()
        stderr = process.communicate(timeout=120)[1]
    assert (process.returncode, "Traceback" in stderr) == (1, False)
    assert "The disk has no room" in stderr
    assert "1 of 3 points finished" in stderr
    assert stored_records(workdir.sweep().path) == before
    ballast.unlink()
    assert workdir.cli(*stderr.partition("with: gpuexp ")[2].split()).returncode == 0
    assert [record.status for record in workdir.records()] == ["ok"] * 3
