"""Puts the parts of a finished measurement into its record."""

import math
from array import array
from collections.abc import Sequence
from dataclasses import asdict
from itertools import chain
from typing import cast

import numpy

from gpuexp.errors import UnsupportedError
from gpuexp.hardware.nvml.inventory import host_link
from gpuexp.measuring.environment import relevant_variables
from gpuexp.measuring.stages import Examination, Measured
from gpuexp.measuring.timing import Timing
from gpuexp.monitors.base import Report
from gpuexp.policies.base import TIMED_PHASES, Phase
from gpuexp.results.latency.spikes import Bursts
from gpuexp.results.latency.tail import add_latency
from gpuexp.results.metrics.derived import add_time_metrics
from gpuexp.results.metrics.metric import name_of
from gpuexp.results.metrics.own import declare
from gpuexp.results.record import RawData, Reading, Record, Sample
from gpuexp.results.sizes import own_size_names
from gpuexp.results.stored import AchievedPlacement, Config, Method, Settings, StoredPhase, as_parts
from gpuexp.results.tables import add_table
from gpuexp.workloads.base import Route, Step
from gpuexp.workloads.lookup import workload_spec


def add_measured(record: Record, measured: Measured) -> None:
    """The record gets a new config, with the values that the workload and the policy chose."""
    step, measurement = measured.step, measured.timing.watched.measurement
    record.config = with_resolved(record.config, step.resolved | measurement.resolved)
    record.environment["variables"] = relevant_variables()  # the user's code may have set some
    _add_method(record, measured, measured.timing)
    declare(record, measured.declared)
    if step.route:
        _add_route(record, step.route)
    _add_timing(record, measured.timing)
    _add_work(record, step, measured.examination)
    _add_report(record, measured.timing.watched.report)
    _drop_what_misses_the_work(record)
    if measured.sm_count is not None:
        record.metrics["sm_count"] = measured.sm_count
    if measured.gpu_taken_share is not None:
        record.metrics["gpu_taken_share"] = measured.gpu_taken_share
    if measured.bursts:
        _add_disturbance(record, measured.bursts, measurement.phases)
    if measurement.steps:
        add_latency(record, measurement.steps, measured.bursts)
        record.display["lead"] = "time_s"
    if measured.operators:
        measured.operators.add_to(record)


def with_resolved(config: Config, resolved: Settings) -> Config:
    """A copy, in which these dotted keys have their final values."""
    copy = config.copy()
    parts = as_parts(copy)
    for key, value in resolved.items():
        group, name = key.split(".", 1)
        parts[group] = parts[group] | {name: value}
    return copy


def _add_method(record: Record, measured: Measured, timing: Timing) -> None:
    step, examination = measured.step, measured.examination
    measurement, arithmetic = timing.watched.measurement, examination.arithmetic
    record.method.update(timing.notes)
    record.method.update(
        {
            "stop_reason": measurement.stop_reason,
            "precision": examination.precision_flags,
            "dtype_ran": arithmetic.dtype,
            "flops_source": _source(step.flops, arithmetic.flops),
            "bytes_source": _source(step.bytes, arithmetic.bytes),
            "has_products": arithmetic.has_products,
            "shape_keys": _sizes_used(record.config, step),
            "phases": [cast(StoredPhase, asdict(phase)) for phase in measurement.phases],
            "placement": record.method.get("placement", AchievedPlacement())
            | examination.placement,
        }
    )
    if examination.waited_for:
        record.method["waited_for"] = examination.waited_for
    if arithmetic.non_finite:
        record.method["non_finite"] = arithmetic.non_finite
    if arithmetic.is_outside_torch:
        record.method["is_outside_torch"] = True
    if arithmetic.are_products_constant:
        record.method["are_products_constant"] = True
    if arithmetic.unfused_bytes and not step.bytes:
        record.method["unfused_bytes"] = arithmetic.unfused_bytes


def _source(declared: float | None, counted: float | None) -> str | None:
    if declared:
        return "declared"
    return "counted" if counted else None


def _sizes_used(config: Config, step: Step) -> list[str]:
    """Those that the step resolved, and those that its workload's spec says that it takes."""
    resolved = [key.removeprefix("shape.") for key in step.resolved if key.startswith("shape.")]
    shape, declared = config["shape"], workload_spec(config["workload"]).sizes
    taken = own_size_names(shape) if declared is None else declared
    names = dict.fromkeys([*resolved, *(name for name in taken if shape.get(name) is not None)])
    return [name for name in names if name not in step.unused_sizes]


def _add_work(record: Record, step: Step, examination: Examination) -> None:
    arithmetic = examination.arithmetic
    work = {"flops": step.flops or arithmetic.flops, "bytes": step.bytes or arithmetic.bytes}
    for name, amount in work.items():
        if amount:  # JSON takes no NumPy or torch scalar
            record.metrics[name] = amount if type(amount) is int else float(amount)
    record.unavailable.update(
        {name: why for name, why in arithmetic.unavailable.items() if name not in record.metrics}
    )
    if examination.rel_error is not None:
        record.metrics["rel_error"] = examination.rel_error
    elif step.check:
        record.unavailable["rel_error"] = "The step's check passed, and gave no number."
    else:
        record.unavailable["rel_error"] = "The workload has no reference to check against."
    if examination.tolerance is not None and math.isfinite(examination.tolerance):
        record.method["tolerance"] = float(examination.tolerance)
        record.method["is_tolerance_default"] = step.tolerance is None


def _add_report(record: Record, report: Report) -> None:
    record.metrics.update(report.metrics)
    record.unavailable.update(report.unavailable)
    record.method.update(cast(Method, report.method))
    for name, table in report.tables.items():
        add_table(record, name, table)


def _drop_what_misses_the_work(record: Record) -> None:
    """torch's allocator and CUPTI see only torch's memory, and only this process."""
    if record.metrics.get("child_processes"):
        names = ["peak_memory_bytes", "device_time_s"]
        reason = "A child process of the step uses the GPU, and its part is not seen."
        record.method.pop("gpu_step", None)
        if not record.method["has_products"]:
            record.method.update({"dtype_ran": None, "is_outside_torch": True})
            record.unavailable["mfu"] = reason
    elif record.method.get("is_outside_torch"):
        names = ["peak_memory_bytes"]
        reason = "The step's arrays are not torch's, and only torch's memory is counted."
    else:
        return
    for name in names:
        if record.metrics.pop(name, None) is not None:
            record.unavailable[name] = reason


def _add_timing(record: Record, timing: Timing) -> None:
    measurement = timing.watched.measurement
    samples = array("d", chain(*measurement.blocks))
    add_time_metrics(record, measurement.time_s, samples, measurement.interval)
    record.metrics.update(
        {name_of(metric): value for metric, value in measurement.metrics.items()},
        calls_per_sample=measurement.calls_per_sample,
        timed_s=sum(samples) * measurement.calls_per_sample,
        call_time_s=timing.pace.call_time_s,
        host_time_s=timing.pace.host_time_s,
    )
    if timing.inspection is None:
        record.unavailable["device_time_s"] = str(timing.why_not_inspected)
    else:
        record.method["gpu_step"] = asdict(timing.inspection)
        record.metrics["device_time_s"] = record.method["gpu_step"].pop("device_time_s")


def _add_route(record: Record, route: Route) -> None:
    record.method["route"] = asdict(route)
    if route.kind != "host_link":
        return
    try:
        link = host_link(record.environment["device"]["uuid"])
    except UnsupportedError as error:
        record.unavailable["link_peak_gb_s"] = str(error)
        return
    record.method["route"]["link"] = asdict(link)
    if link.peak_gb_s:
        directions = 2 if route.both_ways_at_once else 1
        record.metrics["link_peak_gb_s"] = link.peak_gb_s * directions


def raw_data(measured: Measured) -> RawData:
    """The samples and the sensors' readings, for the CSV files beside the record."""
    watched, bursts = measured.timing.watched, measured.bursts
    measurement = watched.measurement
    samples = [
        Sample(index, measurement.calls_per_sample, time_s)
        for index, block in enumerate([] if measurement.steps else measurement.blocks)
        for time_s in block
    ]
    readings = [
        Reading(channel, time_s, value)
        for channel, series in watched.readings.series.items()
        for time_s, value in zip(series.times_s, series.values, strict=True)
    ]
    for start_s, end_s in zip(bursts.starts_s, bursts.ends_s, strict=True) if bursts else ():
        readings += [Reading("disturbed", float(start_s), 1), Reading("disturbed", float(end_s), 0)]
    return RawData(samples, readings, measurement.steps)


def _add_disturbance(record: Record, bursts: Bursts, phases: Sequence[Phase]) -> None:
    if timed := [phase for phase in phases if phase.name in TIMED_PHASES] or phases:
        starts_s, ends_s = numpy.array([(phase.start_s, phase.end_s) for phase in timed]).T
        disturbed_s = bursts.overlap_s(starts_s, ends_s).sum()
        record.metrics["disturbed_share"] = float(disturbed_s / (ends_s - starts_s).sum())
