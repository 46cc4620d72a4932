"""Placement for real, on the machine at hand."""

import ctypes
import errno
import json
import mmap
import os

import pytest

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.host import affinity
from gpuexp.hardware.host.topology import Topology, format_ids, parse_ids

CPUS = sorted(os.sched_getaffinity(0))
QUICK = ["policy=fixed", "policy.iterations=2", "placement.device=cpu"]
WITNESS = """
    import json, os, threading
    import torch

    def make(device, dtype):
        seen = {"threads": torch.get_num_threads()}
        thread = threading.Thread(target=lambda: seen.update(cpus=sorted(os.sched_getaffinity(0))))
        thread.start()
        thread.join()
        if os.path.exists("/proc/self/numa_maps"):
            # A library may reserve addresses under a policy of its own, and never use them.
            used = [line.split() for line in open("/proc/self/numa_maps") if "anon=" in line]
            seen["policies"] = sorted({words[1] for words in used})
        print(json.dumps(seen))
        return lambda: None

    def escape(device, dtype):
        os.sched_setaffinity(0, range(os.cpu_count()))
        return lambda: None
"""
needs_two_cpus = pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")


@pytest.fixture
def node():
    try:
        affinity.bytes_by_node(id(CPUS), 1)
    except UnsupportedError as error:
        pytest.skip(str(error))
    return Topology().nodes_of(CPUS[:1])[0]


def witnessed(workdir, *overrides):
    workdir.write("witness.py", WITNESS)
    records = workdir.run("workload=custom", "workload.factory=witness.make", *QUICK, *overrides)
    logs = [(point.folder / "output.log").read_text() for point in workdir.sweep().finished()]
    return records, [json.loads(log) for log in logs]


@pytest.mark.fresh_interpreters
@needs_two_cpus
def test_threads_start_on_the_cpus_that_were_asked_for(workdir):
    first, last = CPUS[0], CPUS[-1]
    records, seen = witnessed(workdir, f"placement.cpus={first},last,[{first},{last}],null")
    expected = [[first], [last], [first, last], CPUS]
    assert [point["cpus"] for point in seen] == expected
    assert [point["threads"] for point in seen[:2]] == [1, 1]
    assert [r.method["placement"]["cpus"] for r in records] == list(map(format_ids, expected))
    assert records[1].method["placement"]["asked"]["cpus"] == str(last)
    assert not any("placement_not_applied" in record.finding_codes for record in records)


@pytest.mark.fresh_interpreters
def test_memory_policy_is_in_force_only_when_asked_for(workdir, node):
    _, (bound, free) = witnessed(workdir, f"placement.memory_numa={node},null")
    assert bound["policies"] == [f"bind:{node}"]
    assert free["policies"] == ["default"]


def test_record_says_where_the_buffers_lie(workdir, node):
    local, remote = workdir.run(
        "workload=copy", "shape.bytes=1MiB", "placement.numa=local,remote", *QUICK
    )
    assert local.method["placement"]["buffer_nodes"] == {str(node): 1}
    assert parse_ids(local.method["placement"]["cpus"]) <= Topology().nodes[node].cpus
    if len(Topology().nodes) == 1:
        assert (remote.status, remote.metrics) == ("unsupported", {})
        assert "none is remote" in remote.error


def test_pages_that_were_never_written_lie_nowhere(node):
    with mmap.mmap(-1, 8 * mmap.PAGESIZE) as pages:
        pages.madvise(mmap.MADV_NOHUGEPAGE)
        address = ctypes.addressof(ctypes.c_char.from_buffer(pages))
        assert affinity.bytes_by_node(address, len(pages)) == {}
        pages[0] = pages[-1] = 1
        assert sum(affinity.bytes_by_node(address, len(pages)).values()) == 2 * mmap.PAGESIZE


def test_refused_call_is_unsupported_with_the_kernels_reason(node):
    with pytest.raises(UnsupportedError, match=f"set_mempolicy: {os.strerror(errno.EINVAL)}"):
        affinity.bind_memory(63 + max(Topology().nodes))


@needs_two_cpus
def test_step_that_leaves_its_cpus_is_found_out(workdir):
    workdir.write("witness.py", WITNESS)
    overrides = ["workload=custom", "workload.factory=witness.escape", "placement.cpus=last"]
    assert "placement_not_applied" in workdir.run(*overrides, *QUICK)[0].finding_codes


@needs_two_cpus
def test_cpu_outside_the_inherited_set_is_not_taken(workdir):
    os.sched_setaffinity(0, CPUS[:1])
    try:
        [record] = workdir.run("workload=spin", f"placement.cpus={CPUS[1]}", *QUICK)
    finally:
        os.sched_setaffinity(0, CPUS)
    assert record.status == "unsupported"
    assert "cpuset" in record.error
