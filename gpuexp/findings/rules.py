"""Runs every rule. A rule's name is its finding's code, and it returns the message or None."""

from collections.abc import Sequence

from gpuexp.findings import (
    bounds,
    card,
    collective,
    latency,
    placement,
    power,
    precision,
    rates,
    timing,
    transfers,
    user_code,
    workload,
)
from gpuexp.findings.losses import LOSSES, losses_in
from gpuexp.results.record import Record
from gpuexp.results.stored import Finding
from gpuexp.workloads.lookup import workload_of
from gpuexp.workloads.spec import Rule

# A workload's own findings follow these, and come before the others.
_GRAVEST = (user_code.code_changed, workload.non_finite, rates.above_peak)
RULES: tuple[Rule, ...] = (
    *_GRAVEST,
    precision.precision_not_applied,
    precision.tf32_available,
    timing.no_gpu_work,
    timing.other_accelerator,
    timing.host_time_hidden,
    transfers.host_to_host,
    collective.no_interconnect,
    collective.ranks_skewed,
    collective.ranks_not_lined_up,
    placement.placement_not_applied,
    placement.sms_not_applied,
    placement.sms_rounded,
    card.gpu_shared,
    *LOSSES,
    latency.latency_spikes,
    latency.missed_deadlines,
    transfers.far_from_gpu,
    transfers.pageable_copy,
    card.thermal_throttled,
    card.power_capped,
    card.clock_held_down,
    card.busy_but_empty,
    bounds.launch_bound,
    bounds.compute_bound,
    bounds.memory_bound,
    bounds.latency_bound,
    power.power_sensors_disagree,
    power.energy_from_samples,
    power.power_protocol_biased,
    timing.noisy,
    timing.shared_process,
    timing.streams_unchecked,
    rates.fits_in_l2,
    workload.constant_inputs,
    workload.shape_ignored,
)


# For these, one point's message can stand for all. Any other may have several causes.
WITH_ONE_CAUSE = {rule.__name__ for rule in RULES} - {
    *("above_peak", "precision_not_applied", "placement_not_applied"),
    *("latency_spikes", "clock_held_down", "shape_ignored"),
}


def explain(record: Record, of_step: Sequence[Rule] = ()) -> list[Finding]:
    own = (*workload_of(record.config["workload"]).findings, *of_step)
    found = [(rule, rule(record)) for rule in dict.fromkeys((*_GRAVEST, *own, *RULES))]
    findings: dict[str, Finding] = {}
    for rule, message in ((rule, message) for rule, message in found if message):
        findings[rule.__name__] = {"code": rule.__name__, "message": str(message)}
        if reason := getattr(rule, "invalid", None):
            findings[rule.__name__]["invalid"] = str(reason)
    if "slow_layout" in findings:  # which is then why the GPU is far from its peaks
        findings.pop("latency_bound", None)
    losses = losses_in(record)
    by_size = iter(losses)  # they take the losses' places, the largest first
    return [findings[next(by_size) if code in losses else code] for code in findings]
