"""What happens before the first point and after the last."""

import json
import os
import shutil
import socket
import subprocess
import sys
from multiprocessing.connection import Pipe

import psutil
import pytest

import gpuexp
from gpuexp.cli.main import main
from gpuexp.hardware.gpu import Gpu
from gpuexp.planning.building import build_plan
from gpuexp.results.folder import sweep as sweep_module
from gpuexp.runner.helpers import start_helpers
from gpuexp.runner.sweep import Listener, run_plan
from gpuexp.runner.workers import fork_server
from harness.counted_sweeps import assert_complete, logged_runs, numbered
from harness.paths import DATA
from harness.workdir import wait_until

QUICK = ["workload=spin", "policy=fixed", "placement.device=cpu"]
STUDY = """
    question: Does a longer spin take longer?
    sweep: {workload: spin, policy: fixed, placement.device: cpu, workload.duration_us: [10, 20]}
    claims:
      - {name: waits, says: A spin lasts its time, metric: time_s, above: 0.000001}
"""
# As on a host with many cores, where the most is prepared ahead.
WITH_SPARE_CORES = """
    import os, sys
    os.sched_getaffinity = lambda _: set(range(8))
    from gpuexp.cli.main import main

    exit_code = main()
    assert "matplotlib" in sys.modules
    sys.exit(exit_code)
"""
WATCHING_STEP = """
    import json, os, sys, time
    import psutil

    def make(device, dtype, seed_of):
        server = psutil.Process().parent()
        runner = server.parent()
        others = [p for p in (runner, *runner.children(recursive=True)) if p.pid != os.getpid()]
        threads = [psutil.Process().num_threads(), server.num_threads()]
        time.sleep(0.5)  # for the runner and the fork server to reach their waits
        ticks = lambda: [sum(p.cpu_times()[:2]) for p in others]
        before = ticks()
        time.sleep(0.5)
        seen = {
            "threads": threads,
            "busy_s": [b - a for a, b in zip(before, ticks())],
            "trackers": [p.status() for p in others if p not in (runner, server)],
            "has_scipy": "scipy.special" in sys.modules,
            "files": os.listdir("outputs"),
        }
        with open("seen", "a") as file:
            print(json.dumps(seen), file=file)
        return lambda: None
"""


@pytest.mark.slow
def test_nothing_runs_beside_a_point(workdir):
    workdir.write("watch.py", WATCHING_STEP)
    script = [str(workdir.write("spare.py", WITH_SPARE_CORES))]
    step = ["workload=custom", "workload.factory=watch.make", "workload.args.seed_of=1,2"]
    result = workdir.cli(*step, *QUICK[1:], "-m", program=script)
    assert result.returncode == 0
    points = list(map(json.loads, (workdir.path / "seen").read_text().splitlines()))
    assert len(points) == 2
    for seen in points:
        assert seen["trackers"] == [psutil.STATUS_STOPPED]
        assert seen["busy_s"] == [0, 0, 0]
        assert seen["threads"] == [1, 1]
        assert seen["has_scipy"]
        assert seen["files"] == [workdir.sweep().path.name]
    assert_complete(workdir.sweep())


def test_paused_tracker_dies_with_a_killed_runner_and_blocks_no_other_sweep(workdir):
    workdir.write("hold0", "")
    with workdir.start(*numbered(workdir, 1)) as process:
        wait_until((workdir.path / "started0").exists)
        children = psutil.Process(process.pid).children(recursive=True)
        [tracker] = [child for child in children if child.status() == psutil.STATUS_STOPPED]
        assert "Compare in MLflow" in workdir.cli(*QUICK).stdout
        process.kill()

    def is_gone():
        try:
            return tracker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(is_gone)


def test_plan_that_fails_leaves_nothing_though_the_tracker_had_started(workdir, monkeypatch):
    monkeypatch.setattr("gpuexp.runner.helpers.has_spare_cores", lambda: True)
    with pytest.raises(gpuexp.ConfigError, match="fp33"):
        gpuexp.run(["dtype=fp33"])
    assert not list(workdir.path.iterdir())


def test_server_is_not_asked_before_the_last_point(workdir):
    hold = workdir.write("hold0", "")
    with socket.create_server(("127.0.0.1", 0)) as server:
        uri = f"tracking.uri=http://127.0.0.1:{server.getsockname()[1]}"
        arguments = numbered(workdir, 1, uri, "tracking.timeout_s=1", "report=false")
        with workdir.start(*arguments, NO_PROXY="127.0.0.1") as process:
            wait_until((workdir.path / "started0").exists)
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                server.accept()
            hold.unlink()
            assert "gpuexp sync" in process.communicate(timeout=120)[1]
        server.accept()[0].close()


def run_with(listener):
    with start_helpers() as helpers:
        return run_plan(build_plan([*QUICK, "seed=1,2"]), helpers, listener)


def test_results_are_shown_before_any_file_is_written_and_read_once(workdir, monkeypatch):
    read, files, read_record = [], [], sweep_module.read_finished_record

    class Watcher(Listener):
        def on_results(self, sweep):
            assert len(sweep.finished_points) == 2
            files.extend(path.name for path in sweep.path.iterdir() if path.is_file())

    monkeypatch.setattr(
        sweep_module, "read_finished_record", lambda *a: read.append(a) or read_record(*a)
    )
    sweep = run_with(Watcher()).sweep
    assert sorted(files) == [".lock", "plan.json"]
    assert len(read) == 2
    assert_complete(sweep)


def test_closed_pipe_costs_neither_the_report_nor_mlflow(workdir):
    class Unread(Listener):
        def on_results(self, sweep):
            raise BrokenPipeError

    with pytest.raises(BrokenPipeError):
        run_with(Unread())
    assert_complete(workdir.sweep())


@pytest.fixture(scope="module")
def unreported_study(module_workdir):
    module_workdir.write("study.yaml", STUDY)
    result = module_workdir.cli("experiment=study.yaml", "report=false")
    assert result.returncode == 0, result.stderr
    return module_workdir.sweep(), result.stdout


def test_report_can_be_switched_off_and_built_later(workdir, unreported_study):
    original, printed = unreported_study
    assert f"Write the report with: gpuexp report outputs/{original.path.name}" in printed
    assert "report.html" not in printed
    assert "Of 1 claim" in printed
    assert len(logged_runs(original)[2]) == 2
    folder = shutil.copytree(original.path, workdir.path / "outputs/copy")
    kept = {"results.csv", "claims.json"}
    for lost in kept:
        (folder / lost).unlink()
        assert main(["sync"]) == 0
        assert set(os.listdir(folder)) & {*kept, "report.html", "figures"} == kept
    assert main(["report", str(folder)]) == 0
    assert main(["sync"]) == 0
    assert (folder / "report.html").exists()


def test_load_imports_neither_hydra_nor_torch_even_for_a_study(unreported_study):
    script = """if True:
        import sys, gpuexp
        assert gpuexp.load(sys.argv[1]).attrs["claims"]
        print(*{"hydra", "omegaconf", "torch", "mlflow", "matplotlib"} & sys.modules.keys())
    """
    command = [sys.executable, "-c", script, unreported_study[0].path]
    assert subprocess.check_output(command, text=True, cwd=DATA.parents[1]).split() == []


@pytest.mark.slow
def test_figures_drawn_side_by_side_are_the_same(workdir):
    shutil.copytree(DATA / "format1", "sweep")
    script = """
        import os
        from gpuexp.cli.main import main

        forks = []
        os.register_at_fork(before=lambda: forks.append(None))
        for cores in (1, 8):
            os.sched_getaffinity = lambda _: set(range(cores))
            main(["report", "sweep", "--to", f"cores{cores}"])
            print("forks", len(forks))
    """
    printed = workdir.cli(program=[str(workdir.write("draw.py", script))]).stdout
    assert [line for line in printed.splitlines() if "forks" in line] == ["forks 0", "forks 3"]
    alone, side_by_side = (
        {path.name: path.read_bytes() for path in (workdir.path / name).rglob("*.*")}
        for name in ("cores1", "cores8")
    )
    assert len(alone) == 8
    assert alone == side_by_side


def test_listed_gpu_keeps_the_reason_why_torch_cannot_use_it(monkeypatch):
    gpu = Gpu("cuda:0", "GPU-0", "P100", obstacle="This torch has no kernels for it.")
    monkeypatch.setattr("gpuexp.hardware.cuda.device.list_gpus", lambda: [gpu])
    ours, theirs = Pipe()
    theirs.send(fork_server._do(fork_server._LIST_GPUS))
    assert ours.recv() == [gpu]
