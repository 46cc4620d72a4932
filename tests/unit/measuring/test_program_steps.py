"""Which of a program's steps count, and which cards."""

import os
import random
import subprocess
import time
from statistics import fmean
from types import SimpleNamespace

import pynvml
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from gpuexp.measuring.drivers.program_cards import CardMonitors
from gpuexp.measuring.drivers.program_runs import Runs
from gpuexp.measuring.drivers.program_steps import Schedule, TimedStep
from gpuexp.measuring.monitoring import Monitors
from gpuexp.monitors import program
from gpuexp.monitors.energy import EnergyMonitor
from gpuexp.monitors.readings import Readings, Series
from gpuexp.policies.base import Phase
from gpuexp.workloads.program import Program
from harness.paths import DATA
from harness.recorded_sensors import H100, RECORDED, series

SUSTAINED = Schedule({"settle_s": None, "window_s": None}, on_gpu=True)


def follow(lengths_s, calls=lambda _: (1, 0, 1), kind="optimizer", sizes=None):
    """Gives the schedule its steps as they would come, and returns the window that it takes."""
    steps, start_s, asked_s = [], 0.0, 0.0
    for index, length_s in enumerate(lengths_s):
        steps.append(TimedStep(start_s, start_s := start_s + length_s, kind, calls=calls(index)))
        if sizes:
            steps[-1].size = sizes[index]
            steps[-1].has_new_shape = sizes[index] not in sizes[:index]
        if start_s > asked_s:
            asked_s = start_s + 0.2
            if window := SUSTAINED.window(steps, False):
                return window
    return SUSTAINED.window(steps, True)


@given(st.integers(0, 10**6), st.floats(0.02, 0.5), st.floats(0, 3))
def test_warm_up_of_any_length_is_left_out(seed, step_s, warm_up_s):
    noise = random.Random(seed).gauss
    slow = [1.5 * step_s] * int(warm_up_s / step_s / 1.5)
    window = follow([30, *slow, *(step_s * noise(1, 0.005) for _ in range(1000))])
    assert window.time_s == pytest.approx(step_s, rel=0.01)
    assert window.steps[-1].end_s < 30 + 12
    assert window.steady_from_s == pytest.approx(30 + sum(slow))


@given(st.integers(0, 10**6), st.integers(15, 35), st.integers(0, 35))
def test_stall_that_recurs_within_the_window_is_no_warm_up(seed, period, phase):
    noise = random.Random(seed).gauss
    window = follow([noise(0.1, 0.0002) + 0.15 * ((i + phase) % period == 0) for i in range(300)])
    assert window.time_s == pytest.approx(0.1 + 0.15 / period, rel=0.025)


def test_calm_stretch_of_a_recorded_script_is_not_taken_for_the_whole():
    lengths_s = list(map(float, (DATA / "h200_lightning_step_times.txt").read_text().split()))
    mean_s, starts = fmean(lengths_s), range(0, len(lengths_s), 2)
    windows = [follow(lengths_s[start:] + lengths_s[:start]) for start in starts]
    assert min(sum(step.time_s for step in one.steps) for one in windows) > 3.8
    assert max(abs(one.time_s / mean_s - 1) for one in windows) < 0.03
    assert fmean(one.interval.low < mean_s < one.interval.high for one in windows) > 0.85


@given(st.integers(0, 10**6), st.integers(3, 100))
def test_plan_for_each_new_shape_is_left_out(seed, shapes):
    sizes = random.Random(seed).choices(range(100, 100 + shapes), k=1000)
    lengths_s = [0.07 + 0.13 * (size not in sizes[:i]) for i, size in enumerate(sizes)]
    assume(sum(size in sizes[:i] for i, size in enumerate(sizes[:28]) if i > 1) > 1)
    assert follow(lengths_s, sizes=sizes).time_s == pytest.approx(0.07)


def test_new_shapes_count_if_they_are_only_larger_or_never_end():
    sizes = [100 + i * (i % 10 == 0) for i in range(1, 1000)]
    assert follow([size / 1000 for size in sizes], sizes=sizes).left_out == 0
    sizes = [1000 + i * (i > 7 and i % 50 > 0) for i in range(1000)]
    window = follow([0.07 if size == 1000 else 0.2 for size in sizes], sizes=sizes)
    assert window.time_s == pytest.approx(0.2, rel=0.03)
    assert window.steps[-1].end_s < 65


def test_prefetched_batches_do_not_hide_a_slow_loader():
    window = follow([0.05] * 48 + [0.05, 0.05, 0.05, 0.25] * 500)
    assert window.time_s == pytest.approx(0.1, rel=0.03)


def test_evaluations_and_skipped_updates_are_left_out_but_extra_updates_are_not():
    unusual = {10: ((1, 50, 1), 1.0), 15: ((2, 0, 1), 0.2)}
    each = [
        unusual.get(i % 30, ((2, 0, 2), 0.2) if i % 2 else ((1, 0, 1), 0.1)) for i in range(900)
    ]
    each = [((1, 0, 1), 0.1) if i % 4 == 1 else one for i, one in enumerate(each)]
    window = follow([time_s for _, time_s in each], lambda index: each[index][0])
    assert {step.calls for step in window.steps} == {(1, 0, 1), (2, 0, 2)}
    assert window.left_out > 0
    unbroken = window.unbroken()
    assert unbroken[-1].end_s - unbroken[0].start_s == pytest.approx(
        sum(s.time_s for s in unbroken)
    )


def test_long_runs_are_few_and_the_first_is_a_warm_up():
    assert [step.time_s for step in follow([90, 60, 61, 62, 63], kind="run").steps] == [60, 61, 62]
    assert follow([500], kind="run").time_s == 500
    assert follow([3, 1]) is None


def cards_report(evidence, runs_s, busy_s=None):
    """Each card replays the same H100, whose load began after some idle time."""
    energy = EnergyMonitor(0.02, 1.0, 1.0, 0.25)
    monitors = Monitors(H100, {"energy": energy}, declared=list(energy.metrics))
    cards = CardMonitors(monitors, [H100 | {"uuid": n} for n in range(len(evidence))], bool(busy_s))
    times_s = series("energy_j").times_s
    recorded = {name: series(name) for name in RECORDED["series"]}
    recorded["gpu_busy"] = Series(
        times_s, [bool(busy_s) and busy_s[0] < t < busy_s[1] for t in times_s]
    )
    cards._readings = [Readings(recorded | {program.EVIDENCE: Series([0], [e])}) for e in evidence]
    cards._idle_s = -0.5, -0.25
    window = [Phase("window", runs_s[0][0], runs_s[-1][1], len(runs_s))]
    return cards.report(window, runs_s, are_runs=True)[0], [card["uuid"] for card in cards.used]


def joules_between(start_s, end_s):
    counter = series("energy_j", start_s, end_s).values
    return counter[-1] - counter[0]


def test_runs_energy_is_whole_and_only_that_of_its_cards():
    load_s = RECORDED["loads"]["gemm_8192"]["synced_s"][0]
    run_s = load_s - 0.5, load_s + 3
    report, used = cards_report([program.IS_NEW, *[program.IS_LISTED] * 2, program.UNSEEN], [run_s])
    assert used == [1, 2]
    assert report.metrics["energy_j"] == pytest.approx(2 * joules_between(*run_s), rel=0.03)
    assert report.metrics["power_w"] == pytest.approx(report.metrics["energy_j"] / 3.5)
    served, _ = cards_report([program.IS_LISTED], [run_s], (load_s + 0.25, load_s + 3))
    assert served.metrics["power_w"] > 650 > report.metrics["power_w"] / 2


def test_client_waits_until_nvml_no_longer_shows_the_servers_warm_up(tmp_path):
    keys = Program(command="true", server="sh -c 'echo Go; exec sleep 60'", ready="Go")
    start_s = time.monotonic()
    runs = Runs(keys, SUSTAINED, os.environ, tmp_path / "output.log", tmp_path, start_s + 60)
    [client] = runs.measure().steps
    assert client.start_s > start_s + runs.startup_s + 1


def test_no_energy_comes_with_its_reason():
    assert "too short" in cards_report([program.IS_LISTED], [(1, 1.3)])[0].unavailable["energy_j"]
    assert "used no GPU" in cards_report([program.UNSEEN], [(1, 4)])[0].unavailable["energy_j"]


def test_programs_processes_are_told_from_others(monkeypatch):
    listed = {os.getppid(): 1}
    found = lambda _: [SimpleNamespace(pid=p, usedGpuMemory=size) for p, size in listed.items()]  # noqa: E731
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", found)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetGraphicsRunningProcesses", lambda _: [])
    monkeypatch.setattr(pynvml, "nvmlSystemGetProcessName", lambda _: "python")
    monkeypatch.setattr(program, "handle_of", lambda _: None)
    monkeypatch.setattr(os, "getppid", os.getpid)  # the poller's parent starts the program
    read = program.processes({"uuid": ""})
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        listed[2**30] = 20  # a pid of the host's, seen from a container
        assert read()[::2] == [program.UNSEEN, 2]
        monkeypatch.setattr(program, "has_cuda_context", lambda _: True)
        assert read() == [program.IS_NEW, 20, 1]
        listed[child.pid] = 300
        assert read() == [program.IS_LISTED, 300, 2]


def test_training_without_an_optimizer_is_told_from_a_longer_evaluation():
    trains = [index % 100 < 10 for index in range(9000)]
    lengths_s = [0.03 if is_training else 0.01 for is_training in trains]
    window = follow(lengths_s, lambda i: (trains[i], not trains[i], 0), "forward")
    assert window.time_s == pytest.approx(0.03)
