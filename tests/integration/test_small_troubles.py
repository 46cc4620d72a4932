"""A closed pipe, a damaged record or a step that hangs costs no more than it must."""

import re

import pytest

from harness.counted_sweeps import assert_complete, numbered, stored_records
from harness.workdir import PATIENCE

PLAIN = ("tracking=none", "report=false")
HANGING = """
    import threading

    def wait_for_data():
        threading.Event().wait()

    def make(device, dtype):
        return wait_for_data
"""


def test_sweep_outlives_the_reader_of_its_output(workdir):
    with workdir.start(*numbered(workdir, 3)) as command:
        command.stdout.close()
        command.stderr.close()
        assert command.wait(120) == 0
    assert_complete(workdir.sweep())


def test_resume_runs_a_damaged_point_again_and_no_other(workdir):
    workdir.cli(*numbered(workdir, 2, *PLAIN, "sweep_name=base"))
    sweep = workdir.sweep()
    damaged, kept = sorted(stored_records(sweep.path).items())
    (sweep.path / damaged[0] / "result.json").write_bytes(damaged[1][0][:50])
    result = workdir.cli("resume", "base")
    assert (result.returncode, f"{damaged[0]}/result.json" in result.stderr) == (0, True)
    assert [record.status for record in workdir.records()] == ["ok", "ok"]
    assert stored_records(sweep.path)[kept[0]] == kept[1]
    assert (sweep.path / damaged[0] / "earlier_1.json").read_bytes() == damaged[1][0][:50]

    assert workdir.cli("rerun", "base").returncode == 0
    assert (workdir.path / "outputs/base").resolve() == sweep.path != workdir.sweep().path


def test_step_that_times_out_leaves_its_stack(workdir):
    workdir.write("hanging.py", HANGING)
    step = ("workload=custom", "workload.factory=hanging.make", "placement.device=cpu")
    result = workdir.cli(*step, f"timeout_s={2 * PATIENCE}", *PLAIN)
    [point] = workdir.sweep().finished()
    assert point.record.status == "timeout"
    assert "in wait_for_data at hanging.py:5. Its stack is in output.log" in result.stdout
    assert re.search(
        r"threading.py.* in wait\n.*hanging.py", (point.folder / "output.log").read_text()
    )


@pytest.mark.slow
def test_each_rank_that_times_out_leaves_its_stack(workdir):
    many_calls = ("policy=fixed", "policy.iterations=1e7", "placement.device=cpu")
    [record] = workdir.run(
        "workload=collective", *many_calls, f"timeout_s={8 * PATIENCE}", "report=false"
    )
    log = next(workdir.sweep().path.glob("*/output.log")).read_text()
    assert (record.status, log.count(" in _run_rank\n")) == ("timeout", 2), log


def test_workers_import_nothing_of_gpuexp_again(workdir):
    """Each such import would be paid for once a point."""
    small = "shape.size=8,16", "policy=fixed", "placement.device=cpu", "tracking=none", "-m"
    assert workdir.cli(*small, "report=false", PYTHONPROFILEIMPORTTIME="1").returncode == 0
    logs = [(point.folder / "output.log") for point in workdir.sweep().finished()]
    assert len(logs) == 2
    assert [log.read_text() for log in logs if log.exists() and "gpuexp" in log.read_text()] == []
