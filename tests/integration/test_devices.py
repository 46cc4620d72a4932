"""The real runner, told of GPUs that are the CPU under other names."""

import json
import os
import signal
import subprocess
import threading
from itertools import combinations, pairwise

import pytest

from gpuexp.hardware.gpu import Gpu
from gpuexp.measuring.gpu_lock import GpuLock
from harness.counted_sweeps import numbered
from harness.paths import HARNESS
from harness.workdir import wait_until

FIRST = Gpu("cuda:0", "GPU-0", "X")


@pytest.fixture
def start(workdir, monkeypatch):
    monkeypatch.setenv("GPUEXP_LOCK_DIR", str(workdir.path))
    script = [str(HARNESS / "pretended_gpus.py")]

    def start(count, *more, models="X", **variables):
        arguments = numbered(workdir, count, "tracking=none", *more, device="auto")
        variables |= {"MODELS": models, "CUDA_VISIBLE_DEVICES": ""}
        return workdir.start(*arguments, program=script, **variables)

    return start


def calls(workdir):
    """The number, the process, the start and the end of each, in the order of their starts."""
    lines = (workdir.path / "calls").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda call: call[2])


def line_about_waiting(process):
    return next(line for line in process.stderr if line.startswith("Waiting"))


def test_sweep_runs_one_point_on_each_gpu_at_a_time(workdir, start):
    holds = [workdir.write(f"hold{number}", "") for number in range(3)]
    process = start(8, "placement.devices=[0,2]", "workload.args.sleep_s=0.1", models="X X X")
    wait_until(lambda: len(list(workdir.path.glob("started*"))) == 2)
    for hold in holds:
        hold.unlink()
    assert process.wait(120) == 0
    spans = [call[2:] for call in calls(workdir)]
    assert len(spans) == 8
    for three in combinations(spans, 3):
        assert max(start_s for start_s, _ in three) > min(end_s for _, end_s in three)
    assert {record.method["process"]["gpus_in_use"] for record in workdir.records()} == {2}
    assert {path.stem for path in workdir.path.glob("*.lock")} == {"gpuexp-GPU-0", "gpuexp-GPU-2"}


def test_spread_sweep_does_without_a_gpu_that_is_taken(workdir, start):
    holder = start(1, "workload.args.sleep_s=600")
    wait_until((workdir.path / "started0").exists)
    process = start(6, "placement.devices=all", "workload.args.sleep_s=0.1", models="X X")
    assert f"pid {holder.pid}" in line_about_waiting(process)
    assert process.wait(120) == 0
    assert len(calls(workdir)) == 6
    assert all(first[3] < second[2] for first, second in pairwise(calls(workdir)))


@pytest.mark.fresh_interpreters
@pytest.mark.slow
def test_interrupted_spread_sweep_blames_no_point(workdir, start):
    for number in (1, 2):
        workdir.write(f"hold{number}", "")
    process = start(4, "placement.devices=0-1", models="X X")
    wait_until(lambda: len(list(workdir.path.glob("started*"))) == 3)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(120) == 130
    assert [record.status for record in workdir.records()] == ["ok"]


@pytest.mark.slow
def test_second_process_waits_says_for_whom_and_gets_its_turn(workdir, start):
    hold = workdir.write("hold1", "")
    first = start(5, "workload.args.sleep_s=0.2", MAX_HOLD_S="0")
    wait_until((workdir.path / "started1").exists)
    sweep = workdir.sweep().path
    second = start(1, "workload.args.sleep_s=0.2", "timeout_s=5")
    waiting = line_about_waiting(second)
    assert str(sweep) in waiting
    assert f"pid {first.pid}" in waiting
    with pytest.raises(subprocess.TimeoutExpired):
        second.wait(6)
    hold.unlink()
    assert (first.wait(120), second.wait(120)) == (0, 0)
    assert [call[0] for call in calls(workdir)] == [0, 1, 0, 2, 3, 4]
    assert all(earlier[3] < later[2] for earlier, later in pairwise(calls(workdir)))


@pytest.mark.fresh_interpreters
@pytest.mark.slow
def test_killed_holder_frees_its_gpu(workdir, start):
    holder = start(1, "workload.args.sleep_s=600")
    wait_until((workdir.path / "started0").exists)
    waiter = start(1)
    line_about_waiting(waiter)
    holder.kill()
    assert waiter.wait(120) == 0


def test_child_of_the_holder_does_not_wait_for_it(start):
    with GpuLock("a test") as turns:
        turns.acquire([FIRST])
        assert start(1).wait(120) == 0


def test_torchruns_ranks_hold_a_gpu_together_and_strangers_wait(start, monkeypatch):
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.setenv(name, "1")
    first, second = (GpuLock(f"rank {rank}", with_ranks=True) for rank in range(2))
    with first, second, GpuLock("a sweep of its own, under the same torchrun") as stranger:
        assert first.acquire([FIRST], give_up=lambda: True)
        assert second.acquire([FIRST], give_up=lambda: True)
        assert not stranger.acquire([FIRST], give_up=lambda: True)
        threading.Timer(0.3, first.release).start()
        assert stranger.acquire([FIRST])


@pytest.mark.parametrize(
    ("listed", "models", "problem"),
    [("[0,2]", "X X", "are 0 to 1"), ("all", "", "sees no GPU"), ("all", "X Y", "mixes X and Y")],
)
def test_gpus_that_cannot_share_a_sweep_are_refused(workdir, start, listed, models, problem):
    process = start(2, f"placement.devices={listed}", models=models)
    assert (process.wait(120), problem in process.stderr.read()) == (2, True)
    assert not list((workdir.path / "outputs").iterdir())
