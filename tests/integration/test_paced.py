"""policy=paced and disturbances, with real schedulers and collectors."""

import gc
import itertools
import os
import re
import subprocess
import sys
import time

import numpy
import pandas
import psutil
import pytest

import gpuexp
from gpuexp.results.folder.sample_file import read_sample_columns

PLANTED = """
    import gc, itertools, mmap, os, time

    def spin(seconds):
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            pass

    def make(device, dtype, cause):
        gc.freeze()  # or each collection would walk all of torch
        kept, calls = [[number] for number in range(100_000)], itertools.count(1)
        now_and_then = {
            "gc": lambda: gc.collect() + len(kept),
            "blocked": lambda: time.sleep(0.005),
            "page_fault": lambda: mmap.mmap(-1, 2**23, mmap.MAP_PRIVATE).write(bytes(2**23)),
            "arithmetic": lambda: spin(0.005),
        }[cause]

        def step():
            spin(1e-4)
            if next(calls) % 25 == 0:
                now_and_then()

        return step

    def cycles(device, dtype):
        def step():
            for _ in range(30):
                cycle = []
                cycle.append(cycle)

        return step

    def killer(device, dtype):
        def step():
            os.kill(os.getpid(), 9)

        return step
"""
PACED = ["policy=paced", "placement.device=cpu"]


def causes(record):
    """Any machine may preempt a step, so that cause is never absent for sure."""
    return {cause["name"] for cause in record.method["spikes"]["causes"]} - {"preempted"}


def planted(workdir, factory, *overrides):
    workdir.write("planted.py", PLANTED)
    return workdir.run("workload=custom", f"workload.factory=planted.{factory}", *PACED, *overrides)


def disturbers():
    lines = (" ".join(p.info["cmdline"] or []) for p in psutil.process_iter(["cmdline"]))
    return [line for line in lines if "-m gpuexp.disturbances.process" in line]


@pytest.mark.alone
def test_planted_causes_are_named_and_no_others(workdir):
    sweep = "workload.args.cause=gc,blocked,page_fault,arithmetic"
    records = planted(workdir, "make", sweep, "policy.spike_factor=5", "placement.cpus=last")
    assert list(map(causes, records)) == [{"gc"}, {"blocked"}, {"page_fault"}, set()]
    [message] = [f["message"] for f in records[0].findings if f["code"] == "latency_spikes"]
    assert "garbage collection" in message
    assert "page fault" not in message
    assert records[3].method["spikes"]["unexplained"] > 0


def test_collections_that_nobody_called_are_seen_and_can_be_switched_off(workdir):
    planted(workdir, "cycles", "policy.disable_gc=false,true")
    on, off = (pandas.read_csv(p.folder / "samples.csv") for p in workdir.sweep().finished())
    assert (on.gc_s > 0).sum() > 10
    assert not off.gc_s.any()


@pytest.mark.alone
def test_busy_process_on_the_same_core_is_named_and_ends_with_the_point(workdir):
    overrides = ["disturbance=busy_core", "policy.period_us=null,700", "policy.iterations=1500"]
    for record in workdir.run("workload=spin", "placement.cpus=last", *overrides, *PACED):
        assert record.method["spikes"]["causes"][0]["name"] == "preempted"
        assert causes(record) == set()
        assert record.metrics["disturbed_share"] > 0.5
    assert not disturbers()


@pytest.mark.alone
def test_disturbance_ends_with_a_point_that_is_killed(workdir):
    [record] = planted(workdir, "killer", "disturbance=memory", "disturbance.buffer_mib=16")
    assert "SIGKILL" in record.error
    assert not disturbers()


@pytest.mark.alone
def test_disturbances_run_under_any_policy_or_say_why_not(workdir):
    workdir.write("mine/disturbance/broken.yaml", "_target_: broken.Broken")
    workdir.write("broken.py", "class Broken:\n    def open(self, victim):\n        1 / 0")
    memory, poller, broken = workdir.run(
        "workload=spin",
        "placement.device=cpu",
        "disturbance=memory,nvml_poller,broken",
        "disturbance.duty_cycle=0.3",
        config_dir="mine",
    )
    assert 0.25 < memory.metrics["disturbed_share"] < 1
    assert (poller.status, broken.status) == ("unsupported", "failed")
    assert "disturbance=broken: ZeroDivisionError" in broken.error


@pytest.mark.alone
def test_stall_shows_in_the_steps_that_it_delayed():
    calls = []

    def step():
        calls.append(time.monotonic())
        if len(calls) == 10:
            time.sleep(0.1)

    overrides = ["policy.period_us=2000", "policy.iterations=200", "policy.warmup=0"]
    record = gpuexp.measure(step, *PACED, *overrides)
    metrics = record.metrics
    assert len(calls) == 200 + 1  # the count of operations comes afterwards
    assert metrics["missed_deadlines"] >= 49
    assert metrics["scheduled_p99_s"] > 0.095
    assert metrics["time_p99_s"] == sorted(record.method["samples_s"])[197]
    assert metrics["scheduled_max_s"] >= metrics["time_max_s"] >= 0.1
    # No step is early, and the steps behind the stall do not wait out their period.
    window_start_s = record.method["phases"][-1]["start_s"]
    assert all(call >= window_start_s + 0.002 * (i + 1) for i, call in enumerate(calls[:200]))
    assert min(numpy.diff(calls[10:50])) < 0.002
    assert gc.isenabled()
    assert not gc.callbacks or all("ThreadEvents" not in str(c) for c in gc.callbacks)


@pytest.mark.alone
def test_prepare_is_neither_timed_nor_blamed():
    overrides = [*PACED, "policy.iterations=20", "policy.disable_gc=true", "policy.wait=sleep"]
    record = gpuexp.measure(lambda: None, *overrides, prepare=lambda: time.sleep(0.01))
    assert record.metrics["time_s"] < 0.01 <= record.method["phases"][-1]["end_s"]
    assert "blocked" not in causes(record)
    assert "back to back" in record.unavailable["missed_deadlines"]
    assert gc.isenabled()


@pytest.mark.alone
def test_stall_in_a_prepare_is_a_spike_with_its_cause():
    calls = itertools.count(1)
    kept = [[number] for number in range(100_000)]

    def prepare():
        if next(calls) % 50 == 0:
            gc.collect()

    overrides = ["policy.period_us=200", "policy.iterations=200", "policy.warmup=0"]
    record = gpuexp.measure(kept.__len__, *PACED, *overrides, prepare=prepare)
    assert causes(record) == {"gc"}
    assert record.method["spikes"]["where"]["before"] >= 4


@pytest.mark.alone
def test_what_ends_before_a_step_is_due_is_not_counted_for_it(workdir):
    overrides = ["policy.period_us=20000", "policy.iterations=60", "policy.wait=spin,sleep"]
    bursts = ["disturbance=busy_core", "disturbance.period_s=0.007", "disturbance.duty_cycle=0"]
    workdir.run("workload=spin", "placement.cpus=last", *PACED, *overrides, *bursts)
    spun, slept = (pandas.read_csv(p.folder / "samples.csv") for p in workdir.sweep().finished())
    # Every wait is interrupted, and most steps are not.
    on_time = spun[spun.late_s + spun.wall_s < 2e-4]
    assert (on_time.queued_s > 5e-4).mean() < 0.2
    assert slept.blocks.median() == 0


def test_timer_that_was_named_gives_the_samples(workdir):
    workdir.write("mine/timer/constant.yaml", "_target_: constant.Constant")
    workdir.write("constant.py", "class Constant:\n    def time(self, *_):\n        return [7.0]")
    overrides = ["timer=constant", "policy.period_us=100"]
    record = gpuexp.measure(int, *PACED, *overrides, config_dir="mine")
    assert set(record.method["samples_s"]) == {7.0}
    assert record.metrics["scheduled_max_s"] < 7  # deadlines go by the host's clock


@pytest.mark.slow
def test_a_million_samples_cost_little_memory_and_leave_a_small_report(workdir):
    script = (
        "import resource, sys, gpuexp; gpuexp.run(sys.argv[1:]);"
        "print(*(resource.getrusage(who).ru_maxrss for who in (0, -1)))"
    )
    overrides = [*PACED, "workload=spin", "workload.duration_us=0", "tracking=none"]
    short_kib, long_kib = (
        numpy.array(subprocess.check_output(command).split(), int)
        for steps in (1000, 10**6)
        for command in [[sys.executable, "-c", script, *overrides, f"policy.iterations={steps}"]]
    )
    assert max(long_kib - short_kib) * 1024 < 200e6
    [point], page = workdir.sweep().finished(), workdir.sweep().path / "report.html"
    times_s = read_sample_columns(point.folder, "time_s")["time_s"]
    assert len(times_s) == point.record.metrics["samples"] == 10**6
    assert os.path.getsize(page) < 300e3
    titles = re.findall("Latency in order|The tail of the latency", page.read_text())
    assert len(set(titles)) == 2
