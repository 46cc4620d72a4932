import json

import pytest

from harness.counted_sweeps import numbered

LEAKY = """
    import os, time
    calls = 0

    def make(device, dtype, act):
        global calls
        calls += 1
        print("building", act)
        if act == "needs_a_fresh_process" and calls > 1:
            raise MemoryError
        return {"crashes": os.abort, "hangs": lambda: time.sleep(600)}.get(act, lambda: None)
"""
PID_MONITOR = """
    import os
    from gpuexp.monitors.base import Sensor

    def open_pid(device):
        return lambda: [os.getpid()]

    class Pid:
        metrics = ("poller_pid", "polls")

        def start(self, device):
            return [Sensor("pids.open_pid", ["pid"], 3600)]

        def report(self, observation, report):
            values = observation.readings.whole("pid").values
            report.metrics.update(poller_pid=values[0], polls=len(values))
"""


@pytest.mark.slow
def test_long_sweep_prints_its_best_rows(workdir):
    sizes = ["shape.size=range(1,152)", "policy=fixed", "share_process=true", "tracking=none"]
    stdout = workdir.cli(*sizes, "placement.device=cpu", "-m").stdout
    best = sorted(workdir.records(), key=lambda record: -record.metrics["tflops"])[:20]
    rows = stdout.partition("─\n")[2].partition("The best 20 of 151 by tflops")[0].splitlines()
    assert [int(row.split()[0]) for row in rows] == [r.config["shape"]["size"] for r in best]


def test_compatible_points_share_a_process_and_say_so(workdir):
    arguments = numbered(workdir, 3, "dtype=fp32,bf16", "repeats=2", "share_process=true")
    result = workdir.cli(*arguments, "tracking=none")
    assert "shared process" in result.stdout
    pids = [json.loads(line)[1] for line in (workdir.path / "calls").read_text().splitlines()]
    assert [pids.count(pid) for pid in dict.fromkeys(pids)] == [3] * 4
    processes = [record.method["process"] for record in workdir.records()]
    assert sorted(process["points_before"] for process in processes) == [0] * 4 + [1] * 4 + [2] * 4
    assert all(process["shared"] for process in processes)

    workdir.cli("rerun", str(workdir.sweep().path), "share_process=false", "repeats=1")
    assert [record.method["process"]["shared"] for record in workdir.records()] == [False] * 6


def test_no_point_is_blamed_for_another(workdir):
    workdir.write("leaky.py", LEAKY)
    acts = "works,needs_a_fresh_process,crashes,works_too,hangs,works_still"
    records = workdir.run(
        *("workload=custom", "workload.factory=leaky.make", f"workload.args.act={acts}"),
        *("policy=fixed", "placement.device=cpu", "share_process=true", "timeout_s=3"),
    )
    assert [record.status for record in records] == ["ok", "ok", "failed", "ok", "timeout", "ok"]
    assert [record.method["process"]["points_before"] for record in records] == [0, 0, 0, 0, 1, 0]
    for point, act in zip(workdir.sweep().finished(), acts.split(","), strict=True):
        log = (point.folder / "output.log").read_text()
        assert (log.count("building"), f"building {act}\n" in log) == (1, True)


def test_one_poller_serves_the_points_and_mixes_no_readings(workdir):
    workdir.write("pids.py", PID_MONITOR)
    workdir.write("conf/monitor/pid.yaml", "pid: {_target_: pids.Pid}")
    overrides = ["monitor=pid", "policy=fixed", "shape.size=8,16,32", "share_process=true"]
    records = workdir.run(*overrides, config_dir="conf")
    assert len({record.metrics["poller_pid"] for record in records}) == 1
    assert [record.metrics["polls"] for record in records] == [1, 1, 1]


def test_products_of_several_dtypes_share_a_process_and_each_has_its_own_flags(workdir):
    records = workdir.run(
        "dtype=tf32,fp32,bf16", "shape.size=16", "policy=fixed", "share_process=true"
    )
    assert [record.method["process"]["points_before"] for record in records] == [0, 1, 2]
    assert [record.method["precision"]["allow_tf32"] for record in records] == [True, False, False]


def test_a_wrong_product_gets_no_second_try_that_could_hide_a_rare_fault(workdir):
    overflowing = "dtype=fp16", "inputs=ones", "shape.m=2", "shape.n=2", "shape.k=8,70000"
    _, wrong = workdir.run(*overflowing, "policy=fixed", "share_process=true")
    assert (wrong.status, wrong.method["process"]["points_before"]) == ("failed", 1)
