"""Findings on where a point ran: its devices, ranks, CPUs, memory and SMs."""

from statistics import median

from gpuexp.hardware.host.topology import parse_ids
from gpuexp.results.record import Record
from gpuexp.support.units import counted, format_seconds
from gpuexp.workloads.advice import lacking, larger_size, try_one_of
from gpuexp.workloads.lookup import ranks_of

_SKEW_SHARE, _STRAGGLER_SHARE = 0.2, 0.05
# If this share of the calls start on time, the late ones hardly move the median.
_LINED_UP_SHARE = 0.75
# Hopper may lend a green context two more SMs, and sm_active is a little noisy.
_SPARE_SMS = 3
_STRAY_SHARE = 0.01


def host_to_host(record: Record) -> str | None:
    if record.method.get("route", {}).get("kind") != "host_to_host":
        return None
    return (
        "The point ran on a CPU, so it copied from host to host memory, without pinning. That "
        "says nothing about a GPU or PCIe. Run 'gpuexp doctor' to see whether there is a GPU."
    )


def no_interconnect(record: Record) -> str | None:
    if not (collective := record.method.get("collective")):
        return None
    ranks, gpus = len(collective["ranks"]), collective["gpus"]
    if gpus == 0:
        return (
            f"The {ranks} ranks ran on CPUs, over Gloo's sockets, so this measures no GPU "
            "interconnect. Run 'gpuexp doctor' to see whether there is a GPU."
        )
    if gpus == ranks:
        return None
    how = ", with workload.share_gpu=false" if lacking(record, "workload.share_gpu=false") else ""
    return (
        f"The {ranks} ranks shared {counted(gpus, 'GPU')} and communicated over sockets. That "
        f"checks the results, but measures no interconnect. Give each rank its own GPU{how}."
    )


def ranks_skewed(record: Record) -> str | None:
    metrics = record.metrics
    if metrics.get("rank_skew_s", 0) <= _SKEW_SHARE * metrics["time_s"]:
        return None
    ranks = sorted(record.method["collective"]["ranks"], key=lambda rank: rank["time_s"])
    first, last = (
        f"{format_seconds(r['time_s'])} on rank {r['rank']}" for r in (ranks[0], ranks[-1])
    )
    return (
        f"A call took from {first} to {last}, and time_s is the mean over ranks. A rank's time "
        "includes its wait for the others, and one that only sends may finish early. "
        "rank_time_max_s is the slowest rank's time." + try_one_of(larger_size(record))
    )


def straggler(record: Record) -> str | None:
    ranks = record.method.get("collective", {}).get("ranks", [])
    ranks = [rank for rank in ranks if "compute_time_s" in rank]
    if len(ranks) < 2:
        return None
    *others, slowest = sorted(ranks, key=lambda rank: rank["compute_time_s"])
    own_s, usual_s = slowest["compute_time_s"], median(rank["compute_time_s"] for rank in others)
    if own_s - usual_s < _STRAGGLER_SHARE * record.metrics["time_s"]:
        return None
    return (
        f"With nothing sent, rank {slowest['rank']} on {slowest['host']} takes "
        f"{format_seconds(own_s)} for a step, and the others {format_seconds(usual_s)}. They wait "
        "for it. If its work is the same as theirs, run 'gpuexp check' on its card."
    )


def ranks_not_lined_up(record: Record) -> str | None:
    collective, ranks = record.method.get("collective", {}), ranks_of(record.config)
    if not (collective.get("gpus") and ranks and ranks.mode == "single"):
        return None
    shares = [rank["lined_up_share"] for rank in collective["ranks"]]
    known = [share for share in shares if share is not None]
    if len(known) < len(shares):
        cause = "The hosts share no clock, so each rank started a call as it left a barrier"
    elif min(known) < _LINED_UP_SHARE:
        cause = f"A rank was late for the common start of {1 - min(known):.0%} of the calls"
    else:
        return None
    return (
        f"{cause}, and the time includes the wait for the last rank, which can be longer than a "
        "small collective. To run the calls back to back, try "
        + lacking(record, "workload.mode=back_to_back", "policy=sustained", "policy.cache=hot")
        + "."
    )


def placement_not_applied(record: Record) -> str | None:
    achieved, problems = record.method.get("placement", {}), []
    asked = achieved.get("asked", {})
    cpus, node = asked.get("cpus"), asked.get("memory_node")
    if cpus and not parse_ids(achieved["cpus"]) <= parse_ids(cpus):
        problems.append(
            f"The point was bound to CPU {cpus}, but its threads ended up free to run on "
            f"{achieved['cpus']}. Unset OMP_PROC_BIND and similar variables, or stop the step from "
            "setting its own CPU affinity."
        )
    elsewhere = {
        n: share for n, share in achieved.get("buffer_nodes", {}).items() if int(n) != node
    }
    if node is not None and sum(elsewhere.values()) > _STRAY_SHARE:
        problems.append(
            f"Memory was bound to NUMA node {node}, but {sum(elsewhere.values()):.0%} of the "
            f"step's buffers are on node {', '.join(elsewhere)}. Allocate them in the factory or "
            "in build()."
        )
    return " ".join(problems) or None


def sms_not_applied(record: Record) -> str | None:
    granted, active = record.metrics.get("sm_count"), record.metrics.get("active_sms", 0)
    if not granted or active <= granted + _SPARE_SMS:
        return None
    return (
        f"The point was limited to {granted:.0f} SMs, but on average {active:.1f} were active. "
        "Another process ran, or the step uses its own thread or CUDA context, which placement.sms "
        "does not limit."
    )


def sms_rounded(record: Record) -> str | None:
    asked, granted = record.config["placement"].get("sms"), record.metrics.get("sm_count")
    if not asked or not granted or asked == granted:
        return None
    return (
        f"The point asked for {asked} SMs and got {granted:.0f}, since CUDA allocates SMs in "
        f"groups. Set placement.sms={granted:.0f} to label it correctly."
    )


def gpu_shared(record: Record) -> str | None:
    uuids = [rank["uuid"] for rank in record.method.get("collective", {}).get("ranks", [])]
    fellow_ranks = max(map(uuids.count, uuids), default=1) - 1
    count = int(record.metrics.get("other_processes", 0)) - fellow_ranks
    if count <= 0:
        return None
    return (
        f"{count} other {'process has' if count == 1 else 'processes have'} this GPU open. "
        "Their work, if any, slowed the step and is included in its power and utilization. Find "
        "them with nvidia-smi and stop them, or choose another GPU with placement.device=."
    )
