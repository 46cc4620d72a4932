"""Runs every rule. A rule's name is its finding's code, and it returns the message or None."""

from gpuexp.findings import (
    bounds,
    card,
    collective,
    kernel,
    latency,
    model,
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
from gpuexp.workloads.specs.lookup import BUILT_IN, workload_spec
from gpuexp.workloads.specs.spec import Rule

# Each of these applies only to the workloads whose specs name it.
_OF_WORKLOADS = list(dict.fromkeys(rule for spec in BUILT_IN for rule in spec.rules))
RULES: tuple[Rule, ...] = (
    user_code.code_changed,
    workload.non_finite,
    rates.above_peak,
    model.recompiled,
    kernel.reference_kernels_only,
    kernel.weak_baseline,
    kernel.weak_check,
    kernel.dropout_off,
    kernel.settings_reset,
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
    model.graph_breaks,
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
    *_OF_WORKLOADS,
    workload.constant_inputs,
    workload.shape_ignored,
)


# Two points may have one of these for different reasons, so no message can stand for the others.
WITH_SEVERAL_CAUSES = {
    rule.__name__
    for rule in (
        rates.above_peak,
        precision.precision_not_applied,
        placement.placement_not_applied,
        kernel.weak_baseline,
        kernel.weak_check,
        latency.latency_spikes,
        card.clock_held_down,
        workload.shape_ignored,
        *_OF_WORKLOADS,
    )
}


def explain(record: Record) -> list[Finding]:
    own = workload_spec(record.config["workload"]).rules
    applying = (rule for rule in RULES if rule in own or rule not in _OF_WORKLOADS)
    messages = {rule.__name__: rule(record) for rule in applying}
    if messages.get("slow_layout"):  # which is then why the GPU is far from its peaks
        messages["latency_bound"] = None
    losses = losses_in(record)
    by_size = iter(losses)  # they take the losses' places, the largest first
    codes = [next(by_size) if code in losses else code for code in messages if messages[code]]
    return [{"code": code, "message": str(messages[code])} for code in codes]
