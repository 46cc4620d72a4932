"""The files in which a kernel describes machines that are not at hand."""

from gpuexp.hardware.host.topology import Topology, format_ids

GPU = "0000:c1:00.0"


def machine(root, nodes, distances, l3_domains, gpu_node, gpu_cpus=None, allowed=None, mems=None):
    """`nodes` holds each node's CPUs and GiB, by its id. CPUs 128 apart share a core."""

    def write(name, text):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")

    system, cpus = "sys/devices/system", {cpu for own, _ in nodes.values() for cpu in own}
    write(f"{system}/cpu/online", format_ids(cpus))
    for (node, (own, gib)), row in zip(nodes.items(), distances, strict=True):
        write(f"{system}/node/node{node}/cpulist", format_ids(own))
        write(f"{system}/node/node{node}/meminfo", f"Node {node} MemTotal:   {gib * 2**20} kB")
        write(f"{system}/node/node{node}/distance", " ".join(map(str, row)))
    for cpu in cpus:
        core, folder = format_ids({cpu % 128, cpu % 128 + 128} & cpus), f"{system}/cpu/cpu{cpu}"
        write(f"{folder}/topology/thread_siblings_list", core)
        write(f"{folder}/cache/index2/level", 2)
        write(f"{folder}/cache/index2/shared_cpu_list", core)
        for domain in (domain for domain in l3_domains if cpu in domain):
            write(f"{folder}/cache/index3/level", 3)
            write(f"{folder}/cache/index3/shared_cpu_list", format_ids(domain))
    write(f"sys/bus/pci/devices/{GPU}/numa_node", gpu_node)
    write(f"sys/bus/pci/devices/{GPU}/local_cpulist", gpu_cpus or format_ids(cpus))
    write(
        "proc/self/status",
        f"Cpus_allowed_list:\t{allowed or format_ids(cpus)}\n"
        f"Mems_allowed_list:\t{mems or format_ids(node for node in nodes if nodes[node][1])}",
    )
    return Topology(root)


def _with_siblings(first, count):
    return [*range(first, first + count), *range(first + 128, first + 128 + count)]


def two_socket_epyc(root, gpu_node=1, **options):
    """The forum post's: two sockets of eight chiplets, each of eight cores with two threads."""
    nodes = {0: (_with_siblings(0, 64), 256), 1: (_with_siblings(64, 64), 256)}
    chiplets = [_with_siblings(first, 8) for first in range(0, 128, 8)]
    return machine(root, nodes, [[10, 32], [32, 10]], chiplets, gpu_node, **options)


def uneven(root, gpu_node, **options):
    """Node 1 has no memory, and node 8 no CPUs. Ids have gaps, as on POWER."""
    nodes = {0: ([0, 1], 8), 1: ([2, 3], 0), 4: ([4, 5], 8), 5: ([6, 7], 8), 8: ([], 64)}
    distances = [
        [10, 12, 20, 30, 80],
        [12, 10, 20, 30, 80],
        [20, 20, 10, 20, 80],
        [30, 30, 20, 10, 40],
        [80, 80, 80, 40, 10],
    ]
    return machine(root, nodes, distances, [], gpu_node, **options)
