"""Findings on delays: a paced run's spikes and missed deadlines, and slow host copies."""

import re

from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds, significant
from gpuexp.workloads.advice import lacking, own_remedy, try_one_of

# For each cause of spikes: the event, how common it is otherwise, and what to try.
_CAUSES = {
    "gc": (
        "Python's garbage collection",
        "{} of the other steps had one",
        "policy.disable_gc=true",
    ),
    "preempted": (
        "the thread being preempted",
        "{} of the other steps had an involuntary context switch",
        "placement.cpus= with a CPU that nothing else uses",
    ),
    "page_fault": (
        "page faults",
        "{} of the other steps had more than usual",
        "allocating before the loop, or a longer policy.warmup",
    ),
    "blocked": (
        "the thread sleeping, or waiting for a lock or for I/O",
        "{} of the other steps did so more than usual",
        "keeping other threads and I/O away from the step",
    ),
    "gpu_process": (
        "a wait for the GPU, which another process was using",
        "just after the run, it had the GPU for {} of the time",
        "an unshared GPU, with placement.device=",
    ),
    "cpu_change": ("a move to another CPU", "{} of the other steps moved", "placement.cpus=last"),
    "disturbance": (
        "a burst of the disturbance {disturbance}",
        "{} expected by chance",
        "disturbance=none",
    ),
}
_SIDES = {
    "before": "before the step could start",
    "host": "in the step's CPU code",
    "device": "while waiting for the device",
}
_OVERRIDE = re.compile(r"[\w.]+=\w+")
_OVERLOADED_SHARE = 0.95
_NOTABLE_GAP = 0.2
_REMOTE_SHARE = 0.1


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 or not share else f"{significant(100 * share, 2)}%"


def latency_spikes(record: Record) -> str | None:
    spikes = record.method.get("spikes")
    if not spikes or not (count := spikes["count"]):
        return None
    where = [f"{n:,} {_SIDES[side]}" for side, n in spikes["where"].items() if n]
    counted = " including any late start" if spikes["where"]["before"] else ""
    sentences = [
        f"{count:,} of {record.metrics['samples']:,.0f} steps took over "
        f"{format_seconds(spikes['threshold_s'])}{counted}, against a median of "
        f"{format_seconds(record.metrics['time_s'])}: {', '.join(where)}.",
    ]
    if count > 1 and (period_s := spikes["period_s"]):
        steps = f"about {spikes['period_steps']:,.0f} steps"
        sentences.append(f"They recur every {format_seconds(period_s)}, or {steps}.")
    elif count > 1:
        sentences.append("They are not periodic.")
    disturbance = record.config["disturbance"]["name"]
    for cause in spikes["causes"]:
        event, base, _ = _CAUSES[cause["name"]]
        share, cost = cause["spikes"] / count, cause["time_share"]
        weight = ""
        if abs(cost - share) > _NOTABLE_GAP:
            weight = f", with {_percent(cost)} of the time lost,"
        sentences.append(
            f"{_percent(share)}{weight} coincided with {event.format(disturbance=disturbance)}"
            f" ({base.format(_percent(cause['base_rate']))})."
        )
    remedies = [_CAUSES[cause["name"]][2] for cause in spikes["causes"]]
    remedies = [one for one in remedies if not _OVERRIDE.fullmatch(one) or lacking(record, one)]
    if spikes["unexplained"] and (of_policy := own_remedy(record, "latency_spikes")):
        remedies.append(of_policy)
    in_general = "disturbance= to test a suspected cause, and read samples.csv"
    remedy = ", or ".join(remedies) or in_general
    unexplained = f"{_percent(spikes['unexplained'] / count)} are unexplained."
    return " ".join([*sentences, unexplained, f"Try {remedy}."])


def missed_deadlines(record: Record) -> str | None:
    metrics = record.metrics
    if not (missed := metrics.get("missed_deadlines")):
        return None
    period_s = record.config["policy"]["period_us"] / 1e6
    cause = "A stall also delays the steps that queue behind it."
    if missed >= _OVERLOADED_SHARE * metrics["samples"] or metrics["time_mean_s"] > period_s:
        cause = "The loop cannot keep up, so the delay grows with the length of the run."
    return (
        f"{missed:,.0f} of {metrics['samples']:,.0f} steps ended after the next one was due, "
        f"{format_seconds(period_s)} later. The p99 latency is "
        f"{format_seconds(metrics['scheduled_p99_s'])} from the scheduled start, and "
        f"{format_seconds(metrics['time_p99_s'])} from the actual one. {cause} Try a longer "
        "policy.period_us."
    )


def far_from_gpu(record: Record) -> str | None:
    placement = record.method.get("placement", {})
    nearest, shares = placement.get("node_nearest_gpu"), placement.get("buffer_nodes", {})
    far_share = sum(share for node, share in shares.items() if int(node) != nearest)
    if nearest is None or far_share < _REMOTE_SHARE:
        return None
    return (
        f"{far_share:.0%} of the host buffers are not on the GPU's NUMA node ({nearest}), so "
        "copies also cross the link between NUMA nodes."
        + try_one_of(
            lacking(record, "placement.numa=local")
            or lacking(record, "placement.memory_numa=local")
        )
    )


def pageable_copy(record: Record) -> str | None:
    route = record.method.get("route", {})
    if route.get("kind") != "host_link" or route["pinned"]:
        return None
    has_key = "pinned" in record.config["workload"]
    remedy = lacking(record, "workload.pinned=true") if has_key else "torch's pin_memory()"
    return (
        "The host buffer is pageable (not pinned), so the CPU first copies every byte to a staging "
        "buffer, and copies cannot overlap with other work." + try_one_of(remedy)
    )
