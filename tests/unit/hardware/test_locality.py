"""The choice of CPUs and nodes, on sysfs trees of machines that are not at hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from gpuexp.cli.commands.doctor import topology_tree
from gpuexp.errors import ConfigError, UnsupportedError
from gpuexp.hardware.host.locality import choose_binding, require_existing
from gpuexp.hardware.host.topology import format_ids, parse_ids
from gpuexp.hardware.layout import describe_layout
from gpuexp.hardware.nvml.inventory import Link, Slot
from harness.sysfs_trees import GPU, machine, two_socket_epyc, uneven

NODE_0, NODE_1 = "0-63,128-191", "64-127,192-255"


@pytest.fixture(scope="module")
def epyc(tmp_path_factory):
    return two_socket_epyc(tmp_path_factory.mktemp("epyc"))


def chosen(topology, gpu=GPU, turn=0, ranks=1, **placement):
    cpus, memory_node = choose_binding(placement, topology, gpu, turn, ranks)
    return cpus and format_ids(cpus), memory_node


@given(st.frozensets(st.integers(0, 300)))
def test_ids_survive_being_written_and_read(ids):
    assert parse_ids(format_ids(ids) + "\n") == ids


@given(st.text("0123456789,- x", max_size=12))
def test_any_text_gives_ids_that_it_names_or_an_error(text):
    try:
        ids = parse_ids(text)
    except ValueError:
        return
    numbers = [int(word) for word in text.replace(",", " ").replace("-", " ").split()]
    assert set(numbers) <= ids
    assert all(min(numbers) <= number <= max(numbers) for number in ids)


@pytest.mark.parametrize(
    ("placement", "expected"),
    [
        ({"numa": "local"}, (NODE_1, 1)),
        ({"numa": "remote"}, (NODE_0, 0)),
        ({"numa": 0}, (NODE_0, 0)),
        ({"cpu_numa": "local"}, (NODE_1, None)),
        ({"memory_numa": "remote"}, (None, 0)),
        ({"numa": "local", "memory_numa": 0}, (NODE_1, 0)),
        ({"l3": 0}, ("0-7,128-135", None)),
        ({"l3": 15, "numa": "local"}, ("120-127,248-255", 1)),
        ({"cpus": "last", "numa": "remote"}, ("191", 0)),
        ({"cpus": [0, "130-131"]}, ("0,130-131", None)),
        ({"cpus": 0, "memory_numa": "local"}, ("0", 1)),
    ],
)
def test_two_socket_epyc(epyc, placement, expected):
    assert chosen(epyc, **placement) == expected


def test_threads_of_a_core_count_once(epyc):
    assert epyc.core_count(epyc.l3_domains[3]) == 8
    assert epyc.core_count([0, 1, 128]) == 2


def test_without_a_gpu_local_is_where_the_cpus_are(epyc):
    assert chosen(epyc, None, cpus=70, memory_numa="local") == ("70", 1)
    assert chosen(epyc, None, l3=9, memory_numa="remote") == ("72-79,200-207", 0)
    assert chosen(epyc, None, numa="local") == (NODE_0, 0)


def test_ranks_divide_the_named_cpus(epyc):
    assert [chosen(epyc, turn=t, ranks=2, cpus="0-3")[0] for t in range(2)] == ["0-1", "2-3"]
    assert [chosen(epyc, turn=t, ranks=3, cpus="0-1")[0] for t in range(3)] == ["0", "0", "1"]
    assert chosen(epyc, turn=1, ranks=2, cpus="last", numa=0) == ("190", 0)


@pytest.mark.parametrize("placement", [{"numa": 0, "l3": 8}, {"numa": "local", "cpus": "63-64"}])
def test_keys_that_contradict_each_other_are_unsupported(epyc, placement):
    with pytest.raises(UnsupportedError, match="within node"):
        chosen(epyc, **placement)


@pytest.mark.parametrize(
    ("placement", "cause"),
    [
        ({"numa": 2}, "no NUMA node 2. It has 0-1"),
        ({"memory_numa": 7}, "placement.memory_numa"),
        ({"l3": 16}, "no L3 domain 16. It has 0-15"),
        ({"cpus": "250-257"}, "no CPU 256-257"),
    ],
)
def test_what_does_not_exist_is_a_config_error(epyc, placement, cause):
    with pytest.raises(ConfigError, match=cause):
        require_existing(placement, epyc)


def test_gpu_on_node_minus_one_is_never_guessed(tmp_path):
    unknown = two_socket_epyc(tmp_path / "a", gpu_node=-1)
    for which in ("local", "remote"):
        with pytest.raises(UnsupportedError, match=r"Sweep placement\.numa over 0,1"):
            chosen(unknown, numa=which)
    assert chosen(unknown, numa=1) == (NODE_1, 1)
    by_its_cpus = two_socket_epyc(tmp_path / "b", gpu_node=-1, gpu_cpus=NODE_1)
    assert chosen(by_its_cpus, numa="local") == (NODE_1, 1)


def test_with_one_node_any_gpu_is_local_and_nothing_is_remote(tmp_path):
    small = machine(tmp_path, {0: (range(16), 128)}, [[10]], [range(16)], gpu_node=-1)
    assert chosen(small, numa="local") == ("0-15", 0)
    with pytest.raises(UnsupportedError, match="none is remote"):
        chosen(small, numa="remote")


def test_nodes_without_cpus_or_memory(tmp_path):
    beside_memory = uneven(tmp_path / "a", gpu_node=8)
    assert chosen(beside_memory, numa="local") == ("6-7", 8)
    assert chosen(beside_memory, memory_numa=8) == (None, 8)
    with pytest.raises(UnsupportedError, match=r"no CPUs\. Use placement\.memory_numa=8"):
        chosen(beside_memory, numa=8)
    beside_cpus = uneven(tmp_path / "b", gpu_node=1)
    assert chosen(beside_cpus, numa="local") == ("2-3", 0)
    assert chosen(beside_cpus, numa="remote") == ("6-7", 5)  # and not the farther node 8
    with pytest.raises(UnsupportedError, match=r"no memory\. Use placement\.cpu_numa=1"):
        chosen(beside_cpus, numa=1)
    with pytest.raises(UnsupportedError, match="no L3 cache"):
        chosen(beside_cpus, l3=0)


def test_restricted_cpuset_narrows_a_node_and_refuses_the_rest(tmp_path):
    job = two_socket_epyc(tmp_path / "a", allowed="68-75", mems="1")
    assert chosen(job, numa="local") == ("68-75", 1)
    assert chosen(job, l3=8) == ("68-71", None)
    assert chosen(job, cpus="last") == ("75", None)
    require_existing({"cpus": 0, "numa": 0}, job)
    for placement, cause in (
        ({"numa": "remote"}, "only from node 1"),
        ({"cpu_numa": 0}, "No CPU is within node 0"),
        ({"cpus": "74-77"}, "CPU 76-77 is not within this process's cpuset"),
    ):
        with pytest.raises(UnsupportedError, match=cause):
            chosen(job, **placement)
    # The farthest node is not the job's, but another remote one is.
    assert chosen(uneven(tmp_path / "b", 0, allowed="0-5"), numa="remote") == ("4-5", 4)


def test_doctors_tree_puts_each_thing_under_its_node(epyc):
    slot = Slot("NVIDIA [b]H100", "GPU-0", GPU, Link(generation=5, lanes=8, max_lanes=16))
    console = Console(width=200)
    with console.capture() as drawn:
        console.print(topology_tree(describe_layout(epyc, [slot])))
    first, second = drawn.get().split("Node 1: ")
    assert f"Node 0: CPUs {NODE_0}, 256 GiB, distances 10 32" in first
    assert (first.count("L3 domain"), second.count("L3 domain")) == (8, 8)
    link = "PCIe 5.0 x8 of x16, 31.5 GB/s each way"
    assert f"NVIDIA [b]H100 at {GPU}: {link}, nearest CPUs {NODE_1}" in second
