"""The metrics of a paced run: its tail, its deadlines and its spikes."""

from dataclasses import asdict

import numpy

from gpuexp.results.latency.spikes import CAUSES, Bursts, RunConditions, find_spikes
from gpuexp.results.record import Record
from gpuexp.results.statistics import rank_of
from gpuexp.results.step_log import Floats, StepLog

_SCHEDULED = {"scheduled_p99_s": 99, "scheduled_p999_s": 99.9, "scheduled_max_s": 100}
_SPIKE_SHARES = [f"spikes_{cause}_share" for cause in (*CAUSES, "unexplained")]


def add_latency(record: Record, log: StepLog, bursts: Bursts | None) -> None:
    record.metrics["time_p999_s"] = _percentile(log.time_s, 99.9)
    _add_deadlines(record, log, record.config["policy"].get("period_us"))
    conditions = RunConditions(
        bursts,
        record.metrics.get("gpu_taken_share", 0.0),
        record.method.get("route", {}).get("blocking", False),
        record.environment["device"]["type"] == "cuda",
    )
    spikes = find_spikes(log, record.config["policy"]["spike_factor"], conditions)
    record.method["spikes"] = asdict(spikes)
    record.metrics["spikes"] = spikes.count
    if spikes.period_s:
        record.metrics["spike_period_s"] = spikes.period_s
    else:
        record.unavailable["spike_period_s"] = "The spikes have no fixed period."
    if not spikes.count:
        record.unavailable.update(dict.fromkeys(_SPIKE_SHARES, "There were no spikes."))
        return
    named = {cause.name: cause.spikes for cause in spikes.causes}
    counts = [*(named.get(cause, 0) for cause in CAUSES), spikes.unexplained]
    record.metrics.update(zip(_SPIKE_SHARES, (n / spikes.count for n in counts), strict=True))


def _add_deadlines(record: Record, log: StepLog, period_us: float | None) -> None:
    if not period_us:
        names = ("scheduled_p50_s", *_SCHEDULED, "missed_deadlines")
        reason = "The steps ran back to back. Give them a schedule with policy.period_us=."
        record.unavailable.update(dict.fromkeys(names, reason))
        return
    since_due_s = log.late_s + log.wall_s
    record.metrics.update(
        {name: _percentile(since_due_s, percent) for name, percent in _SCHEDULED.items()},
        scheduled_p50_s=float(numpy.median(since_due_s)),
        missed_deadlines=int((since_due_s > period_us / 1e6).sum()),
    )


def _percentile(values: Floats, percent: float) -> float:
    rank = rank_of(len(values), percent)
    return float(numpy.partition(values, rank)[rank])
