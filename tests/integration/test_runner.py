import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

import gpuexp
from harness.paths import ROOT
from harness.workdir import PATIENCE, wait_until

QUICK = ["policy=fixed", "policy.warmup=1", "policy.iterations=2", "placement.device=cpu"]
STEPS = """
    import ctypes, os, pathlib, signal, subprocess, sys, time
    import torch

    def raises(device, dtype):
        return lambda: 1 / 0

    def segfaults(device, dtype):
        print("about to crash")
        return lambda: ctypes.string_at(0)

    def hangs(device, dtype):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        daemon = subprocess.Popen(["sleep", "600"], start_new_session=True)
        pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {os.getppid()} {daemon.pid}")
        os.rename("pids.tmp", "pids")
        return lambda: time.sleep(600)

    def succeeds(device, dtype):
        return lambda: torch.ones(8).sum()

    def exits(device, dtype):
        return lambda: os._exit(0)

    def quits(device, dtype):
        return sys.exit

    def kills_its_parent(device, dtype):
        return lambda: (os.kill(os.getppid(), signal.SIGKILL), time.sleep(600))

    def allocates(device, dtype):
        return lambda: torch.empty(2**50)

    def returns_a_tensor(device, dtype):
        return torch.ones(1)

    def meddles(device, dtype):
        torch.backends.cuda.matmul.allow_fp16_accumulation = True
        torch.left_behind = True
        return lambda: None

    def expects_a_fresh_process(device, dtype):
        assert not hasattr(torch, "left_behind")
        return lambda: None
"""


def custom(workdir, *names):
    workdir.write("steps.py", STEPS)
    factories = ",".join(f"steps.{name}" for name in names)
    return ["workload=custom", f"workload.factory={factories}", *QUICK]


def survivors(workdir):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [pid for pid in map(int, (workdir.path / "pids").read_text().split()) if is_alive(pid)]


def test_each_way_to_end_is_that_points_status(workdir):
    overrides = custom(workdir, "raises", "segfaults", "hangs", "succeeds")
    result = workdir.cli(*overrides, f"timeout_s={5 * PATIENCE}", "-m")
    assert result.returncode == 1
    assert "Traceback" not in result.stdout + result.stderr
    records = workdir.records()
    assert [record.status for record in records] == ["failed", "failed", "timeout", "ok"]
    assert "ZeroDivisionError" in records[0].error
    assert "SIGSEGV" in records[1].error
    assert records[1].environment["device"]["type"] == "cpu"
    assert [bool(record.metrics) for record in records] == [False, False, False, True]
    assert all(record.environment["started"] < record.environment["ended"] for record in records)
    crash_log = (list(workdir.sweep().finished())[1].folder / "output.log").read_text()
    assert "about to crash" in crash_log
    assert "steps.py" in crash_log
    assert not survivors(workdir)


def test_stranger_ways_to_end(workdir):
    names = ["exits", "quits", "kills_its_parent", "allocates", "returns_a_tensor", "succeeds"]
    records = workdir.run(*custom(workdir, *names))
    assert [record.status for record in records] == ["failed"] * 3 + ["oom", "failed", "ok"]
    assert "must return the step" in records[4].error


def test_shape_that_cannot_fit_is_refused_before_it_is_allocated(workdir):
    # Each operand alone would be granted, and filling the three would exhaust the host.
    size = int((psutil.virtual_memory().total * 0.5 / 4) ** 0.5)
    records = workdir.run(f"shape.size={size},1e12", *QUICK)
    assert [record.status for record in records] == ["oom", "oom"]
    assert all("This shape needs" in record.error for record in records)


def test_unsupported_is_an_answer_not_a_failure(workdir):
    overrides = ["timer=cupti", "placement.device=cpu,cuda:99", "tracking=none", "-m"]
    assert workdir.cli(*overrides).returncode == 0
    assert [record.status for record in workdir.records()] == ["unsupported"] * 2


def test_points_share_no_state_and_changed_flags_are_found(workdir):
    meddler, fresh = workdir.run(*custom(workdir, "meddles", "expects_a_fresh_process"))
    assert "precision.allow_fp16_accumulation=true" in meddler.findings[0]["message"]
    assert fresh.status == "ok"
    assert "precision_not_applied" not in fresh.finding_codes


@pytest.mark.fresh_interpreters
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_interrupt_keeps_what_is_finished(workdir, stop):
    with workdir.start(*custom(workdir, "succeeds", "hangs", "succeeds"), "-m") as process:
        wait_until((workdir.path / "pids").exists)
        os.killpg(process.pid, stop)
        stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 130
    assert "1 of 3 points finished" in stderr
    assert "steps.succeeds" in stdout
    with (workdir.sweep().path / "results.csv").open() as file:
        assert [row["status"] for row in csv.DictReader(file)] == ["ok"]
    assert len(json.loads((workdir.sweep().path / "plan.json").read_text())["points"]) == 3
    assert not survivors(workdir)


@pytest.mark.fresh_interpreters
def test_nothing_outlives_a_killed_runner(workdir):
    with workdir.start(*custom(workdir, "hangs")) as process:
        wait_until((workdir.path / "pids").exists)
        assert len(survivors(workdir)) == 3
        process.kill()
    wait_until(lambda: not survivors(workdir))


@pytest.mark.slow
def test_run_works_in_an_unguarded_script(workdir):
    workdir.write(
        "script.py",
        f"""
        import sys, gpuexp
        print("started")
        frame = gpuexp.run(["shape.size=8,16", "repeats=2", "tracking=none", "-m", *{QUICK}])
        print(list(frame["shape.m"]), list(frame["repeat"]), "torch" in sys.modules)
        """,
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    output = subprocess.check_output([sys.executable, "script.py"], env=environment, text=True)
    assert output == "started\n[8, 8, 16, 16] [0, 1, 0, 1] False\n"


def test_factory_gets_what_it_asks_for(workdir):
    workdir.write(
        "models/small.py",
        """
        import gpuexp, torch

        def make(device, dtype, shape, depth):
            assert (device, dtype, shape["n"]) == (torch.device("cpu"), torch.bfloat16, 512)
            a = torch.randn(shape.m, shape.m, dtype=dtype)
            return lambda: [a @ a for _ in range(depth)]

        def declared(device, dtype, depth):
            return gpuexp.Step(lambda: None, flops=depth, bytes=10)
        """,
    )
    factories = "workload.factory=models.small.make,models.small:declared"
    overrides = ["workload=custom", factories, "workload.args.depth=3", "shape.m=32", "dtype=bf16"]
    counted, declared = workdir.run(*overrides, *QUICK)
    assert (counted.metrics["flops"], counted.method["flops_source"]) == (6 * 32**3, "counted")
    assert (declared.metrics["flops"], declared.metrics["bytes"]) == (3, 10)
    assert "shape_ignored" in set(declared.finding_codes) - set(counted.finding_codes)


def test_git_commit_of_the_users_folder_is_recorded(workdir):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "start"], check=True)
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    [record] = workdir.run("workload=spin", *QUICK)
    assert record.environment["git"] == {"commit": commit, "dirty": False}
    assert record.metrics["time_min_s"] >= 100e-6


@pytest.mark.slow
def test_point_rests_before_its_first_call_and_a_cpu_has_no_sms(workdir):
    start_s = time.monotonic()
    rested, limited = workdir.run(
        "policy=fixed", "shape.size=8", "rest_s=5", "placement.sms=null,8"
    )
    assert rested.method["phases"][0]["start_s"] >= start_s + 5
    assert (limited.status, "needs a GPU" in limited.error) == ("unsupported", True)


def test_failing_report_costs_no_result(workdir, monkeypatch):
    monkeypatch.setattr("gpuexp.reporting.sweep_page.render", None)
    with pytest.warns(UserWarning, match="The report failed"):
        frame = gpuexp.run(["workload=spin", "policy=fixed", "tracking=none"])
    assert list(frame.status) == ["ok"]
