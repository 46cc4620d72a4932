"""Steps whose work is not torch's: that of CuPy, of JAX, or of a child process."""

import os
import shutil
from importlib.util import find_spec

import other_libraries
import pytest

from gpuexp.hardware.nvml.processes import Children
from gpuexp.results.validity import flaw_of

pytestmark = pytest.mark.gpu


def run(workdir, factory, *overrides):
    if factory != "child" and not find_spec(factory):
        pytest.skip(f"needs {factory}")
    shutil.copy(other_libraries.__file__, workdir.path / "steps.py")
    return workdir.run("workload=custom", f"workload.factory=steps.in_{factory}", *overrides)


@pytest.fixture
def stranger():
    with other_libraries.start_server() as server:
        other_libraries.ask(server)
        yield server


@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_memory_and_dtype_are_not_made_up(workdir, library):
    other, same = run(workdir, library, "dtype=fp32,fp16")
    assert [record.method["dtype_ran"] for record in (other, same)] == [None, "fp16"]
    assert ("mfu" in other.metrics, 0.2 < same.metrics["mfu"] < 1) == (False, True)
    for record in (other, same):
        assert "only torch's memory" in record.unavailable["peak_memory_bytes"]
        assert flaw_of([record]) is None


def test_overflow_in_another_library_is_found(workdir):
    [record] = run(workdir, "cupy", "workload.args.scale=1000")
    assert flaw_of([record]).code == "non_finite"


def test_steps_own_child_is_no_stranger(workdir):
    [record] = run(workdir, "child")
    assert (record.metrics["child_processes"], record.metrics["other_processes"]) == (1, 0)
    assert flaw_of([record]) is None


def test_stranger_beside_a_child_is_still_named(workdir, stranger):
    [record] = run(workdir, "child")
    assert (flaw_of([record]).code, record.metrics["other_processes"]) == ("gpu_shared", 1)


def test_child_is_known_without_its_pid(stranger):
    """As in a container, where NVML's pids are those of the host."""
    assert Children(os.getpid()).count_on([-1, -2, -3]) == 1


def test_memory_test_does_not_starve_a_stranger(workdir, stranger):
    [record] = workdir.run("workload=memtest", "policy=fixed")
    assert (record.status, "Another process" in record.error) == ("unsupported", True)
