"""Did a copy take the way that its reader will assume?"""

from gpuexp.results.record import Record
from gpuexp.workloads.advice import lacking, try_one_of

_FAR_SHARE = 0.1


def host_to_host(record: Record) -> str | None:
    if record.method.get("route", {}).get("kind") != "host_to_host":
        return None
    return (
        "The point ran on a CPU, so its copies went from host to host, and nothing was pinned. "
        "That says nothing of a GPU or its link. 'gpuexp doctor' says whether there is one."
    )


def pageable_copy(record: Record) -> str | None:
    route = record.method.get("route", {})
    if route.get("kind") != "host_link" or route["pinned"]:
        return None
    has_key = "pinned" in record.config["workload"]
    remedy = lacking(record, "workload.pinned=true") if has_key else "torch's pin_memory()"
    return (
        "The host's buffer is pageable, so a CPU moves every byte through a pinned buffer of the "
        "driver's, and copies cannot overlap." + try_one_of(remedy)
    )


def far_from_gpu(record: Record) -> str | None:
    placement = record.method.get("placement", {})
    nearest, shares = placement.get("node_nearest_gpu"), placement.get("buffer_nodes", {})
    far_share = sum(share for node, share in shares.items() if int(node) != nearest)
    if nearest is None or far_share < _FAR_SHARE:
        return None
    return (
        f"{far_share:.0%} of the host's buffers lie away from node {nearest}, which is nearest "
        "to the GPU, so copies also cross the link between nodes."
        + try_one_of(
            lacking(record, "placement.numa=local")
            or lacking(record, "placement.memory_numa=local")
        )
    )
