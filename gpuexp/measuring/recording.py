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
from gpuexp.measuring.timing import Timing
from gpuexp.monitors.base import Report
from gpuexp.policies.base import TIMED_PHASES, Phase
from gpuexp.results.latency import Bursts
from gpuexp.results.metrics.derived import add_time_metrics
from gpuexp.results.metrics.metric import name_of
from gpuexp.results.record import RawData, Reading, Record, Sample
from gpuexp.results.sizes import own_size_names
from gpuexp.results.stored import Config, Method, Settings, StoredPhase, as_parts
from gpuexp.results.tables import add_table
from gpuexp.workloads.base import Arithmetic, Route, Step
from gpuexp.workloads.lookup import workload_spec


def with_resolved(config: Config, resolved: Settings) -> Config:
    """A copy, in which these dotted keys have their final values."""
    copy = config.copy()
    parts = as_parts(copy)
    for key, value in resolved.items():
        group, name = key.split(".", 1)
        parts[group] = parts[group] | {name: value}
    return copy


def _sizes_used(config: Config, step: Step) -> list[str]:
    """The shape keys that the step resolved, or that its workload's spec declares."""
    resolved = [key.removeprefix("shape.") for key in step.resolved if key.startswith("shape.")]
    shape, declared = config["shape"], workload_spec(config["workload"]).sizes
    taken = own_size_names(shape) if declared is None else declared
    names = dict.fromkeys([*resolved, *(name for name in taken if shape.get(name) is not None)])
    return [name for name in names if name not in step.unused_sizes]


def add_work(record: Record, step: Step, arithmetic: Arithmetic) -> None:
    method = cast(dict[str, object], record.method)
    method["dtype_ran"], method["has_products"] = arithmetic.dtype, arithmetic.has_products
    for name in ("flops", "bytes"):
        declared, method[f"{name}_source"] = getattr(step, name), None
        if amount := declared or getattr(arithmetic, name):
            method[f"{name}_source"] = "declared" if declared else "counted"
            # JSON takes no NumPy or torch scalar.
            record.metrics[name] = amount if type(amount) is int else float(amount)
    method["shape_keys"] = _sizes_used(record.config, step)
    for fact in ("flops_by_dtype", "non_finite", "is_outside_torch", "are_products_constant"):
        if value := getattr(arithmetic, fact):
            method[fact] = value
    if arithmetic.unfused_bytes and not step.bytes:
        method["unfused_bytes"] = arithmetic.unfused_bytes
    record.unavailable.update(
        {name: why for name, why in arithmetic.unavailable.items() if name not in record.metrics}
    )


def add_check(record: Record, step: Step, rel_error: float | None, tolerance: float | None) -> None:
    if rel_error is not None:
        record.metrics["rel_error"] = rel_error
    elif step.check:
        record.unavailable["rel_error"] = "The step's check passed, and gave no number."
    else:
        record.unavailable["rel_error"] = "The workload has no reference to check against."
    if tolerance is not None and math.isfinite(tolerance):
        record.method["tolerance"] = float(tolerance)
        record.method["is_tolerance_default"] = step.tolerance is None


def add_report(record: Record, report: Report) -> None:
    record.metrics.update(report.metrics)
    record.unavailable.update(report.unavailable)
    record.method.update(cast(Method, report.method))
    for name, table in report.tables.items():
        add_table(record, name, table)
    _drop_partial_figures(record)


def _drop_partial_figures(record: Record) -> None:
    """torch's allocator and CUPTI see only torch's memory, and only this process."""
    if record.metrics.get("child_processes"):
        names = ["peak_memory_bytes", "device_time_s"]
        reason = "A child process of the step uses the GPU, and its share cannot be measured."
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


def add_timing(record: Record, timing: Timing) -> None:
    measurement = timing.measurement
    record.method.update(timing.notes)
    record.method["stop_reason"] = measurement.stop_reason
    record.method["phases"] = [cast(StoredPhase, asdict(phase)) for phase in measurement.phases]
    samples = array("d", chain(*measurement.blocks))
    add_time_metrics(record, measurement.time_s, samples, measurement.interval)
    record.metrics.update(
        {name_of(metric): value for metric, value in measurement.metrics.items()},
        calls_per_sample=measurement.calls_per_sample,
        timed_s=sum(samples) * measurement.calls_per_sample,
        call_time_s=timing.pace.call_time_s,
        host_time_s=timing.pace.host_time_s,
    )
    if isinstance(timing.inspection, str):
        record.unavailable["device_time_s"] = timing.inspection
    else:
        record.method["gpu_step"] = asdict(timing.inspection)
        record.metrics["device_time_s"] = record.method["gpu_step"].pop("device_time_s")


def add_route(record: Record, route: Route) -> None:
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


def raw_data(timing: Timing, bursts: Bursts | None) -> RawData:
    """The samples and the sensors' readings, for the CSV files beside the record."""
    measurement = timing.measurement
    samples = [
        Sample(index, measurement.calls_per_sample, time_s)
        for index, block in enumerate([] if measurement.steps else measurement.blocks)
        for time_s in block
    ]
    readings = [
        Reading(channel, time_s, value)
        for channel, series in timing.readings.series.items()
        for time_s, value in zip(series.times_s, series.values, strict=True)
    ]
    for start_s, end_s in zip(bursts.starts_s, bursts.ends_s, strict=True) if bursts else ():
        readings += [Reading("disturbed", float(start_s), 1), Reading("disturbed", float(end_s), 0)]
    return RawData(samples, readings, measurement.steps)


def add_disturbance(record: Record, bursts: Bursts, phases: Sequence[Phase]) -> None:
    if timed := [phase for phase in phases if phase.name in TIMED_PHASES] or phases:
        starts_s, ends_s = numpy.array([(phase.start_s, phase.end_s) for phase in timed]).T
        disturbed_s = bursts.overlap_s(starts_s, ends_s).sum()
        record.metrics["disturbed_share"] = float(disturbed_s / (ends_s - starts_s).sum())
