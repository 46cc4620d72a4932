"""Did the point run where it was asked to?"""

from gpuexp.hardware.host.topology import parse_ids
from gpuexp.results.record import Record

# Hopper may lend a green context two more SMs, and sm_active is a little noisy.
_SPARE_SMS = 3
_STRAY_SHARE = 0.01


def placement_not_applied(record: Record) -> str | None:
    achieved, problems = record.method.get("placement", {}), []
    asked = achieved.get("asked", {})
    cpus, node = asked.get("cpus"), asked.get("memory_node")
    if cpus and not parse_ids(achieved["cpus"]) <= parse_ids(cpus):
        problems.append(
            f"The point was bound to CPU {cpus}, but its threads ended up free to run on "
            f"{achieved['cpus']}. Unset OMP_PROC_BIND and the like, or stop the step from setting "
            "its own affinity."
        )
    elsewhere = {
        n: share for n, share in achieved.get("buffer_nodes", {}).items() if int(n) != node
    }
    if node is not None and sum(elsewhere.values()) > _STRAY_SHARE:
        problems.append(
            f"Memory was bound to node {node}, but {sum(elsewhere.values()):.0%} of the step's "
            f"buffers lie on node {', '.join(elsewhere)}. Allocate them in the workload's build."
        )
    return " ".join(problems) or None


def sms_not_applied(record: Record) -> str | None:
    granted, active = record.metrics.get("sm_count"), record.metrics.get("active_sms", 0)
    if not granted or active <= granted + _SPARE_SMS:
        return None
    return (
        f"{granted:.0f} SMs were granted, but on average {active:.1f} had work. Another process "
        "ran, or the step has a thread or a context of its own, which placement.sms misses."
    )


def sms_rounded(record: Record) -> str | None:
    asked, granted = record.config["placement"].get("sms"), record.metrics.get("sm_count")
    if not asked or not granted or asked == granted:
        return None
    return (
        f"{asked} SMs were asked for, and the driver granted {granted:.0f}, since it hands them "
        f"out in groups. Use placement.sms={granted:.0f} to say so."
    )
