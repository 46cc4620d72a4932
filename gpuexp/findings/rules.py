"""Runs every rule. A rule's name is its finding's code, and it returns the message or None."""

from collections.abc import Callable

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
    workload,
)
from gpuexp.results.record import Record

RULES: tuple[Callable[[Record], str | None], ...] = (
    rates.above_peak,
    precision.precision_not_applied,
    precision.tf32_available,
    timing.no_gpu_work,
    transfers.host_to_host,
    collective.no_interconnect,
    collective.ranks_skewed,
    collective.ranks_not_lined_up,
    placement.placement_not_applied,
    placement.sms_not_applied,
    placement.sms_rounded,
    card.gpu_shared,
    latency.latency_spikes,
    latency.missed_deadlines,
    transfers.far_from_gpu,
    transfers.pageable_copy,
    card.thermal_throttled,
    card.power_capped,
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
    workload.slow_layout,
    workload.constant_inputs,
    workload.shape_ignored,
)


def explain(record: Record) -> list[dict[str, str]]:
    messages = {rule.__name__: rule(record) for rule in RULES}
    return [{"code": code, "message": message} for code, message in messages.items() if message]
