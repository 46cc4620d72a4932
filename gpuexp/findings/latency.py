"""Why were some of a paced run's steps slow, or late?"""

import re
from typing import Any

from gpuexp.results.record import Record
from gpuexp.support.units import format_seconds, significant
from gpuexp.workloads.advice import lacking, own_remedy

# What came with the spikes, what its base rate is a share of, and what to try.
_CAUSES = {
    "gc": (
        "Python's garbage collection",
        "{} of the other steps had one",
        "policy.disable_gc=true",
    ),
    "preempted": (
        "the thread waiting for its turn on the CPU",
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
        "a wait for the GPU, on which another process was seen to run",
        "just after the run, it had the GPU for {} of the time",
        "a GPU of the point's own, with placement.device=",
    ),
    "cpu_change": ("a move to another CPU", "{} of the other steps moved", "placement.cpus=last"),
    "disturbance": (
        "a burst of the disturbance {disturbance}",
        "{} would by chance",
        "disturbance=none",
    ),
}
_SIDES = {
    "before": "before the step could start",
    "host": "in the step's call on the host",
    "device": "in the wait for the device",
}
_OVERRIDE = re.compile(r"[\w.]+=\w+")
_OVERLOADED_SHARE = 0.95
_NOTABLE_GAP = 0.2


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.1 or not share else f"{significant(100 * share, 2)}%"


def latency_spikes(record: Record) -> str | None:
    spikes = record.method.get("spikes")
    if not spikes or not (count := spikes["count"]):
        return None
    where = [f"{n:,} {_SIDES[side]}" for side, n in spikes["where"].items() if n]
    counted = " with the stall before them" if spikes["where"]["before"] else ""
    sentences = [
        f"{count:,} of {record.metrics['samples']:,.0f} steps took over "
        f"{format_seconds(spikes['threshold_s'])}{counted}, against a median of "
        f"{format_seconds(record.metrics['time_s'])}: {', '.join(where)}.",
    ]
    if count > 1:
        sentences.append(_rhythm(spikes))
    disturbance = record.config["disturbance"]["name"]
    for cause in spikes["causes"]:
        event, base, _ = _CAUSES[cause["name"]]
        share, cost = cause["spikes"] / count, cause["time_share"]
        weight = ""
        if abs(cost - share) > _NOTABLE_GAP:
            weight = f", with {_percent(cost)} of the time lost,"
        sentences.append(
            f"{_percent(share)}{weight} came with {event.format(disturbance=disturbance)}"
            f" ({base.format(_percent(cause['base_rate']))})."
        )
    remedies = [_CAUSES[cause["name"]][2] for cause in spikes["causes"]]
    remedies = [one for one in remedies if not _OVERRIDE.fullmatch(one) or lacking(record, one)]
    if spikes["unexplained"] and (of_policy := own_remedy(record, "latency_spikes")):
        remedies.append(of_policy)
    remedy = ", or ".join(remedies) or "a suspect with disturbance=, and read samples.csv"
    unexplained = f"{_percent(spikes['unexplained'] / count)} are unexplained."
    return " ".join([*sentences, unexplained, f"Try {remedy}."])


def _rhythm(spikes: dict[str, Any]) -> str:
    if not spikes["period_s"]:
        return "They show no period."
    period = format_seconds(spikes["period_s"])
    return f"They recur every {period}, or about {spikes['period_steps']:,.0f} steps."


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
        f"{format_seconds(period_s)} later. From the scheduled start, 99% took up to "
        f"{format_seconds(metrics['scheduled_p99_s'])}; from the actual one, "
        f"{format_seconds(metrics['time_p99_s'])}. {cause} Try a longer policy.period_us."
    )
